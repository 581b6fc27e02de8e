#include "server/scalar/row_function.h"

#include <algorithm>

#include "kernels/functions/row_functions.h"
#include "server/base/status.h"
#include "server/scalar/functions.h"

namespace gpuagg::engine {
namespace {

using enum kernels::RowFunctionCode;

// Whether every value of one exact type is the same int64 in the other.
bool Widens(DataType from, DataType to) {
  if (from.scale != to.scale) return false;
  if (from.is_integer() && to.is_integer()) return from.id <= to.id;
  const auto most_digits = [](DataType type) -> int {
    if (type.is_numeric()) return type.precision;
    return type.id == TypeId::kInt2 ? 5 : type.id == TypeId::kInt4 ? 10 : 19;
  };
  return most_digits(from) <= most_digits(to) - (to.is_integer() ? 1 : 0);
}

// Whether a kernel holds every value alike in both types.
bool CastChangesNothing(DataType from, DataType to) {
  if (from == to || from.id == TypeId::kBool) return true;
  if (from.is_exact_number()) return to.is_exact_number() && Widens(from, to);
  if (from.is_float()) return to.id == TypeId::kFloat8;
  return from.id != TypeId::kDate && to.id != TypeId::kDate;
}

struct RowErrorText {
  kernels::RowError bit;
  const char* sql_state;
  const char* message;
  absl::StatusCode code = absl::StatusCode::kOutOfRange;
};

constexpr RowErrorText kRowErrors[] = {
    {kernels::kBadDictionaryIndex, sql_state::kInvalidParameterValue,
     "a text column has an index outside its dictionary", absl::StatusCode::kInvalidArgument},
    {kernels::kBadNumericInput, sql_state::kNumericValueOutOfRange,
     "a numeric column has a value with more digits than its precision",
     absl::StatusCode::kInvalidArgument},
    {kernels::kHostError, sql_state::kDataException, "a constant or a text function failed",
     absl::StatusCode::kInvalidArgument},
    {kernels::kDivisionByZero, sql_state::kDivisionByZero, "division by zero"},
    {kernels::kInt2OutOfRange, sql_state::kNumericValueOutOfRange, "smallint out of range"},
    {kernels::kInt4OutOfRange, sql_state::kNumericValueOutOfRange, "integer out of range"},
    {kernels::kInt8OutOfRange, sql_state::kNumericValueOutOfRange, "bigint out of range"},
    {kernels::kNumericOverflow, sql_state::kNumericValueOutOfRange,
     "numeric field overflow: a value is out of range for its precision, which is at most 38 "
     "digits, or 150 significant digits where the scale is not fixed"},
    {kernels::kFloatOverflow, sql_state::kNumericValueOutOfRange, "value out of range: overflow"},
    {kernels::kFloatUnderflow, sql_state::kNumericValueOutOfRange, "value out of range: underflow"},
    {kernels::kDateOutOfRange, sql_state::kDatetimeFieldOverflow, "date out of range"},
    {kernels::kTimestampOutOfRange, sql_state::kDatetimeFieldOverflow, "timestamp out of range"},
    {kernels::kDateOutOfTimestampRange, sql_state::kDatetimeFieldOverflow,
     "date out of range for timestamp"},
    {kernels::kInfiniteDateDifference, sql_state::kDatetimeFieldOverflow,
     "cannot subtract infinite dates"},
    {kernels::kNumericNotFinite, sql_state::kNumericValueOutOfRange,
     "cannot convert NaN or infinity to numeric"},
};

}  // namespace

bool RowFunction::needs_fp64() const { return function >= kFloatAdd; }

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
  for (const auto& [bit, state, message, code] : kRowErrors) {
    if ((errors & bit) != 0) return WithSqlState({code, message}, state);
  }
  return absl::InternalError("a row failed for an unknown reason");
}

}  // namespace gpuagg::engine
