#pragma once

#include "server/compiler/scan_stats.h"
#include "server/plan/entries.h"
#include "server/plan/plan.h"

// The exponents that the digits of a float sum, or sum of products, cover.

namespace gpuagg::engine {

bool HasExponentRange(const State& state);

// Holds magnitudes from 2^-80 to 2^80, or products of those from 2^-48 to 2^48.
ExponentRange DefaultExponents(StateKind kind);

// Holds every finite term.
ExponentRange FullExponents(StateKind kind);

// Holds both terms and all between.
ExponentRange NarrowestExponents(StateKind kind, const Outlier& least, const Outlier& greatest);

// The least widening of `window` that holds the outlier.
ExponentRange Widened(ExponentRange window, StateKind kind, const Outlier& outlier);

}  // namespace gpuagg::engine
