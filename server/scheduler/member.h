#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "server/core/device.h"
#include "server/scheduler/group_buffers.h"

namespace gpuagg::engine {

// A device in the scheduler's fleet, and what is known of it. Any thread may read it.
struct Member {
  enum class State : uint8_t {
    kSetAside,  // as it starts, and after a failure
    kOnTrial,   // opened, and running only the jobs of its trial
    kServing,
  };

  Member(std::unique_ptr<Device> owned, int slots)
      : device(std::move(owned)), info(device->info()), group_buffers(info, slots) {}

  const std::unique_ptr<Device> device;
  const DeviceInfo& info;
  GroupBuffers group_buffers;

  std::atomic<State> state = State::kSetAside;
  // How often it has been set aside. Nothing in its group buffers survives that.
  std::atomic<uint64_t> failures = 0;
  std::atomic<int> hung_launches = 0;
  // Whether it has ever passed its trial.
  std::atomic<bool> has_served = false;
  // Work in a nanosecond. Only its ratio to another member's matters.
  std::atomic<double> speed = 1;

  // In launches under way, or waiting for this device alone. See Job::work().
  std::atomic<uint64_t> outstanding_work = 0;
  std::atomic<uint64_t> outstanding_requests = 0;

  // Totals, of its time in service.
  std::atomic<uint64_t> work = 0;
  std::atomic<uint64_t> launches = 0;
  std::atomic<uint64_t> kernel_nanoseconds = 0;
  std::atomic<uint64_t> busy_nanoseconds = 0;  // with a launch under way

  // When it would be done with `more` work as well.
  double FinishTime(uint64_t more) const {
    return static_cast<double>(outstanding_work + more) / speed;
  }
};

// What some work asks of a device.
struct Needs {
  bool fp64 = false;
  int pool = kNoPool;
  // The only one that will do, if any, and only until its next failure.
  Member* member = nullptr;
  uint64_t member_failures = 0;
  bool is_trial = false;  // so that member need not be serving yet

  Needs PinnedTo(Member& only) const { return {fp64, pool, &only, only.failures, is_trial}; }

  bool AreWithin(const DeviceInfo& device) const {
    return (!fp64 || device.has_fp64) && (pool == kNoPool || pool == device.pool.number);
  }
};

}  // namespace gpuagg::engine
