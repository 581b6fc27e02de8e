#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "server/scheduler/crew.h"
#include "server/scheduler/scheduler.h"
#include "server/scheduler/shares.h"

namespace gpuagg::engine {

// Runs the crews over one device's share of a table, reading it once. Calls `release` for each
// rider as soon as it has its outcome, and does not touch it again. Blocks.
void RunDevicePass(Scheduler& scheduler, std::vector<Crew> crews, Share& share,
                   absl::FunctionRef<void(Rider&)> release);

}  // namespace gpuagg::engine
