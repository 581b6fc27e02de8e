#pragma once

#include "absl/status/statusor.h"
#include "kernels/functions/unconstrained.h"
#include "server/data/value.h"
#include "server/plan/expression.h"

// Unconstrained numerics on the host, in the kernel's own arithmetic: see kernels/abi/numeric.h.

namespace gpuagg::engine {

using kernels::Decimal;

// Converts a number to the Decimal that the kernel's arithmetic takes.
// REQUIRES: the value is an exact number or an unconstrained numeric, and is not NULL.
void Unpack(const Value& value, DataType type, Decimal& decimal);
void Unpack(Int128 digits, int scale, Decimal& decimal);
void Unpack(const Numeric& numeric, Decimal& decimal);

// Fails with OUT_OF_RANGE if the number has more digits than a Numeric holds.
absl::StatusOr<Numeric> Pack(Decimal& decimal);

// Orders two numerics by value: negative, zero or positive.
int CompareNumerics(const Numeric& a, const Numeric& b);

// Runs the kernel's numeric function for `expr`. A function of one argument takes it as both
// values. REQUIRES: neither value is NULL.
absl::StatusOr<Value> ApplyNumericFunction(const Expr& expr, const Value& a, const Value& b);

// The key under which an IN list holds this member: its digits at kernels::kListScale.
Int128 ListKeyOf(const Numeric& numeric);

// One 64-bit word of a number, as a kernel holds it. Word 0 is the lowest.
int64_t WordOf(const Value& value, int index);

}  // namespace gpuagg::engine
