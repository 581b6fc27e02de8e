#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "server/data/source.h"
#include "server/storage/contents.h"
#include "server/storage/metadata.h"
#include "server/storage/owner.h"

namespace gpuagg::engine::table {

// A table as one put left it. Immutable, so any number of threads may read it.
class Version {
 public:
  struct Label {
    std::string name;
    uint64_t number = 0;
    absl::Time put_time;
    Owner owner;
    MetadataPointer metadata;
  };

  Version(Label label, Contents contents);
  Version(const Version&) = delete;
  Version& operator=(const Version&) = delete;

  const Label& label() const { return label_; }
  const Schema& schema() const { return contents_.schema(); }
  const Contents& contents() const { return contents_; }
  // Views this object.
  const Source& source() const { return source_; }

  size_t host_bytes() const { return host_bytes_; }
  uint64_t device_rows() const { return device_rows_; }

 private:
  const Label label_;
  const Contents contents_;
  std::vector<ChunkColumn> chunk_columns_;
  std::vector<SourceChunk> chunks_;
  std::vector<SourceColumn> columns_;
  Source source_;
  size_t host_bytes_ = 0;
  uint64_t device_rows_ = 0;
};

}  // namespace gpuagg::engine::table
