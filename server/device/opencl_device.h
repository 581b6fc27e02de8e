#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "server/core/device.h"
#include "server/device/devices.h"
#include "server/device/opencl.h"

namespace gpuagg::engine {

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const cl::Device& device, int index,
                                                   const DeviceOptions& options);

}  // namespace gpuagg::engine
