#include "server/scalar/row_function.h"

#include <algorithm>
#include <utility>

#include "kernels/functions/math.h"
#include "kernels/functions/row_functions.h"
#include "server/base/status.h"
#include "server/scalar/functions.h"
#include "server/scalar/number_functions.h"

namespace gpuagg::engine {
namespace {

using enum kernels::RowError;
using enum kernels::RowFunctionCode;

// Whether every value of one exact type is the same int64 in the other.
bool Widens(DataType from, DataType to) {
  if (from.scale != to.scale) return false;
  if (from.is_integer() && to.is_integer()) return from.id <= to.id;
  return WholeDigits(from) <= WholeDigits(to) - (to.is_integer() ? 1 : 0);
}

// Whether a kernel holds every value alike in both types.
bool CastChangesNothing(DataType from, DataType to) {
  if (from == to || from.id == TypeId::kBool || to.id == TypeId::kTime) return true;
  if (from.is_exact_number()) return to.is_exact_number() && Widens(from, to);
  if (from.is_float()) return to.id == TypeId::kFloat8;
  return from.id != TypeId::kDate && to.id != TypeId::kDate;
}

constexpr std::pair<kernels::RowError, const char*> kRowErrorMessages[] = {
    {kBadDictionaryIndex, "a text column has an index outside its dictionary"},
    {kBadNumericInput, "a numeric column has a value with more digits than its precision"},
    {kHostError, "a constant or a text function failed"},
    {kDivisionByZero, "division by zero"},
    {kInt2OutOfRange, "smallint out of range"},
    {kInt4OutOfRange, "integer out of range"},
    {kInt8OutOfRange, "bigint out of range"},
    {kNumericOverflow,
     "numeric field overflow: a value is out of range for its precision, which is at most 38 "
     "digits, or 150 significant digits where the scale is not fixed"},
    {kFloatOverflow, "value out of range: overflow"},
    {kFloatUnderflow, "value out of range: underflow"},
    {kDateOutOfRange, "date out of range"},
    {kTimestampOutOfRange, "timestamp out of range"},
    {kDateOutOfTimestampRange, "date out of range for timestamp"},
    {kInfiniteDateDifference, "cannot subtract infinite dates"},
    {kNumericNotFinite, "cannot convert NaN or infinity to numeric"},
    {kInfiniteTimestampDifference, "cannot subtract infinite timestamps"},
    {kIntervalOutOfRange, "interval out of range"},
    {kRootOfNegative, "cannot take square root of a negative number"},
    {kZeroToNegativePower, "zero raised to a negative power is undefined"},
    {kComplexPower, "a negative number raised to a non-integer power yields a complex result"},
    {kLogarithmOfZero, "cannot take logarithm of zero"},
    {kLogarithmOfNegative, "cannot take logarithm of a negative number"},
    {kBucketOfNan, "operand, lower bound, and upper bound cannot be NaN"},
};

const char* SqlStateFor(kernels::RowError error) {
  constexpr uint32_t kOfDates = kDateOutOfRange | kTimestampOutOfRange | kDateOutOfTimestampRange |
                                kInfiniteDateDifference | kInfiniteTimestampDifference |
                                kIntervalOutOfRange;
  if ((error & kOfDates) != 0) return sql_state::kDatetimeFieldOverflow;
  if ((error & (kRootOfNegative | kZeroToNegativePower | kComplexPower)) != 0) {
    return sql_state::kInvalidArgumentForPowerFunction;
  }
  if ((error & (kLogarithmOfZero | kLogarithmOfNegative)) != 0) {
    return sql_state::kInvalidArgumentForLogarithm;
  }
  if (error == kBucketOfNan) return sql_state::kInvalidArgumentForWidthBucketFunction;
  if (error == kDivisionByZero) return sql_state::kDivisionByZero;
  if (error == kBadDictionaryIndex || error == kHostError) return sql_state::kDataException;
  return sql_state::kNumericValueOutOfRange;
}

}  // namespace

bool RowFunction::is_math() const { return function >= kernels::kFirstMathFunction; }
bool RowFunction::needs_fp64() const { return function >= kFloatAdd && !is_math(); }

RowFunction RescaleCall(DataType from, DataType to, int places, int mode) {
  const int dropped = std::max(from.scale - places, 0);
  return RowCall(kExactRescale, kDivisionCost, BoundOf(to), dropped,
                 to.scale - from.scale + dropped, mode);
}

RowFunction CastCall(const Expr& cast) {
  const DataType from = cast.args[0].type;
  const DataType to = cast.type;
  if (to.id == TypeId::kBool) return RowCall(kExactIsNonZero, kPlainCost, kernels::kBoundInt8);
  if (from.is_exact_number()) {
    if (!to.is_float()) return RescaleCall(from, to, to.scale, kernels::kRoundHalfAway);
    return RowCall(to.id == TypeId::kFloat8 ? kExactToFloat8 : kExactToFloat4, kConversionCost,
                   -from.scale);
  }
  if (from.id == TypeId::kDate) return RowCall(kDateToTimestamp, kPlainCost, 0, cast.index);
  if (to.id == TypeId::kDate) return RowCall(kTimestampToDate, kPlainCost);
  if (to.id == TypeId::kFloat4) return RowCall(kFloatNarrow, kPlainCost);
  if (to.is_integer())
    return RowCall(kFloatToInteger, kPlainCost, BoundOf(to), kernels::kRoundHalfEven);
  return RowCall(from.id == TypeId::kFloat4 ? kFloat4ToNumeric : kFloat8ToNumeric, kConversionCost,
                 BoundOf(to), to.scale);
}

std::optional<RowFunction> RowFunctionFor(const Expr& expr) {
  if (expr.op == Op::kCast && CastChangesNothing(expr.args[0].type, expr.type)) return std::nullopt;
  return FunctionOf(expr.op).device(expr);
}

NumericCall NumericCallFor(const Expr& expr, kernels::NumberSlot a, kernels::NumberSlot b,
                           kernels::NumberSlot result) {
  const Function& function = FunctionOf(expr.op);
  const int bound = result.form == kernels::kWideForm ? expr.type.precision : BoundOf(expr.type);
  const int option = function.orders != 0 ? function.orders : expr.index;
  return {function.numeric.value(), {a, b, result, static_cast<uint32_t>(bound), option}};
}

kernels::NumberForm FormOf(DataType type, bool is_wide) {
  if (type.is_unconstrained()) return kernels::kUnconstrainedForm;
  if (type.is_float())
    return type.id == TypeId::kFloat4 ? kernels::kFloat4Form : kernels::kFloat8Form;
  return is_wide ? kernels::kWideForm : kernels::kNarrowForm;
}

int BoundOf(DataType type) {
  if (type.id == TypeId::kInt2) return kernels::kBoundInt2;
  if (type.id == TypeId::kInt4) return kernels::kBoundInt4;
  return type.is_numeric() && !type.is_wide() ? type.precision : int{kernels::kBoundInt8};
}

uint32_t OverflowErrorOf(DataType type) {
  if (type.id == TypeId::kInt2) return kernels::kInt2OutOfRange;
  if (type.id == TypeId::kInt4) return kernels::kInt4OutOfRange;
  return type.id == TypeId::kInt8 ? kernels::kInt8OutOfRange : kernels::kNumericOverflow;
}

absl::Status RowErrorStatus(uint32_t errors) {
  for (const auto& [error, message] : kRowErrorMessages) {
    if ((errors & error) == 0) continue;
    using enum absl::StatusCode;
    return WithSqlState({error <= kHostError ? kInvalidArgument : kOutOfRange, message},
                        SqlStateFor(error));
  }
  return absl::InternalError("a row failed for an unknown reason");
}

}  // namespace gpuagg::engine
