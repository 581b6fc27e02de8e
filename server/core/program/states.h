#pragma once

#include <cstdint>
#include <vector>

#include "server/core/entries.h"
#include "server/core/plan.h"
#include "server/core/program/emitter.h"
#include "server/core/program/facts.h"
#include "server/core/program/inputs.h"

namespace gpuagg::engine {

// Adds to the keys the words that the scan's wide minima and maxima need, if it has any.
void MakeRoomForCandidates(const Scan& scan, const ScanInputs& inputs, const Facts& facts,
                           Program& program);

// Gives each state its words in `layout`, after the keys, and emits the instructions that update
// them. Returns a kernels::Merge for each word of an entry.
std::vector<uint8_t> EmitStates(const Scan& scan, const ScanInputs& inputs, const Facts& facts,
                                EntryLayout& layout, Emitter& emitter);

}  // namespace gpuagg::engine
