#pragma once

#include "absl/status/status.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {

// Drivers do miscompile kernels. This takes a device that is on trial down the kernel's main paths,
// and compares its answers with those of a plain loop.
absl::Status CheckKnownAnswers(Scheduler& scheduler, DeviceState& device);

}  // namespace gpuagg::engine
