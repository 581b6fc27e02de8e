#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "server/base/limits.h"
#include "server/storage/catalog.h"

namespace gpuagg::engine::table {

using Row = std::vector<Value>;
using Rows = std::vector<Row>;

// Stands in for the memory of a device.
class PoolDevice {
 public:
  explicit PoolDevice(size_t bytes) : pool_(bytes, '\0') {}

  absl::Status WritePool(size_t offset, absl::string_view bytes);

  absl::string_view pool() const { return pool_; }
  size_t bytes_written() const { return bytes_written_; }
  void LoseContents() { pool_.replace(0, pool_.size(), pool_.size(), '?'); }
  void Resize(size_t bytes) { pool_.resize(bytes); }
  char* host_memory() { return pool_.data(); }
  void set_is_broken(bool is_broken) { is_broken_ = is_broken; }
  // REQUIRES: no write is under way.
  void set_before_write(std::function<void()> call) { before_write_ = std::move(call); }

 private:
  std::string pool_;
  std::function<void()> before_write_;
  std::atomic<size_t> bytes_written_ = 0;
  std::atomic<bool> is_broken_ = false;
};

struct StoreOptions {
  size_t chunk_rows = 64;
  size_t pool_bytes = 4 * kMiB;
  size_t max_host_bytes = kGiB;
};

struct Store {
  explicit Store(StoreOptions options = {})
      : device(options.pool_bytes),
        catalog([this](int /*pool*/, size_t offset,
                       absl::string_view bytes) { return device.WritePool(offset, bytes); },
                options.max_host_bytes, options.chunk_rows) {
    if (options.pool_bytes > 0)
      catalog.pools().Add({.number = 0, .bytes = options.pool_bytes}, [] { return false; });
  }

  // Starts a put and adds the rows in batches, leaving it to be committed.
  absl::StatusOr<std::unique_ptr<Put>> Upload(const PutHeader& header, const Rows& rows,
                                              size_t batch_rows = 1000);
  absl::Status Write(const PutHeader& header, const Rows& rows, size_t batch_rows = 1000);

  VersionPointer Get(const std::string& name = "t") const { return catalog.Resolve(name).value(); }
  // Decodes the version as a kernel would, expecting all that source.h and ColumnStats promise.
  Rows Read(const Version& version) const;
  Rows Read(const std::string& name = "t") const { return Read(*Get(name)); }

  PoolDevice device;
  Catalog catalog;
};

}  // namespace gpuagg::engine::table
