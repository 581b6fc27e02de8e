#pragma once

#include "server/compiler/analysis.h"

// What the compiler knows of extract(): the few values that a part of a date can have, and a short
// way to compute those that repeat every day or week.

namespace gpuagg::engine {

class Emitter;

// REQUIRES: the node is an Op::kExtract, whose argument has been analysed.
ValueRange RangeOfDatePart(const Node& node);

// If the node is the hour, the minute or the weekday of an ordinary time, emits it as a few
// multiplications of the whole tile, in place of a call for each row. Returns whether it did.
bool EmitCyclicDatePart(const Node& node, Emitter& emitter);

}  // namespace gpuagg::engine
