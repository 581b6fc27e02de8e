#include "server/scalar/number_functions.h"

#include <algorithm>
#include <optional>

#include "kernels/functions/math.h"
#include "kernels/functions/row_functions.h"
#include "server/base/request_scope.h"
#include "server/base/status.h"
#include "server/data/enum_type.h"
#include "server/data/types.h"
#include "server/scalar/time_functions.h"
#include "server/scalar/unconstrained.h"
#include "server/scalar/value_text.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kStepsPerNumericOperator = 32;  // see RequestScope::Spend()
constexpr size_t kLabelBytesPerStep = 16;

Int128 Abs(Int128 value) { return value < 0 ? -value : value; }

// Fails unless the value fits the type. nullopt stands for a number beyond an Int128.
absl::StatusOr<Value> Checked(std::optional<Int128> value, DataType type) {
  const Int128 greatest = kPowersOfTen[std::min<int>(type.precision, kMaxDigits)] - 1;
  const ValueRange range = type.is_numeric() ? ValueRange{-greatest, greatest} : RangeOfType(type);
  if (!value || !range.Contains({*value, *value})) return RowErrorStatus(OverflowErrorOf(type));
  return Value(*value);
}

std::optional<Int128> AddZeros(Int128 value, int zeros) {
  if (value == 0) return 0;
  if (zeros > kMaxDigits || __builtin_mul_overflow(value, kPowersOfTen[zeros], &value)) {
    return std::nullopt;
  }
  return value;
}

Int128 DropDigits(Int128 value, int digits, kernels::RoundingMode mode) {
  if (digits == 0) return value;
  // 10^digits may not fit. Any unit that is over twice the value rounds it the same way.
  const UInt128 unit = digits > kMaxDigits ? ~UInt128{0} : kPowersOfTen[digits];
  const UInt128 magnitude = Abs(value);
  const UInt128 dropped = magnitude % unit;
  const bool away = mode == kernels::kRoundHalfAway
                        ? dropped >= unit - dropped
                        : dropped != 0 && (value < 0) == (mode == kernels::kRoundDown);
  const auto kept = static_cast<Int128>(magnitude / unit + (away ? 1 : 0));
  return value < 0 ? -kept : kept;
}

absl::StatusOr<Value> Round(Int128 value, DataType from, DataType to, int places,
                            kernels::RoundingMode mode) {
  const int dropped = std::max(from.scale - places, 0);
  return Checked(AddZeros(DropDigits(value, dropped, mode), to.scale - from.scale + dropped), to);
}

absl::StatusOr<Value> ToFloat(int64_t value, DataType from, DataType to) {
  const bool is_float4 = to.id == TypeId::kFloat4;
  int64_t ordered = kernels::float_from_decimal(value, -from.scale, is_float4);
  uint32_t errors = 0;
  if (is_float4) ordered = kernels::float_narrow(ordered, &errors);
  if (errors != 0) return RowErrorStatus(errors);
  return Value(FromOrdered(ordered));
}

// A fast path for wide numerics, in the host's 128-bit arithmetic. Whatever it lacks is left to the
// kernel's numeric functions.
absl::StatusOr<Value> ApplyWide(const Expr& expr, const Value& a, const Value& b) {
  const DataType from = expr.args[0].type;
  const DataType to = expr.type;
  if (from.is_float() || expr.args.back().type.is_float()) return ApplyNumericFunction(expr, a, b);
  const Int128 x = std::get<Int128>(a);
  const Int128 y = std::get<Int128>(b);
  Int128 result = 0;
  bool wrapped = false;
  switch (expr.op) {
    case Op::kAdd:
      wrapped = __builtin_add_overflow(x, y, &result);
      break;
    case Op::kSubtract:
      wrapped = __builtin_sub_overflow(x, y, &result);
      break;
    case Op::kMultiply:
      wrapped = __builtin_mul_overflow(x, y, &result);
      break;
    case Op::kModulo:
      if (y == 0) return RowErrorStatus(kernels::kDivisionByZero);
      result = x % y;
      break;
    case Op::kNegate:
      result = -x;
      break;
    case Op::kAbs:
      result = Abs(x);
      break;
    case Op::kFloor:
      return Round(x, from, to, 0, kernels::kRoundDown);
    case Op::kCeil:
      return Round(x, from, to, 0, kernels::kRoundUp);
    case Op::kRound:
      return Round(x, from, to, expr.index, kernels::kRoundHalfAway);
    case Op::kCast:
      if (!to.is_float()) return Round(x, from, to, to.scale, kernels::kRoundHalfAway);
      if (x == static_cast<int64_t>(x)) return ToFloat(static_cast<int64_t>(x), from, to);
      [[fallthrough]];
    default:
      return ApplyNumericFunction(expr, a, b);
  }
  return Checked(wrapped ? std::nullopt : std::optional(result), to);
}

}  // namespace

