#pragma once

#include <string>

#include "server/device/block.h"
#include "server/device/opencl/tuning.h"

namespace gpuagg::engine {

// The defines that turn the generic kernel into one for just this scan: its instructions and the
// shape of its data, but not its constants. They hold only numbers, none of a client's text. Empty
// if the task is no scan, has fewer than `min_rows` rows, or cannot be specialised.
std::string SpecializationFor(const Block& block, const Block::TaskRef& task, const Tuning& tuning,
                              uint64_t min_rows);

// Whether the task has none of the instructions that the lean kernel lacks.
bool SuitsLeanKernel(const Block& block, const Block::TaskRef& task);

}  // namespace gpuagg::engine
