#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "kernels/abi/layout.h"
#include "server/data/spare_room.h"
#include "server/data/types.h"
#include "server/exec/lookups.h"

namespace gpuagg::engine {

// The values of one compact look-up table (see kernels::ColumnFlags), on the host and perhaps in a
// pool. It only grows, and a LookupTable that views it stays right for the codes that it had.
class CompactTable {
 public:
  explicit CompactTable(DataType type);

  // The values that are set: first that for NULL, and then one for each code.
  size_t count() const { return values_ == nullptr ? 0 : values_->bytes / width_; }
  // What it holds, and what Reserve() would add to that.
  size_t bytes() const { return values_ == nullptr ? 0 : values_->capacity; }
  size_t BytesToReserve(size_t count) const;

  // Makes room for this many values in all.
  void Reserve(size_t count);
  // Sets a value beyond count(). Returns false if it has no compact form. Threads may set different
  // values at once.
  bool Set(size_t index, kernels::Cell cell);
  // REQUIRES: the table's values are text.
  int32_t& NumberAt(size_t index);
  // Says that this many values are now set.
  void Commit(size_t count) { values_->bytes = count * width_; }

  // Brings the table's copy in the pool up to date, if the table is large and the pool has room.
  void CopyToPool(SpareRoom& room, int pool, const std::weak_ptr<const void>& source);
  // Views the table for so many codes. With `is_sent`, its cells will be read unless it is pooled.
  LookupTable View(size_t codes, bool is_sent);

 private:
  struct Values {
    char* data() const { return reinterpret_cast<char*>(cells.get()); }

    std::unique_ptr<kernels::Cell[]> cells;
    size_t capacity;                // in bytes
    std::atomic<size_t> bytes = 0;  // that are set
  };

  size_t CapacityFor(size_t count) const;

  uint32_t width_;  // of a value, in bytes
  std::shared_ptr<Values> values_;
  // Whole cells are sent, and the last may reach past `bytes`, so no more values may be set there.
  bool was_sent_ = false;
  std::shared_ptr<SpareSlot> slot_;  // with as much room as `values_`
  size_t pooled_bytes_ = 0;
};

}  // namespace gpuagg::engine
