#pragma once

#include "absl/status/status.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {

// Sets the first estimate of the speed of a device that is on trial.
absl::Status MeasureSpeed(Scheduler& scheduler, Member& member);

}  // namespace gpuagg::engine
