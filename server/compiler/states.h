#pragma once

#include <cstdint>
#include <vector>

#include "server/compiler/emitter.h"
#include "server/compiler/inputs.h"
#include "server/compiler/scan_stats.h"
#include "server/plan/entries.h"
#include "server/plan/plan.h"

namespace gpuagg::engine {

// Adds to the keys the words that the scan's wide minima and maxima need, if it has any.
void MakeRoomForCandidates(const Stage& scan, const ScanInputs& inputs, const ScanStats& stats,
                           Program& program);

// Gives each state its words in `layout`, after the keys, and emits the instructions that update
// them. Returns a kernels::Merge for each word of an entry.
std::vector<uint8_t> EmitStates(const Stage& scan, const ScanInputs& inputs, const ScanStats& stats,
                                EntryLayout& layout, Emitter& emitter);

}  // namespace gpuagg::engine