absl::StatusOr<Value> RunDeviceCode(const Arguments& args) {
  const Expr& expr = args.call;
  const Value& a = args[0];
  const Value& b = args.back();
  const auto any_type = [&](bool (DataType::*test)() const) {
    return (expr.type.*test)() || (expr.args.front().type.*test)() ||
           (expr.args.back().type.*test)();
  };
  if (any_type(&DataType::is_unconstrained)) {
    if (!RequestScope::Spend(kStepsPerNumericOperator)) return RequestScope::status();
    return ApplyNumericFunction(expr, a, b);
  }
  // An epoch has a wide type, but always fits one word.
  if (expr.op != Op::kExtract && any_type(&DataType::is_wide)) return ApplyWide(expr, a, b);
  const std::optional<RowFunction> call = RowFunctionFor(expr);
  if (!call) return a;
  uint32_t errors = 0;
  const auto x = static_cast<int64_t>(OrderedNumber(a));
  const auto y = static_cast<int64_t>(OrderedNumber(b));
  const int64_t result =
      call->is_math() ? kernels::apply_math_function(call->function, x, y, &errors)
                      : kernels::apply_function(call->function, call->argument, x, y, &errors);
  if (errors == kernels::kResultIsNull) return Value();
  if (errors != 0) return RowErrorStatus(errors);
  if (expr.type.is_float()) return FromOrdered(result);
  return Int128{result};
}

absl::StatusOr<Value> CastValue(const Arguments& args) {
  const DataType from = args.call.args[0].type;
  if (const auto* labels = std::get_if<std::string>(&args.call.value)) {
    if (!RequestScope::Spend(labels->size() / kLabelBytesPerStep)) return RequestScope::status();
    if (!from.is_text()) return Value(std::string(LabelInPackedEnum(*labels, args.integer(0))));
    ASSIGN_OR_RETURN(const int32_t rank, RankInPackedEnum(*labels, args.text(0)));
    return Value(Int128{rank});
  }
  if (from.is_text()) return ParseValue(args.text(0), args.call.type, ZoneOf(args.call));
  if (args.call.type.is_text()) return FormatValue(args[0], from, ZoneOf(args.call));
  return RunDeviceCode(args);
}

absl::StatusOr<Value> NumericWord(const Arguments& args) {
  return Value(Int128{WordOf(args[0], args.call.index)});
}

int WholeDigits(DataType type) {
  if (type.is_numeric()) return type.precision - type.scale;
  return type.id == TypeId::kInt2 ? 5 : type.id == TypeId::kInt4 ? 10 : 19;
}

DataType NumericType(int whole_digits, int scale) {
  return DataType::Numeric(std::clamp(whole_digits + scale, 1, kMaxDigits), scale);
}

DataType RoundedType(DataType from, int scale) {
  // Rounding up can add a digit.
  const int whole =
      from.is_unconstrained() ? kMaxDigits : std::max(from.precision - from.scale, 0) + 1;
  return NumericType(whole, scale);
}

int CompareScaled(Int128 a, int a_scale, Int128 b, int b_scale) {
  if (a_scale > b_scale) return -CompareScaled(b, b_scale, a, a_scale);
  const std::optional<Int128> scaled = AddZeros(a, b_scale - a_scale);
  if (!scaled) return a < 0 ? -1 : 1;
  return *scaled < b ? -1 : *scaled > b ? 1 : 0;
}

}  // namespace gpuagg::engine
