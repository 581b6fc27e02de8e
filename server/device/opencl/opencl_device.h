#pragma once

#include <memory>

#include "server/device/device.h"
#include "server/device/opencl/board.h"
#include "server/device/opencl/probe.h"
#include "server/device/opencl/trace.h"

namespace gpuagg::engine {

// `trace` may be null.
std::unique_ptr<Device> MakeOpenClDevice(DevicePlan plan, std::shared_ptr<Board> board,
                                         std::shared_ptr<TraceFile> trace);

}  // namespace gpuagg::engine
