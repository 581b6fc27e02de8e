#include <algorithm>
#include <vector>

#include "server/base/status.h"
#include "server/selftest/selftest.h"
#include "server/selftest/trial.h"

namespace gpuagg::engine {
namespace {

// Many calls on the same few rows keep a device busy without a transfer.
constexpr size_t kScannedRows = 32 * 1024;
constexpr size_t kMaxCalls = 16 * 1024;
constexpr uint64_t kEnoughNanoseconds = 20'000'000;

absl::StatusOr<double> MeasureSpeed(Scheduler& scheduler, DeviceState& device) {
  const size_t rows = std::min(kScannedRows, scheduler.max_block_bytes() / 64);
  Trial trial(scheduler, device, rows);
  double best = 0;
  uint64_t nanoseconds = 0;
  for (size_t calls = 16; calls <= kMaxCalls && nanoseconds < kEnoughNanoseconds; calls *= 2) {
    ASSIGN_OR_RETURN(const Answer answer,
                     trial.RunSmallCalls("select sum(v) from t where k > 0",
                                         std::vector<RowRange>(calls, {0, rows})));
    nanoseconds = std::max<uint64_t>(answer.execution.kernel_nanoseconds, 1);
    best = std::max(best, static_cast<double>(calls * rows) / static_cast<double>(nanoseconds));
  }
  return best;
}

}  // namespace

absl::Status SpeedGauge::SetFirstSpeed(Scheduler& scheduler, DeviceState& device) {
  const absl::MutexLock lock(&mutex_);
  if (done_.contains(&device)) return absl::OkStatus();
  double& speed = speeds_[{device.info.index, device.info.is_fallback}];
  if (speed == 0) {
    ASSIGN_OR_RETURN(speed, MeasureSpeed(scheduler, device));
  }
  device.speed = speed;
  done_.insert(&device);
  return absl::OkStatus();
}

}  // namespace gpuagg::engine
