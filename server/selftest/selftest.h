#pragma once

#include <map>
#include <set>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "server/scheduler/scheduler.h"

// server/selftest tests a device before it serves, since drivers do miscompile kernels. Until it
// passes, the device is *on trial* and takes no requests. A *Trial* (trial.h) runs queries on it,
// over made-up rows. They check its answers against *known answers*, and measure its speed.

namespace gpuagg::engine {

// Takes the device down the kernel's main paths, and compares its answers with a plain loop's.
absl::Status CheckKnownAnswers(Scheduler& scheduler, DeviceState& device);

// Times a short scan, for the scheduler's first estimate of each device's speed. Thread-safe.
class SpeedGauge {
 public:
  // A device that returns to service keeps the speed that it had. The parts of a split device share
  // one measurement, since noise could otherwise leave one without work for good.
  // REQUIRES: the device is on trial.
  absl::Status SetFirstSpeed(Scheduler& scheduler, DeviceState& device);

 private:
  // Held while measuring, since devices on the host's cores would slow each other.
  absl::Mutex mutex_;
  std::set<const DeviceState*> done_ ABSL_GUARDED_BY(mutex_);
  std::map<std::pair<int, bool>, double> speeds_ ABSL_GUARDED_BY(mutex_);  // by index, is_fallback
};

}  // namespace gpuagg::engine
