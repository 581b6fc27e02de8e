#pragma once

#include "absl/status/statusor.h"
#include "server/scalar/functions.h"
#include "server/scalar/unconstrained.h"

// Roots, powers and logarithms of numerics, correctly rounded at the scale that PostgreSQL 15
// chooses.

namespace gpuagg::engine {

// REQUIRES: `x` is not negative.
absl::StatusOr<Numeric> RootAtScale(const Decimal& x, int scale);

// Host code for unconstrained numerics.
absl::StatusOr<Value> SquareRoot(const Arguments& args);
absl::StatusOr<Value> Power(const Arguments& args);
absl::StatusOr<Value> Exponential(const Arguments& args);
absl::StatusOr<Value> NaturalLogarithm(const Arguments& args);
// To base 10, or to the base that the first of two arguments gives.
absl::StatusOr<Value> Logarithm(const Arguments& args);

}  // namespace gpuagg::engine
