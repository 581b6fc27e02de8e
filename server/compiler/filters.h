#pragma once

#include <span>
#include <vector>

#include "server/compiler/analysis.h"
#include "server/compiler/emitter.h"

namespace gpuagg::engine {

// Emits the instructions that keep only the rows that pass every filter. Comparisons of a value
// with constants become one test of a range, whose bounds the host works out.
std::vector<ColumnBounds> EmitFilters(std::span<const Node> filters, Emitter& emitter);

}  // namespace gpuagg::engine
