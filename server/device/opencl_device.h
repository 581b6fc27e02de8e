#pragma once

#include <memory>

#include "server/core/device.h"
#include "server/device/board.h"
#include "server/device/probe.h"
#include "server/device/trace.h"

namespace gpuagg::engine {

// `trace` may be null.
std::unique_ptr<Device> MakeOpenClDevice(DevicePlan plan, std::shared_ptr<Board> board,
                                         std::shared_ptr<TraceFile> trace);

}  // namespace gpuagg::engine
