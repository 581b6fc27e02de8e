#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "server/device/device.h"
#include "server/scheduler/group_buffers.h"

namespace gpuagg::engine {

// One of the scheduler's devices, and what is known of it. Any thread may read it.
struct DeviceState {
  enum class State : uint8_t {
    kSetAside,  // as it starts, and after a failure
    kOnTrial,   // opened, and running only its self-test
    kServing,
  };

  DeviceState(std::unique_ptr<Device> owned, int slots)
      : driver(std::move(owned)), info(driver->info()), group_buffers(info, slots) {}

  const std::unique_ptr<Device> driver;
  const DeviceInfo& info;
  GroupBuffers group_buffers;

  std::atomic<State> state = State::kSetAside;
  // How often it has been set aside. Nothing in its group buffers survives that.
  std::atomic<uint64_t> failures = 0;
  std::atomic<int> hung_launches = 0;
  // Whether it has ever passed its self-test.
  std::atomic<bool> has_served = false;
  // Work done in a nanosecond. Only the ratio between two devices' speeds matters.
  std::atomic<double> speed = 1;

  // Of the jobs that are in its launches, or that wait for this device alone. See Job::work().
  std::atomic<uint64_t> outstanding_work = 0;
  std::atomic<uint64_t> outstanding_requests = 0;

  // Totals over its time in service.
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
  // If set, the work is pinned to this device. The pin is void once the device fails again, since
  // that loses whatever the work had left in its group buffers.
  DeviceState* device = nullptr;
  uint64_t device_failures = 0;
  bool is_trial = false;  // the work is a self-test, so the device need not be serving yet

  Needs PinnedTo(DeviceState& only) const { return {fp64, pool, &only, only.failures, is_trial}; }

  bool AreWithin(const DeviceInfo& info) const {
    return (!fp64 || info.has_fp64) && (pool == kNoPool || pool == info.pool.number);
  }
};

}  // namespace gpuagg::engine
