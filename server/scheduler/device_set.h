#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/status.h"
#include "server/device/device.h"
#include "server/scheduler/device_state.h"

namespace gpuagg::engine {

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
