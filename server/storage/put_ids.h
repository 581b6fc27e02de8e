#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/storage/column_slice.h"
#include "server/storage/host_memory.h"

namespace gpuagg::engine::table {

// A hash of a put's rows, which tells a repeat from another put with the same id. It is a sum over
// the rows of a hash of a sum over the columns. So it does not depend on batches, dictionaries or
// the order of rows and columns, which a query that is run again may well change. It guards against
// mistakes, not against a caller who looks for a collision. Thread-safe.
class RowsDigest {
 public:
  explicit RowsDigest(const Schema& schema);

  // A row's *sum* starts at 0, and takes a hash of each of its values that is not NULL. That of a
  // text is its StableHash() with the column's seed. This adds those of any other column.
  void AddToSums(size_t column, const ColumnSlice& slice, std::span<uint64_t> sums) const;
  // Adds rows, given their sums over all the columns.
  void AddRows(std::span<const uint64_t> sums);

  uint64_t seed(size_t column) const { return seeds_[column]; }
  uint64_t value() const { return value_; }

 private:
  std::vector<uint64_t> seeds_;  // by column
  std::atomic<uint64_t> value_ = 0;
};

// XXH3, which is the same in every process and release.
uint64_t StableHash(absl::string_view bytes, uint64_t seed = 0);

// Hashes of what a put did. A repeat of it has the same ones.
struct PutFingerprint {
  uint64_t header = 0;  // of the mode, the range and the columns
  uint64_t rows = 0;
};

// The ids of a table's latest puts, with their fingerprints. Not thread-safe.
class PutIds {
 public:
  static constexpr size_t kMaxBytes = 64;
  static constexpr size_t kMaxCount = size_t{1} << 16;

  explicit PutIds(HostMemory& memory) : charge_(memory) {}

  std::optional<PutFingerprint> Find(absl::string_view id) const {
    const auto found = ids_.find(id);
    return found == ids_.end() ? std::nullopt : std::optional(found->second);
  }

  void Add(std::string id, PutFingerprint fingerprint) {
    if (oldest_first_.size() == kMaxCount) {
      ids_.erase(oldest_first_.front());
      oldest_first_.pop_front();
    } else {
      charge_.AddRegardless(kMaxBytes + 2 * sizeof(std::string) + 2 * sizeof(PutFingerprint));
    }
    ids_.emplace(oldest_first_.emplace_back(std::move(id)), fingerprint);
  }

 private:
  Charge charge_;
  std::deque<std::string> oldest_first_;
  absl::flat_hash_map<absl::string_view, PutFingerprint> ids_;
};

}  // namespace gpuagg::engine::table
