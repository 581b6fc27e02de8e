#pragma once

#include <map>
#include <set>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {

// Gives each device its first speed, from a short scan. Thread-safe.
class SpeedGauge {
 public:
  // The device is on trial. One that comes back keeps what it has learnt. The parts of a device
  // start equal, since noise in a measure could otherwise leave one without work for good.
  absl::Status SetFirstSpeed(Scheduler& scheduler, DeviceState& device);

 private:
  // Held while measuring: devices on the host's cores would slow each other.
  absl::Mutex mutex_;
  std::set<const DeviceState*> done_ ABSL_GUARDED_BY(mutex_);
  std::map<std::pair<int, bool>, double> speeds_ ABSL_GUARDED_BY(mutex_);  // by index, is_fallback
};

}  // namespace gpuagg::engine
