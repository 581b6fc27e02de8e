#pragma once

#include <memory>

#include "server/device/opencl/device_config.h"
#include "server/device/opencl/shared_context.h"
#include "server/device/opencl/trace.h"

namespace gpuagg::engine {

// Makes a device that is not yet open. `trace` may be null.
std::unique_ptr<Device> MakeOpenClDevice(DeviceConfig config, std::shared_ptr<SharedContext> shared,
                                         std::shared_ptr<TraceFile> trace);

}  // namespace gpuagg::engine
