#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "kernels/abi/numeric.h"
#include "server/plan/expression.h"

namespace gpuagg::engine {

// A call of apply_function() in kernels/functions/row_functions.h.
struct RowFunction {
  uint32_t function = 0;
  int32_t argument = 0;
  bool needs_fp64 = false;
};

// The function that applies `expr`'s operator to its one or two arguments, none of them text.
// Covers Op::kAdd to Op::kExtract, but for kSqrt and kPower; nullopt for a cast that changes
// nothing.
std::optional<RowFunction> RowFunctionFor(const Expr& expr);

// A call of apply_numeric_function() in kernels/functions/numeric_functions.h.
struct NumericCall {
  uint32_t function = 0;
  kernels::NumericOperands operands{};
};

// The call that applies `expr`'s arithmetic, comparison or cast to numbers in these slots.
NumericCall NumericCallFor(const Expr& expr, kernels::NumberSlot a, kernels::NumberSlot b,
                           kernels::NumberSlot result);

// How a slot holds a number of this type. Only a numeric of a fixed scale has the choice.
kernels::NumberForm FormOf(DataType type, bool is_wide);

// The status for a non-empty set of kernels::RowError bits: that of the lowest.
absl::Status RowErrorStatus(uint32_t errors);

}  // namespace gpuagg::engine
