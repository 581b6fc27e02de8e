#include <algorithm>

#include "server/sql/bind/coercion.h"
#include "server/sql/bind/functions.h"
#include "server/sql/bind/interval.h"
#include "server/sql/bind/operators.h"
#include "server/sql/bind/padding.h"
#include "server/sql/bind/time_zones.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

struct OperatorInfo {
  absl::string_view name;
  Op op;
};

constexpr OperatorInfo kOperators[] = {
    {"+", Op::kAdd},    {"-", Op::kSubtract}, {"*", Op::kMultiply},
    {"/", Op::kDivide}, {"%", Op::kModulo},   {"^", Op::kPower},
};

bool IsNumberOrUnknown(SqlType type) { return IsNumber(type) || type == SqlType::kUnknown; }

absl::Status Ambiguous(absl::string_view name, Operands operands, int at) {
  return Invalid(sql_state::kAmbiguousFunction, at,
                 "operator is not unique: ", NameOf(operands.left->sql()), " ", name, " ",
                 NameOf(operands.right->sql()));
}

const Term* ToScale(Builder& b, const Term* term, int scale) {
  if (term->type.data.scale == scale || !term->wide_literal.empty()) return term;
  return Cast(b, term, NumericType(WholeDigits(term), scale));
}

const Term* UnconstrainedArithmetic(Builder& b, Op op, Operands operands, int at) {
  const auto operand = [&](const Term* term) {
    return term->wide_literal.empty() ? UncastInteger(b, term) : Cast(b, term, kUnconstrained);
  };
  return b.Apply(op, kUnconstrained, {operand(operands.left), operand(operands.right)}, at);
}

// Applies +, -, * or % to numerics of fixed scales, whose result has a fixed scale too.
const Term* FixedScaleArithmetic(Builder& b, Op op, Operands operands, int at) {
  const auto [left, right] = operands;
  if (op == Op::kMultiply) {
    return b.Apply(op,
                   NumericType(WholeDigits(left) + WholeDigits(right),
                               left->type.data.scale + right->type.data.scale),
                   {UncastInteger(b, left), UncastInteger(b, right)}, at);
  }
  const int scale = std::max(left->type.data.scale, right->type.data.scale);
  const int whole_digits = op == Op::kModulo ? std::min(WholeDigits(left), WholeDigits(right))
                                             : std::max(WholeDigits(left), WholeDigits(right)) + 1;
  return b.Apply(op, NumericType(whole_digits, scale),
                 {ToScale(b, left, scale), ToScale(b, right, scale)}, at);
}

// More places than this would leave too few of the 38 digits for an ordinary amount.
constexpr int kMaxProductScale = 24;

bool ProductHasFixedScale(Operands operands) {
  const auto [left, right] = operands;
  const int scale = left->type.data.scale + right->type.data.scale;
  return scale <= kMaxProductScale || WholeDigits(left) + WholeDigits(right) + scale <= kMaxDigits;
}

const Term* Version1Arithmetic(Builder& b, Op op, Operands operands, int at) {
  const auto [left, right] = operands;
  if (left->type == kFloatNumeric || right->type == kFloatNumeric) {
    return b.Apply(op, kFloatNumeric, {Cast(b, left, kFloatNumeric), Cast(b, right, kFloatNumeric)},
                   at);
  }
  if (op == Op::kDivide) {
    return b.Apply(op, kFloatNumeric, {UncastInteger(b, left), UncastInteger(b, right)}, at);
  }
  if (op == Op::kMultiply && left->type.data.scale + right->type.data.scale > kMaxDigits) {
    return b.Failure(SqlType::kNumeric, absl::OutOfRangeError("numeric field overflow"), at);
  }
  return FixedScaleArithmetic(b, op, operands, at);
}

const Term* NumericArithmetic(Builder& b, Op op, Operands operands, int at) {
  if (b.is_version_1()) return Version1Arithmetic(b, op, operands, at);
  const auto [left, right] = operands;
  const int left_scale = left->type.data.scale;
  const int right_scale = right->type.data.scale;
  if (op == Op::kDivide) {
    return UnconstrainedArithmetic(b, op, {UnpaddedForQuotient(left), UnpaddedForQuotient(right)},
                                   at);
  }
  const bool has_fixed_scale = left->type != kUnconstrained && right->type != kUnconstrained &&
                               (op != Op::kMultiply || ProductHasFixedScale(operands));
  const Term* result = has_fixed_scale ? FixedScaleArithmetic(b, op, operands, at)
                                       : UnconstrainedArithmetic(b, op, operands, at);
  // A sum has the greater scale of its sides, so it needs no twin if an unpadded side has that.
  const auto has_full_scale = [&](const Term* side) {
    return side->unpadded == nullptr && side->type.data.scale == result->type.data.scale;
  };
  if (left->unpadded == nullptr && right->unpadded == nullptr) return result;
  if (has_fixed_scale && op != Op::kMultiply && (has_full_scale(left) || has_full_scale(right))) {
    return result;
  }
  const bool pads_only_zero = PadsOnlyZero(left) && PadsOnlyZero(right) &&
                              (op == Op::kMultiply || left_scale == right_scale);
  return WithUnpadded(b, result,
                      UnconstrainedArithmetic(b, op, {Unpadded(left), Unpadded(right)}, at),
                      pads_only_zero);
}

