#pragma once

#include "server/result/exact.h"

// Each function gives the double nearest to the exact value, ties to even, or an infinity if that
// is too large. REQUIRES: denominators are not zero.

namespace gpuagg::engine::result {

double Round(const Exact& value);
double Round(Int128 units, int exponent);  // of units * 2^exponent

double RoundQuotient(const Exact& numerator, const Exact& denominator);

// The square root of the quotient's magnitude.
double RoundRootOfQuotient(const Exact& numerator, const Exact& denominator);

}  // namespace gpuagg::engine::result
