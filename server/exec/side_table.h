#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "server/data/spare_room.h"
#include "server/exec/lookups.h"

namespace gpuagg::engine {

// A look-up table that a kernel reads for a join: a side's column by row, or the index of its key.
// It is filled once, and may then be shared between threads.
class SideTable {
 public:
  // Where a query may keep its tables. If there is no `room`, they are sent with its jobs.
  struct Place {
    SpareRoom* room = nullptr;
    int pool = kNoPool;
    std::weak_ptr<const void> source;  // the table is of no use once this has expired
  };

  // The bytes of each value, in a table whose values are within this range.
  static size_t WidthFor(const ValueRange& range);

  // Makes `size` values of this width, all NULL.
  SideTable(size_t size, size_t width);
  // Makes `slots` slots of so many words, all 0.
  static std::unique_ptr<SideTable> OfSlots(size_t slots, size_t words);

  void Set(size_t index, int64_t value);
  kernels::Cell Get(size_t index) const { return table_.CellOfCode(index); }
  // REQUIRES: the table is of slots.
  int64_t* words() const { return reinterpret_cast<int64_t*>(cells_->data()); }

  size_t bytes() const { return cells_->size() * sizeof(kernels::Cell); }

  // Copies the table into the pool first, if that has room and does not have it yet.
  LookupTable View(const Place& place) const;

 private:
  SideTable(size_t size, size_t compact_bytes, size_t bytes);

  const std::shared_ptr<std::vector<kernels::Cell>> cells_;
  const LookupTable table_;
  mutable absl::Mutex mutex_;
  mutable std::shared_ptr<SpareSlot> slot_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gpuagg::engine