absl::StatusOr<const Term*> NumberArithmetic(Builder& b, const OperatorInfo& info, Operands given,
                                             int at) {
  const Op op = info.op;
  if (op == Op::kPower) return CallScalarFunction(b, {"power", {given.left, given.right}, at});
  if (op == Op::kModulo && (IsFloat(given.left->sql()) || IsFloat(given.right->sql()))) {
    return NoSuchOperator(info.name, given, at);
  }
  if (given.left->sql() == SqlType::kUnknown && given.right->sql() == SqlType::kUnknown) {
    return Ambiguous(info.name, given, at);
  }
  ASSIGN_OR_RETURN(const Operands operands, ResolveOperands(b, info.name, given, at));
  const auto [left, right] = operands;
  if (!IsNumber(left->sql())) return NoSuchOperator(info.name, operands, at);
  if (left->sql() != SqlType::kNumeric) {
    return b.Apply(op, std::max(left->sql(), right->sql()), {left, right}, at);
  }
  return NumericArithmetic(b, op, operands, at);
}

absl::StatusOr<const Term*> AddInterval(Builder& b, const Term* time, const Term* term, int sign,
                                        int at) {
  const size_t cost = time->cost + kCallCost;
  if (time->sql() == SqlType::kDate) time = Cast(b, time, SqlType::kTimestamp);
  const Type type = time->type;
  if (term->varies) return MoveTimestamp(b, sign > 0 ? Op::kAdd : Op::kSubtract, time, term);
  ASSIGN_OR_RETURN(const std::optional<Interval> known, IntervalNow(b, term, "an interval"));
  if (!known) return b.Apply(Op::kAddMicros, type, {time, b.Null(SqlType::kInt8, at)}, at);
  Interval interval = *known;
  if (type.sql == SqlType::kTimestampTz && !b.time_zone().is_utc()) {
    const auto add = [&](Op op, Int128 amount) {
      amount = std::clamp(sign * amount, ValueRange().least, ValueRange().greatest);
      time = AddInRequestZone(b, op, time, b.Constant(SqlType::kInt8, amount, at), at);
    };
    add(Op::kAddMonths, interval.months);
    add(Op::kAddMicros, Int128{interval.days} * kMicrosPerDay);
    interval.months = interval.days = 0;
  }
  // In UTC every day has 24 hours, so days can be added as microseconds.
  const Int128 micros = sign * (Int128{interval.days} * kMicrosPerDay + interval.micros);
  if (micros != static_cast<int64_t>(micros)) {
    return b.Failure(
        type, OutOfRange(sql_state::kDatetimeFieldOverflow, at, "timestamp out of range"), at);
  }
  if (interval.months != 0) {
    const Term* months = b.Constant(SqlType::kInt8, Int128{sign} * interval.months, at);
    time = b.Apply(Op::kAddMonths, type, {time, months}, at);
  }
  if (micros != 0) {
    time = b.Apply(Op::kAddMicros, type, {time, b.Constant(SqlType::kInt8, micros, at)}, at);
  }
  return b.WithCost(time, cost);
}

// REQUIRES: at least one side is a date or a time.
absl::StatusOr<const Term*> TimeArithmetic(Builder& b, const OperatorInfo& info, Operands given,
                                           int at) {
  const bool adds = info.op == Op::kAdd;
  if (!adds && info.op != Op::kSubtract) return NoSuchOperator(info.name, given, at);
  auto [time, other] = given;
  if (adds && !IsDateOrTime(time->sql())) std::swap(time, other);
  if (time->sql() == SqlType::kUnknown) {
    ASSIGN_OR_RETURN(time, Coerce(b, time, other->sql()));
  } else if (other->sql() == SqlType::kUnknown) {
    if (adds && time->sql() == SqlType::kDate) return Ambiguous(info.name, given, at);
    ASSIGN_OR_RETURN(other, Coerce(b, other, adds ? SqlType::kInterval : time->sql()));
  }
  if (!IsDateOrTime(time->sql())) return NoSuchOperator(info.name, given, at);

  if (other->sql() == SqlType::kTime) other = Cast(b, other, SqlType::kInterval);
  if (other->sql() == SqlType::kInterval) return AddInterval(b, time, other, adds ? 1 : -1, at);
  const bool is_date = time->sql() == SqlType::kDate;
  if (is_date && CastsImplicitly(other->sql(), SqlType::kInt4)) {
    if (!adds) {
      const Term* wide = Cast(b, other, SqlType::kInt8);
      other = b.WithCost(b.Apply(Op::kNegate, SqlType::kInt8, {wide}, at), other->cost);
    }
    return b.Apply(Op::kAddDays, SqlType::kDate, {time, other}, at);
  }
  if (adds || !IsDateOrTime(other->sql())) return NoSuchOperator(info.name, given, at);
  if (is_date && other->sql() == SqlType::kDate) {
    return b.Apply(Op::kDaysBetween, SqlType::kInt4, {time, other}, at);
  }
  const SqlType common = std::max(time->sql(), other->sql());
  return IntervalOfSpan(b, b.Apply(Op::kMicrosBetween, SqlType::kInt8,
                                   {Cast(b, time, common), Cast(b, other, common)}, at));
}

