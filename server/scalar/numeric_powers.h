#pragma once

#include "absl/status/statusor.h"
#include "server/scalar/functions.h"
#include "server/scalar/unconstrained.h"

// Roots and powers. A numeric's is correctly rounded at the scale that PostgreSQL 15 chooses.

namespace gpuagg::engine {

// REQUIRES: `x` is not negative.
absl::StatusOr<Numeric> RootAtScale(const Decimal& x, int scale);

// Host code for float8s and for unconstrained numerics.
absl::StatusOr<Value> SquareRoot(const Arguments& args);
absl::StatusOr<Value> Power(const Arguments& args);

}  // namespace gpuagg::engine
