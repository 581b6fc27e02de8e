#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "kernels/abi/numeric.h"
#include "server/plan/expression.h"

// Calls of device code, which the compiler puts in bytecode and the host makes directly.

namespace gpuagg::engine {

// What row functions cost with the worst operands, in the units of server/compiler/cost.h.
inline constexpr uint32_t kPlainCost = 16;
inline constexpr uint32_t kDivisionCost = 48;
inline constexpr uint32_t kConversionCost = 128;

// A call of apply_function() in kernels/functions/row_functions.h, or of apply_math_function() in
// kernels/functions/math.h.
struct RowFunction {
  uint32_t function = 0;  // a kernels::RowFunctionCode or MathFunctionCode
  int32_t argument = 0;
  uint32_t cost = 0;

  bool is_math() const;
  bool needs_fp64() const;
};

// The last four arguments are the bytes of RowFunction::argument, lowest first.
constexpr RowFunction RowCall(uint32_t function, uint32_t cost, int first = 0, int second = 0,
                              int third = 0, int fourth = 0) {
  return {function, (first & 0xff) | (second << 8) | (third << 16) | (fourth << 24), cost};
}

// Rounds an exact number to `places` by a kernels::RoundingMode, and gives it the type `to`.
RowFunction RescaleCall(DataType from, DataType to, int places, int mode);
// REQUIRES: the cast changes how a kernel holds the value.
RowFunction CastCall(const Expr& cast);

// Returns nullopt for a cast that changes nothing. REQUIRES: the function has device code.
std::optional<RowFunction> RowFunctionFor(const Expr& expr);

// A call of apply_numeric_function() in kernels/functions/numeric_functions.h.
struct NumericCall {
  uint32_t function = 0;
  kernels::NumericOperands operands{};
};

// The call that applies `expr`'s function to numbers in these slots.
// REQUIRES: it has a Function::numeric.
NumericCall NumericCallFor(const Expr& expr, kernels::NumberSlot a, kernels::NumberSlot b,
                           kernels::NumberSlot result);

// How a slot holds a number of this type. `is_wide` matters only for a numeric of a fixed scale.
kernels::NumberForm FormOf(DataType type, bool is_wide);

// A float in its ordered form, or any other value that is an integer. REQUIRES: it is one of those.
inline Int128 OrderedNumber(const Value& value) {
  const double* real = std::get_if<double>(&value);
  return real != nullptr ? ToOrdered(*real) : std::get<Int128>(value);
}

inline Value BoolValue(bool value) { return Int128{value ? 1 : 0}; }

// The kernels::ResultBound for results of this type, and the kernels::RowError for one beyond it.
int BoundOf(DataType type);
uint32_t OverflowErrorOf(DataType type);

// Whether it is arithmetic whose overflow is that of an interval: see kOfInterval.
inline bool IsOfInterval(const Expr& expr) {
  return expr.index == kOfInterval &&
         ((expr.op >= Op::kAdd && expr.op <= Op::kMultiply) || expr.op == Op::kCast);
}

// The error for the lowest of these kernels::RowError bits. REQUIRES: one is set.
absl::Status RowErrorStatus(uint32_t errors);

}  // namespace gpuagg::engine
