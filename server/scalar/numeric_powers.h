#pragma once

#include "absl/status/statusor.h"
#include "server/scalar/unconstrained.h"

// Roots and powers of numerics, correctly rounded at the scale that PostgreSQL 15 chooses.

namespace gpuagg::engine {

// REQUIRES: `x` is not negative.
absl::StatusOr<Numeric> RootAtScale(const Decimal& x, int scale);

// These fail where PostgreSQL's do, and where a Numeric cannot hold the result.
absl::StatusOr<Numeric> NumericRoot(const Numeric& x);
absl::StatusOr<Numeric> NumericPower(const Numeric& base, const Numeric& exponent);

// PostgreSQL's errors, which its floats have too.
absl::Status NegativeRootError();
absl::Status ZeroToNegativePowerError();
absl::Status ComplexPowerError();

}  // namespace gpuagg::engine
