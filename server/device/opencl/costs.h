#pragma once

#include "server/device/device.h"
#include "server/device/opencl/opencl.h"

namespace gpuagg::engine {

// Times plain OpenCL calls for `gpuagg devices --measure`, in a context of its own.
absl::StatusOr<DeviceCosts> MeasureCosts(const cl::Device& device);

}  // namespace gpuagg::engine
