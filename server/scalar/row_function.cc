#include "server/scalar/row_function.h"

#include <algorithm>

#include "kernels/functions/row_functions.h"

namespace gpuagg::engine {
namespace {

using kernels::RoundingMode;

static_assert(static_cast<int>(DatePart::kEpoch) == kernels::kPartEpoch);

RowFunction Call(kernels::RowFunctionCode code, int first = 0, int second = 0, int third = 0,
                 int fourth = 0) {
  const int32_t argument = (first & 0xff) | (second << 8) | (third << 16) | (fourth << 24);
  return {code, argument, code >= kernels::kFloatAdd};
}

int BoundOf(DataType type) {
  if (type.id == TypeId::kInt2) return kernels::kBoundInt2;
  if (type.id == TypeId::kInt4) return kernels::kBoundInt4;
  if (type.is_numeric() && !type.is_wide()) return type.precision;
  return kernels::kBoundInt8;
}

RowFunction Arithmetic(DataType type, kernels::RowFunctionCode exact,
                       kernels::RowFunctionCode float8, kernels::RowFunctionCode float4) {
  if (type.is_float()) return Call(type.id == TypeId::kFloat8 ? float8 : float4);
  return Call(exact, BoundOf(type));
}

RowFunction RoundExact(DataType from, DataType to, int places, RoundingMode mode) {
  const int dropped = std::max(from.scale - places, 0);
  return Call(kernels::kExactRescale, BoundOf(to), dropped, to.scale - from.scale + dropped, mode);
}

RowFunction RoundToWhole(DataType from, DataType to, RoundingMode mode) {
  return from.is_float() ? Call(kernels::kFloatToWhole, 0, mode) : RoundExact(from, to, 0, mode);
}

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

std::optional<RowFunction> Cast(DataType from, DataType to, int index) {
  if (from == to || from.id == TypeId::kBool) return std::nullopt;
  if (to.id == TypeId::kBool) return Call(kernels::kExactIsNonZero, kernels::kBoundInt8);
  if (from.is_exact_number()) {
    if (to.id == TypeId::kFloat8) return Call(kernels::kExactToFloat8, -from.scale);
    if (to.id == TypeId::kFloat4) return Call(kernels::kExactToFloat4, -from.scale);
    if (Widens(from, to)) return std::nullopt;
    return RoundExact(from, to, to.scale, kernels::kRoundHalfAway);
  }
  if (from.is_float()) {
    if (to.id == TypeId::kFloat8) return std::nullopt;
    if (to.id == TypeId::kFloat4) return Call(kernels::kFloatNarrow);
    if (to.is_integer()) {
      return Call(kernels::kFloatToInteger, BoundOf(to), kernels::kRoundHalfEven);
    }
    return Call(from.id == TypeId::kFloat4 ? kernels::kFloat4ToNumeric : kernels::kFloat8ToNumeric,
                BoundOf(to), to.scale);
  }
  if (from.id == TypeId::kDate) return Call(kernels::kDateToTimestamp, index);
  if (to.id == TypeId::kDate) return Call(kernels::kTimestampToDate);
  return std::nullopt;
}

int OrdersOf(Op op) {
  using enum kernels::Order;
  switch (op) {
    case Op::kEqual:
      return kIsEqual;
    case Op::kNotEqual:
      return kIsLess | kIsGreater;
    case Op::kLess:
      return kIsLess;
    case Op::kLessOrEqual:
      return kIsLess | kIsEqual;
    case Op::kGreater:
      return kIsGreater;
    case Op::kGreaterOrEqual:
      return kIsGreater | kIsEqual;
    default:
      return kIsLess | kIsGreater | kNullsDiffer;
  }
}

kernels::NumericFunction NumericFunctionFor(Op op) {
  using enum kernels::NumericFunction;
  switch (op) {
    case Op::kAdd:
      return kNumericAdd;
    case Op::kSubtract:
      return kNumericSubtract;
    case Op::kMultiply:
      return kNumericMultiply;
    case Op::kDivide:
      return kNumericDivide;
    case Op::kModulo:
      return kNumericModulo;
    case Op::kNegate:
      return kNumericNegate;
    case Op::kAbs:
      return kNumericAbs;
    case Op::kFloor:
      return kNumericFloor;
    case Op::kCeil:
      return kNumericCeil;
    case Op::kRound:
      return kNumericRound;
    case Op::kCast:
      return kNumericConvert;
    default:
      return kNumericCompare;
  }
}

}  // namespace

std::optional<RowFunction> RowFunctionFor(const Expr& expr) {
  const DataType from = expr.args[0].type;
  const DataType to = expr.type;
  switch (expr.op) {
    case Op::kAdd:
      return Arithmetic(to, kernels::kExactAdd, kernels::kFloatAdd, kernels::kFloat4Add);
    case Op::kSubtract:
      return Arithmetic(to, kernels::kExactSubtract, kernels::kFloatSubtract,
                        kernels::kFloat4Subtract);
    case Op::kMultiply:
      return Arithmetic(to, kernels::kExactMultiply, kernels::kFloatMultiply,
                        kernels::kFloat4Multiply);
    case Op::kDivide:
      return Arithmetic(to, kernels::kExactDivide, kernels::kFloatDivide, kernels::kFloat4Divide);
    case Op::kModulo:
      return Call(kernels::kExactModulo, BoundOf(to));
    case Op::kNegate:
      return Arithmetic(to, kernels::kExactNegate, kernels::kFloatNegate, kernels::kFloatNegate);
    case Op::kAbs:
      return Arithmetic(to, kernels::kExactAbs, kernels::kFloatAbs, kernels::kFloatAbs);
    case Op::kFloor:
      return RoundToWhole(from, to, kernels::kRoundDown);
    case Op::kCeil:
      return RoundToWhole(from, to, kernels::kRoundUp);
    case Op::kRoundToEven:
      return RoundToWhole(from, to, kernels::kRoundHalfEven);
    case Op::kRound:
      if (from.is_float()) return Call(kernels::kFloatRoundTo, expr.index);
      return RoundExact(from, to, expr.index, kernels::kRoundHalfAway);
    case Op::kAddDays:
      return Call(kernels::kDateAddDays);
    case Op::kDaysBetween:
      return Call(kernels::kDateDifference, kernels::kBoundInt4);
    case Op::kAddMonths:
      return Call(kernels::kTimestampAddMonths);
    case Op::kAddMicros:
      return Call(kernels::kTimestampAddMicros);
    case Op::kDateTrunc:
      return Call(kernels::kTimestampTruncate, expr.index);
    case Op::kExtract:
      return Call(
          from.id == TypeId::kDate ? kernels::kExtractFromDate : kernels::kExtractFromTimestamp,
          BoundOf(to), expr.index);
    default:
      return Cast(from, to, expr.index);
  }
}

NumericCall NumericCallFor(const Expr& expr, kernels::NumberSlot a, kernels::NumberSlot b,
                           kernels::NumberSlot result) {
  const kernels::NumericFunction function = NumericFunctionFor(expr.op);
  const int bound = result.form == kernels::kWideForm ? expr.type.precision : BoundOf(expr.type);
  const int option = function == kernels::kNumericCompare ? OrdersOf(expr.op) : expr.index;
  return {function, {a, b, result, static_cast<uint32_t>(bound), option}};
}

kernels::NumberForm FormOf(DataType type, bool is_wide) {
  if (type.is_unconstrained()) return kernels::kUnconstrainedForm;
  if (type.is_float())
    return type.id == TypeId::kFloat4 ? kernels::kFloat4Form : kernels::kFloat8Form;
  return is_wide ? kernels::kWideForm : kernels::kNarrowForm;
}

absl::Status RowErrorStatus(uint32_t errors) {
  switch (errors & (0 - errors)) {
    case kernels::kBadDictionaryIndex:
      return absl::InvalidArgumentError("a text column has an index outside its dictionary");
    case kernels::kBadNumericInput:
      return absl::InvalidArgumentError(
          "a numeric column has a value with more digits than its precision");
    case kernels::kHostError:
      return absl::InvalidArgumentError("a constant or a text function failed");
    case kernels::kDivisionByZero:
      return absl::OutOfRangeError("division by zero");
    case kernels::kInt2OutOfRange:
      return absl::OutOfRangeError("smallint out of range");
    case kernels::kInt4OutOfRange:
      return absl::OutOfRangeError("integer out of range");
    case kernels::kInt8OutOfRange:
      return absl::OutOfRangeError("bigint out of range");
    case kernels::kNumericOverflow:
      return absl::OutOfRangeError(
          "numeric field overflow: a value is out of range for its precision, which is at most 38 "
          "digits, or 150 significant digits where the scale is not fixed");
    case kernels::kFloatOverflow:
      return absl::OutOfRangeError("value out of range: overflow");
    case kernels::kFloatUnderflow:
      return absl::OutOfRangeError("value out of range: underflow");
    case kernels::kDateOutOfRange:
      return absl::OutOfRangeError("date out of range");
    case kernels::kTimestampOutOfRange:
      return absl::OutOfRangeError("timestamp out of range");
    case kernels::kDateOutOfTimestampRange:
      return absl::OutOfRangeError("date out of range for timestamp");
    case kernels::kInfiniteDateDifference:
      return absl::OutOfRangeError("cannot subtract infinite dates");
    case kernels::kNumericNotFinite:
      return absl::OutOfRangeError("cannot convert NaN or infinity to numeric");
    default:
      return absl::InternalError("a row failed for an unknown reason");
  }
}

}  // namespace gpuagg::engine
