#pragma once

#include "absl/status/status.h"
#include "server/scheduler/scheduler.h"

// server/selftest tests a device before it serves, since drivers do miscompile kernels. Until it
// passes, the device is *on trial* and takes no requests. A *Trial* (trial.h) runs queries on it,
// over made-up rows. They check the *known answers* below, and measure its speed (speed.h).

namespace gpuagg::engine {

// Takes the device down the kernel's main paths, and compares its answers with a plain loop's.
absl::Status CheckKnownAnswers(Scheduler& scheduler, DeviceState& device);

}  // namespace gpuagg::engine
