#pragma once

#include "server/core/entries.h"
#include "server/core/plan.h"
#include "server/core/program/facts.h"

// The exponents that the digits of a float sum, or sum of products, cover.

namespace gpuagg::engine {

bool HasWindow(const State& state);

// Holds magnitudes from 2^-80 to 2^80, or products of those from 2^-48 to 2^48.
ExponentWindow DefaultWindow(StateKind kind);

// Holds every finite term.
ExponentWindow FullWindow(StateKind kind);

// Holds both terms and all between.
ExponentWindow NarrowestWindow(StateKind kind, const Outlier& least, const Outlier& greatest);

// The least widening of `window` that holds the outlier.
ExponentWindow Widened(ExponentWindow window, StateKind kind, const Outlier& outlier);

}  // namespace gpuagg::engine
