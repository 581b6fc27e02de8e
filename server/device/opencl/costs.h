#pragma once

#include "absl/status/statusor.h"
#include "server/device/device.h"
#include "server/device/opencl/opencl.h"

namespace gpuagg::engine {

// Works in a context of its own.
absl::StatusOr<DeviceCosts> MeasureCosts(const cl::Device& device);

}  // namespace gpuagg::engine
