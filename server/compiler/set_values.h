#pragma once

#include <optional>
#include <span>

#include "server/compiler/analysis.h"
#include "server/compiler/emitter.h"

// A staged scan's set holds one word for each value. The fields of a row value become the digits of
// one number, each in a base of its own, with a digit to spare for NULL.

namespace gpuagg::engine {

// The range of that word, for one value or for several fields. Nullopt if they need more.
std::optional<ValueRange> RangeInSet(std::span<const Node> fields);

// Leaves the word in the accumulator. It is NULL only for a single value that is.
// REQUIRES: RangeInSet() has a value.
void EvaluateForSet(std::span<const Node> fields, Emitter& emitter);

}  // namespace gpuagg::engine
