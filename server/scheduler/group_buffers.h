#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "server/base/range_allocator.h"
#include "server/device/device.h"

namespace gpuagg::engine {

// Room in one slot's group buffer for tables that several launches work on.
struct TableLease {
  int slot = 0;
  size_t first_word = 0;
  size_t words = 0;
};

// Leases the group buffers of one device's slots. Thread-safe.
class GroupBuffers {
 public:
  GroupBuffers(const DeviceInfo& device, int slots);

  int slots() const { return slots_; }
  // The largest table that a slot can hold. It never falls.
  size_t max_table_words() const { return max_table_words_; }

  // Records that a slot's buffer has grown to `bytes`.
  void Extend(int slot, size_t bytes);
  size_t words_of(int slot) const;
  // How many leases wait for room.
  size_t waiting() const;

  // Waits its turn for room, which goes back with the last pointer. Null if the RequestScope is
  // interrupted first. A small lease passes those that wait, if it cannot delay the first of them.
  // REQUIRES: `words` is 1 to max_table_words(). To avoid deadlock, the caller holds no lease.
  std::shared_ptr<const TableLease> Lease(size_t words);

 private:
  // Takes room in any slot but `spared`.
  bool TryLease(TableLease& lease, std::optional<int> spared) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  int EmptiestThatHolds(size_t words) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AwaitRoom(TableLease& lease) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const int slots_;
  std::atomic<size_t> max_table_words_;
  mutable absl::Mutex mutex_;
  absl::CondVar changed_;
  std::vector<RangeAllocator> buffers_ ABSL_GUARDED_BY(mutex_);
  std::vector<size_t> words_ ABSL_GUARDED_BY(mutex_);  // of each slot
  std::list<const TableLease*> waiting_ ABSL_GUARDED_BY(mutex_);
  // Set once the first that waits has found no room: a slot that is left to empty for it.
  std::optional<int> awaited_slot_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gpuagg::engine
