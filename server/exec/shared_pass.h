#pragma once

#include <span>

#include "absl/functional/function_ref.h"
#include "server/exec/shared_scan_call.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {

// Reads once the rows that all the calls want, and sets their outcomes. Every morsel serves all the
// calls. Those with the same bytecode are fused into one task, which loads a tile once for them
// all.
//
// `release` is called once for each call, by one thread at a time, and early if the call fails. The
// pass does not touch the call after that. Blocks.
void RunSharedPass(Scheduler& scheduler, std::span<SharedScanCall* const> calls,
                   absl::FunctionRef<void(SharedScanCall&)> release);

}  // namespace gpuagg::engine
