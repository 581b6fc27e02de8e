#pragma once

#include "absl/status/statusor.h"
#include "kernels/functions/unconstrained.h"
#include "server/data/value.h"
#include "server/plan/expression.h"

// Unconstrained numerics on the host. The arithmetic is the kernel's own: see
// kernels/abi/numeric.h.

namespace gpuagg::engine {

using kernels::Decimal;

// These make a number ready to be worked on. The value is exact or unconstrained, and not NULL.
void Unpack(const Value& value, DataType type, Decimal& decimal);
void Unpack(Int128 digits, int scale, Decimal& decimal);
void Unpack(const Numeric& numeric, Decimal& decimal);

// Fails with OUT_OF_RANGE if the number has more digits than a Numeric holds.
absl::StatusOr<Numeric> Pack(Decimal& decimal);

// Orders two numerics by value: negative, zero or positive.
int CompareNumerics(const Numeric& a, const Numeric& b);

// Applies arithmetic or a cast between numbers, where the result or an argument is unconstrained.
// Neither value is NULL; an operator of one argument has it as both.
absl::StatusOr<Value> ApplyUnconstrained(const Expr& expr, const Value& a, const Value& b);

// The digits of a member of an IN list, at kernels::kListScale.
Int128 ListKeyOf(const Numeric& numeric);

// See Op::kNumericWord.
int64_t WordOf(const Value& value, int index);

}  // namespace gpuagg::engine
