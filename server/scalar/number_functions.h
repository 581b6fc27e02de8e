#pragma once

#include "absl/status/statusor.h"
#include "server/scalar/functions.h"

// Host code for the operators on numbers, dates and times.

namespace gpuagg::engine {

// Gives the result that the function's device code would.
absl::StatusOr<Value> RunDeviceCode(const Arguments& args);

absl::StatusOr<Value> CastValue(const Arguments& args);
absl::StatusOr<Value> NumericWord(const Arguments& args);

// Orders two exact numbers of any scales: negative, zero or positive.
int CompareScaled(Int128 a, int a_scale, Int128 b, int b_scale);

// The most digits that an exact number can have before its point. Negative for small fractions.
int WholeDigits(DataType type);

// The numeric type with that many digits before and after the point, as far as kMaxDigits allows.
DataType NumericType(int whole_digits, int scale);

// The type that holds any numeric of type `from` once it is rounded to this scale.
DataType RoundedType(DataType from, int scale);

}  // namespace gpuagg::engine
