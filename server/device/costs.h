#pragma once

#include "absl/status/statusor.h"
#include "server/core/device.h"
#include "server/device/opencl.h"

namespace gpuagg::engine {

// Works in a context of its own.
absl::StatusOr<DeviceCosts> MeasureCosts(const cl::Device& device);

}  // namespace gpuagg::engine
