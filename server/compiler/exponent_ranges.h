#pragma once

#include "server/compiler/scan_stats.h"
#include "server/plan/entries.h"
#include "server/plan/plan.h"

// A sum of floats is kept exactly, in 32-bit digits that cover an *exponent range*. A term outside
// that range is an *outlier*, which the kernel hands to the host.

namespace gpuagg::engine {

bool HasExponentRange(const State& state);

// Holds magnitudes from 2^-80 to 2^80, or products of those from 2^-48 to 2^48.
ExponentRange DefaultExponents(StateKind kind);

// Holds every finite term.
ExponentRange FullExponents(StateKind kind);

// The narrowest range that holds both terms, and all between them.
ExponentRange NarrowestExponents(StateKind kind, const Outlier& least, const Outlier& greatest);

// The least widening of `range` that holds the outlier.
ExponentRange Widened(ExponentRange range, StateKind kind, const Outlier& outlier);

}  // namespace gpuagg::engine
