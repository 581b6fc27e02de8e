#include "server/scheduler/device_set.h"

#include <algorithm>

namespace gpuagg::engine {

namespace {

using State = DeviceState::State;

// A slow device is most likely the CPU, whose cores the fast one needs to be fed. It is worth them
// only when the fast one is behind by more than a few launches.
constexpr double kSlowHandicapNanoseconds = 500'000;

}  // namespace

DeviceSet::DeviceSet(std::vector<std::unique_ptr<Device>> devices, bool uses_all_slots) {
  for (std::unique_ptr<Device>& device : devices) {
    const DeviceInfo& info = device->info();
    all_have_fp64_ &= info.has_fp64;
    rows_to_fill_ = std::max(rows_to_fill_, info.rows_to_fill());
    devices_.emplace_back(std::move(device), uses_all_slots ? info.slots : 1);
  }
}

DeviceSet::List DeviceSet::Able(const Needs& needs) {
  List able;
  if (DeviceState* only = needs.device; only != nullptr) {
    const State state = only->state;
    const bool is_open = state == State::kServing || (state == State::kOnTrial && needs.is_trial);
    const bool is_intact = is_open && only->failures == needs.device_failures;
    if (is_intact && needs.AreWithin(only->info)) able.push_back(only);
    return able;
  }
  for (const bool as_fallback : {false, true}) {
    for (DeviceState& device : devices_) {
      if (device.state == State::kServing && device.info.is_fallback == as_fallback &&
          needs.AreWithin(device.info)) {
        able.push_back(&device);
      }
    }
    if (!able.empty()) break;
  }
  return able;
}

absl::Status DeviceSet::Refusal(const Needs& needs) const {
  const auto has_fp64 = [](const DeviceState& device) { return device.info.has_fp64; };
  if (needs.fp64 && std::ranges::none_of(devices_, has_fp64)) {
    return absl::UnimplementedError(
        "float arithmetic on each row needs a device with cl_khr_fp64, and there is none; install "
        "pocl-opencl-icd to have the CPU do it");
  }
  // A client that retries would otherwise never learn of the hang.
  if (has_hung_launches()) {
    return absl::UnavailableError("no device can run this now: a launch hangs in a driver");
  }
  return absl::UnavailableError(
      "no device can run this now: those that could have failed, and are being tried again");
}

const DeviceState* DeviceSet::Choose(const Needs& needs, uint64_t work) {
  const List able = Able(needs);
  if (able.size() == 1) return able[0];
  double top_speed = 0;
  for (const DeviceState* device : able) top_speed = std::max(top_speed, device->speed.load());
  const auto best = std::ranges::min_element(able, {}, [&](const DeviceState* device) {
    const bool is_slow = device->speed < kSlowShare * top_speed;
    return device->FinishTime(work) + (is_slow ? kSlowHandicapNanoseconds : 0);
  });
  return best == able.end() ? nullptr : *best;
}

bool DeviceSet::MayJoin(const Needs& job, const Needs& work) const {
  return (all_have_fp64_ || job.fp64 == work.fp64) &&
         (job.pool == work.pool || job.pool == kNoPool || work.pool == kNoPool);
}

bool DeviceSet::is_healthy() const {
  bool has_serving = false;
  for (const DeviceState& device : devices_) {
    // A restart would not help a device that has never served.
    if (device.hung_launches > 0 && device.has_served) return false;
    has_serving |= device.state == State::kServing;
  }
  return has_serving;
}

bool DeviceSet::has_hung_launches() const {
  return std::ranges::any_of(devices_, [](const auto& device) { return device.hung_launches > 0; });
}

}  // namespace gpuagg::engine
