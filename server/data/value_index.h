#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"

// Zones cannot find one tenant's rows in a table that is in time order, since every zone has some.
// A *value index* can. It lists the rows of one chunk by their values in one column, and a kernel
// reads the rows of a part of that list. The server builds one where queries keep asking for it:
// see server/storage/indexer.h.

namespace gpuagg::engine {

// The values are cut into *buckets*. A common value has one to itself, and rare ones share theirs,
// so the buckets are few. A bucket's rows ascend. Rows that are NULL are in none.
struct ValueIndex {
  // The bucket that has the value, if any has.
  size_t BucketOf(int64_t value) const {
    const auto later = std::span(least_values).subspan(1);
    return std::ranges::upper_bound(later, value) - later.begin();
  }
  std::span<const uint32_t> RowsOf(size_t bucket) const {
    return rows.subspan(starts[bucket], starts[bucket + 1] - starts[bucket]);
  }

  std::vector<int64_t> least_values;  // of each bucket; there is at least one
  std::vector<uint32_t> starts;       // of each bucket in `rows`, and then the end of the last
  std::span<const uint32_t> rows;     // counted from the chunk's first
  // Where a kernel finds `rows`.
  int pool = 0;
  uint64_t pool_byte = 0;
};

using IndexPointer = std::shared_ptr<const ValueIndex>;

// The index of one chunk's column, which comes and goes while queries run, and the demand for it.
// Thread-safe.
class IndexSlot {
 public:
  // So many calls have spent about as long reading the chunk as the index takes to build.
  static constexpr uint32_t kCallsToWant = 16;

  IndexPointer Get() const {
    if (!is_filled_.load(std::memory_order_relaxed)) return nullptr;
    const absl::ReaderMutexLock lock(&mutex_);
    return index_;
  }
  // Demand counts from zero again.
  void Set(IndexPointer index) {
    const absl::MutexLock lock(&mutex_);
    std::swap(index_, index);
    is_filled_ = index_ != nullptr;
    calls_ = 0;
  }

  // Counts a call that would have used the index. Returns true for the one that makes it wanted.
  bool NoteDemand() {
    return calls_.load(std::memory_order_relaxed) < kCallsToWant && ++calls_ == kCallsToWant;
  }
  bool is_wanted() const { return calls_ >= kCallsToWant && !is_useless_; }
  // The column's values are too few, or too well ordered, for an index to spare many rows.
  void MarkUseless() { is_useless_ = true; }

 private:
  mutable absl::Mutex mutex_;
  IndexPointer index_ ABSL_GUARDED_BY(mutex_);
  std::atomic<bool> is_filled_ = false;
  std::atomic<bool> is_useless_ = false;
  std::atomic<uint32_t> calls_ = 0;
};

}  // namespace gpuagg::engine
