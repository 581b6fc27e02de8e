#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/scheduler/device_set.h"
#include "server/scheduler/fair_queue.h"
#include "server/scheduler/job.h"

namespace gpuagg::engine {

// Holds the jobs that wait, and decides which of them a free slot launches. It has no thread and
// reads no clock. Not thread-safe.
//
// A job is *light* if it is short and all its requests are cheap, and otherwise *heavy*. Each kind
// has its own FairQueue and its own launches, and light ones go first. A device runs kernels in
// about the order in which it got them, whichever slot they came from, so a light launch still
// waits for the heavy ones under way. Those are therefore kept to the few that keep it busy.
//
// The devices are *contended* for a while after a light request has met heavy work. A light launch
// then finds a slot kept for it, and at most one launch of *long morsels* ahead of it.
class LaunchPolicy {
 public:
  // After its first job, a launch takes only those that keep its likely time within this.
  static constexpr uint64_t kLaunchNanoseconds = 1'500'000;
  // A light job takes at most this long, and a long morsel longer.
  static constexpr uint64_t kShortNanoseconds = 250'000;
  // A device has a third heavy launch only while those under way are likely to take less than this.
  static constexpr uint64_t kBacklogNanoseconds = 1'500'000;
  static constexpr std::chrono::seconds kContentionTime{1};

  // The slots of all the devices are numbered from 0, in the order of the devices.
  LaunchPolicy(DeviceSet& devices, bool coalesces);

  // REQUIRES: job.submitted is set.
  void Add(Job& job);
  // Removes the waiting jobs for which `removes` returns true.
  void RemoveIf(absl::FunctionRef<bool(Job&)> removes);
  bool empty() const { return light_.empty() && heavy_.empty(); }

  // Whether StartLaunch() would take any job. REQUIRES: the slot has no launch.
  bool HasLaunchFor(size_t slot) const;
  // Moves the jobs of the slot's next launch, if it may have one now, to the empty `jobs`. Those
  // that were not pinned to its device are added to the device's outstanding work.
  void StartLaunch(size_t slot, std::vector<Job*>& jobs);
  void EndLaunch(size_t slot);

 private:
  struct Launch {
    enum class Kind : uint8_t { kNone, kLight, kHeavy };

    Kind kind = Kind::kNone;
    uint64_t nanoseconds = 0;
    bool has_long_morsel = false;
    // A light launch that has already waited for a long morsel. It may be several kernels, and must
    // not wait for another morsel before each.
    bool is_overdue = false;
  };
  struct Slot {
    DeviceState* device;
    size_t first_of_device;  // in slots_
    int number;              // in its device
    Launch launch;
    // Its last launch was light, though a heavy one could have gone. So the kinds take turns.
    bool has_passed_heavy = false;

    bool Holds(const Job& job) const { return job.slot == kAnySlot || job.slot == number; }
  };
  // What the launches under way on one device allow.
  struct Room {
    bool for_heavy;
    bool for_long_morsel;
  };
  class HeavyOrder;

  void SetContended(bool is_contended);
  Room RoomOn(const DeviceState& device) const;
  bool IsChosen(const DeviceState& device, const Job& job) const;
  bool HasLightLaunchFor(const Slot& slot) const;
  bool HasHeavyLaunchFor(const Slot& slot) const;
  // Fills the slot's launch with the jobs of the queue that fit it, of those that `may_go`.
  void Fill(Slot& slot, FairQueue& queue, absl::FunctionRef<bool(const Job&)> may_go,
            std::vector<Job*>& jobs) const;

  DeviceSet& devices_;
  const bool coalesces_;
  std::vector<Slot> slots_;
  FairQueue light_;
  FairQueue heavy_;
  int heavy_launches_ = 0;  // on all the devices
  bool is_contended_ = false;
  Clock::time_point contended_until_;
};

}  // namespace gpuagg::engine