bool IsIntervalOrTime(SqlType type) { return type == SqlType::kInterval || type == SqlType::kTime; }

// REQUIRES: one side is an interval or a time of day, and neither is a date or a timestamp.
absl::StatusOr<const Term*> IntervalArithmetic(Builder& b, const OperatorInfo& info, Operands given,
                                               int at) {
  auto [interval, other] = given;
  if (info.op == Op::kMultiply && !IsIntervalOrTime(interval->sql())) std::swap(interval, other);
  if ((info.op == Op::kMultiply || info.op == Op::kDivide) && IsNumberOrUnknown(other->sql())) {
    if (!IsIntervalOrTime(interval->sql())) return NoSuchOperator(info.name, given, at);
    if (!IsInteger(other->sql())) {
      ASSIGN_OR_RETURN(other, Coerce(b, other, SqlType::kFloat8));
    }
    return ScaleInterval(b, PartsOf(b, Cast(b, interval, SqlType::kInterval)), info.op, other);
  }
  if ((info.op != Op::kAdd && info.op != Op::kSubtract) ||
      !CastsImplicitly(interval->sql(), SqlType::kInterval) ||
      !CastsImplicitly(other->sql(), SqlType::kInterval)) {
    return NoSuchOperator(info.name, given, at);
  }
  if (info.op == Op::kAdd && other->sql() == SqlType::kTime) std::swap(interval, other);
  if (info.op == Op::kAdd && other->sql() == SqlType::kTime) return Ambiguous(info.name, given, at);
  if (info.op == Op::kSubtract) {
    // An unknown side has the other's type.
    if (interval->sql() == SqlType::kUnknown) {
      ASSIGN_OR_RETURN(interval, Coerce(b, interval, other->type));
    } else if (other->sql() == SqlType::kUnknown) {
      ASSIGN_OR_RETURN(other, Coerce(b, other, interval->type));
    }
  }
  const bool moves_time = interval->sql() == SqlType::kTime && other->sql() != SqlType::kTime;
  ASSIGN_OR_RETURN(other, Coerce(b, other, SqlType::kInterval));
  if (moves_time) return MoveTime(b, info.op, interval, other);
  ASSIGN_OR_RETURN(interval, Coerce(b, interval, SqlType::kInterval));
  return AddIntervals(b, info.op, interval, other);
}

}  // namespace

absl::StatusOr<const Term*> Arithmetic(Builder& b, absl::string_view name, Operands operands,
                                       int at) {
  const auto* info = std::ranges::find(kOperators, name, &OperatorInfo::name);
  if (info == std::end(kOperators)) return Unsupported(at, "operator ", name);
  const SqlType left = operands.left->sql();
  const SqlType right = operands.right->sql();
  if (IsDateOrTime(left) || IsDateOrTime(right)) return TimeArithmetic(b, *info, operands, at);
  if (IsIntervalOrTime(left) || IsIntervalOrTime(right)) {
    return IntervalArithmetic(b, *info, operands, at);
  }
  if (!IsNumberOrUnknown(left) || !IsNumberOrUnknown(right)) {
    return NoSuchOperator(name, operands, at);
  }
  return NumberArithmetic(b, *info, operands, at);
}

absl::StatusOr<const Term*> PrefixOperator(Builder& b, absl::string_view name, const Term* operand,
                                           int at) {
  if (name != "-" && name != "+") return Unsupported(at, "operator ", name);
  const SqlType type = operand->sql();
  if (type == SqlType::kUnknown) {
    if (name == "+") return Coerce(b, operand, SqlType::kFloat8);
    return Invalid(sql_state::kAmbiguousFunction, at, "operator is not unique: - unknown");
  }
  if (IsIntervalOrTime(type) && name == "-") {
    return NegateInterval(b, Cast(b, operand, SqlType::kInterval));
  }
  if (!IsNumber(type)) {
    return Invalid(sql_state::kUndefinedFunction, at, "operator does not exist: ", name, " ",
                   NameOf(type));
  }
  return name == "+" ? operand : ApplyKeepingScale(b, Op::kNegate, operand, at);
}

}  // namespace gpuagg::engine::sql
