#include "server/scalar/wide_numeric.h"

#include <algorithm>
#include <array>
#include <optional>

#include "kernels/functions/row_functions.h"
#include "server/scalar/row_function.h"
#include "server/scalar/unconstrained.h"

namespace gpuagg::engine {
namespace {

constexpr auto kPowersOfTen = [] {
  std::array<Int128, kMaxDigits + 1> powers{};
  for (int i = 0; i <= kMaxDigits; ++i) powers[i] = PowerOfTen(i);
  return powers;
}();

template <typename Narrow>
bool Fits(Int128 value) {
  return value == static_cast<Narrow>(value);
}

Int128 Abs(Int128 value) { return value < 0 ? -value : value; }

// nullopt stands for a number beyond an Int128.
absl::StatusOr<Value> Checked(std::optional<Int128> value, DataType type) {
  switch (type.id) {
    case TypeId::kInt2:
      if (!value || !Fits<int16_t>(*value)) return RowErrorStatus(kernels::kInt2OutOfRange);
      break;
    case TypeId::kInt4:
      if (!value || !Fits<int32_t>(*value)) return RowErrorStatus(kernels::kInt4OutOfRange);
      break;
    case TypeId::kInt8:
      if (!value || !Fits<int64_t>(*value)) return RowErrorStatus(kernels::kInt8OutOfRange);
      break;
    default:
      const Int128 limit = kPowersOfTen[std::min<int>(type.precision, kMaxDigits)];
      if (!value || *value >= limit || *value <= -limit) {
        return RowErrorStatus(kernels::kNumericOverflow);
      }
  }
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
  // Past kMaxDigits the value is under half a unit, as it is under half of this.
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

}  // namespace

absl::StatusOr<Value> ApplyWide(const Expr& expr, const Value& a, const Value& b) {
  const DataType from = expr.args[0].type;
  const DataType to = expr.type;
  if (from.is_float() || (to.is_float() && !Fits<int64_t>(std::get<Int128>(a)))) {
    return ApplyUnconstrained(expr, a, b);
  }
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
    default:
      if (to.is_float()) return ToFloat(static_cast<int64_t>(x), from, to);
      return Round(x, from, to, to.scale, kernels::kRoundHalfAway);
  }
  return Checked(wrapped ? std::nullopt : std::optional(result), to);
}

int CompareScaled(Int128 a, int a_scale, Int128 b, int b_scale) {
  if (a_scale > b_scale) return -CompareScaled(b, b_scale, a, a_scale);
  const std::optional<Int128> scaled = AddZeros(a, b_scale - a_scale);
  if (!scaled) return a < 0 ? -1 : 1;
  return *scaled < b ? -1 : *scaled > b ? 1 : 0;
}

}  // namespace gpuagg::engine
