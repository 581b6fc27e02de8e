#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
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
  // Whether cheap requests have lately had to wait for heavy work: see LaunchPolicy.
  std::atomic<bool> is_contended = false;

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

// The devices, and which of them should do what. Thread-safe, but a device can fail at any time,
// so an answer may be out of date: the scheduler has the last word on each job.
class DeviceSet {
 public:
  using List = absl::InlinedVector<DeviceState*, 8>;

  // A device with less than this share of the best one's speed is slow.
  static constexpr double kSlowShare = 0.25;

  // Without `uses_all_slots`, each device uses one.
  DeviceSet(std::vector<std::unique_ptr<Device>> devices, bool uses_all_slots);

  std::deque<DeviceState>& all() { return devices_; }
  const std::deque<DeviceState>& all() const { return devices_; }

  // The devices that may take such work now. A fallback device is listed only if no other is.
  List Able(const Needs& needs);
  // The error to return when no device meets these needs.
  absl::Status Refusal(const Needs& needs) const;

  // The able device that would finish the work soonest, or null if none is able. A slow device must
  // win by a margin.
  const DeviceState* Choose(const Needs& needs, uint64_t work);

  // Whether work can be added to a job without keeping either from a device that it could use.
  bool MayJoin(const Needs& job, const Needs& work) const;

  // Whether some device serves, and no device that has ever served is hung.
  bool is_healthy() const;
  bool has_hung_launches() const;
  // The most rows that it takes to keep any one device busy.
  uint64_t rows_to_fill() const { return rows_to_fill_; }

 private:
  std::deque<DeviceState> devices_;
  bool all_have_fp64_ = true;
  uint64_t rows_to_fill_ = 0;
};

}  // namespace gpuagg::engine
