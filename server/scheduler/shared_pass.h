#pragma once

#include <span>

#include "absl/functional/function_ref.h"
#include "server/scheduler/rider.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {

// Goes once through the rows that the riders all read, and sets their outcomes. Every piece holds
// all of them; those with the same code are one task, which loads a tile once for all their sets
// of constants. `release` is called once for each, early if it fails. Blocks.
void RunSharedPass(Scheduler& scheduler, std::span<Rider* const> riders,
                   absl::FunctionRef<void(Rider&)> release);

}  // namespace gpuagg::engine
