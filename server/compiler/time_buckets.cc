#include "server/compiler/time_buckets.h"

#include <algorithm>
#include <numeric>

#include "kernels/functions/calendar.h"
#include "server/scalar/time_functions.h"

namespace gpuagg::engine {
namespace {

using kernels::kMicrosPerDay;

constexpr ValueRange kSafeDates{-kOrdinaryDays, kOrdinaryDays};
constexpr ValueRange kSafeTimes{Int128{-kOrdinaryDays} * kMicrosPerDay,
                                Int128{kOrdinaryDays} * kMicrosPerDay};

bool IsTimestamp(DataType type) {
  return type.id == TypeId::kTimestamp || type.id == TypeId::kTimestampTz;
}

// Months and longer buckets differ in length, but are all whole days.
int64_t StepOf(DatePart part) {
  switch (part) {
    case DatePart::kMicroseconds:
      return 1;
    case DatePart::kMilliseconds:
      return kernels::kMicrosPerSecond / 1000;
    case DatePart::kSecond:
      return kernels::kMicrosPerSecond;
    case DatePart::kMinute:
      return kernels::kMicrosPerMinute;
    case DatePart::kHour:
      return kernels::kMicrosPerHour;
    case DatePart::kWeek:
      return 7 * kMicrosPerDay;
    default:
      return kMicrosPerDay;
  }
}

bool CastsTimeToDate(const Node& node) {
  return node.kind == Node::Kind::kOperator && node.expr->op == Op::kCast &&
         node.expr->type.id == TypeId::kDate && IsTimestamp(node.args[0].expr->type) &&
         IsOrdinaryTime(node.args[0]);
}

// The value of a positive literal of one word.
std::optional<int64_t> PositiveLiteral(const Node& node) {
  const bool is_literal = node.expr->op == Op::kConstant && !node.may_be_null && !node.may_fail &&
                          node.expr->type.is_exact_number() && !node.is_wide();
  if (!is_literal || node.range.least <= 0) return std::nullopt;
  return static_cast<int64_t>(node.range.least);
}

// The last time up to this one whose sum with `offset` is a multiple of the unit.
int64_t Floored(Int128 time, int64_t unit, int64_t offset) {
  return static_cast<int64_t>(time) -
         kernels::floor_modulo(static_cast<int64_t>(time) + offset, unit);
}

// For buckets of one length, which start where a time plus `offset` is a multiple of that.
void SetEvenBuckets(Node& node, int64_t length, int64_t offset) {
  const ValueRange& times = node.args[0].range;
  node.origin = Floored(times.least, length, offset);
  node.range = {node.origin, Floored(times.greatest, length, offset)};
  node.step = node.divisor = length;
}

void AnalyzeInZone(Node& node) {
  const Node& time = node.args[0];
  const Shifts shifts = ShiftsOf(node);
  ++node.temporaries;
  if (node.expr->op != Op::kTruncateInZone) {
    node.range = {time.range.least + shifts.least, time.range.greatest + shifts.greatest};
    node.step = std::gcd(time.step, shifts.step);
    return;
  }
  // Most zones change their offsets by whole hours, and then their hours are evenly spaced.
  const int64_t unit = StepOf(static_cast<DatePart>(OptionOfIndex(node.expr->index)));
  node.step = std::gcd(unit, shifts.step);
  if (node.step == unit) return SetEvenBuckets(node, unit, shifts.least);
  node.range = {Floored(time.range.least - unit + node.step, node.step, shifts.least),
                Floored(time.range.greatest, node.step, shifts.least)};
}

// REQUIRES: the first argument is an ordinary time.
bool AnalyzeOrdinaryTime(Node& node) {
  const Op op = node.expr->op;
  const Node& time = node.args[0];
  const Node& other = node.args.back();
  if (LooksUpShift(op)) {
    AnalyzeInZone(node);
  } else if (op == Op::kIfFinite) {
    node.range = time.range;
  } else if (op == Op::kAddMicros && AddsWithinRange(node)) {
    node.range = RangeOfSum(time.range, other.range);
    if (other.range.least == other.range.greatest) node.step = time.step;
  } else if (op == Op::kFloorTime && PositiveLiteral(other) > 1 &&
             kSafeTimes.Contains(other.range)) {
    SetEvenBuckets(node, static_cast<int64_t>(other.range.least), 0);
  } else {
    return false;
  }
  return true;
}

}  // namespace

bool AddsWithinRange(const Node& node) {
  return IsOrdinaryTime(node.args[0]) &&
         kSafeTimes.Contains(RangeOfSum(node.args[0].range, node.args[1].range));
}

Shifts ShiftsOf(const Node& node) {
  const TimeZone zone = ZoneOf(*node.expr);
  const TimeZone::Direction direction = DirectionOf(node.expr->op);
  const auto least = static_cast<int64_t>(node.args[0].range.least);
  const auto greatest = static_cast<int64_t>(node.args[0].range.greatest);
  Shifts result;
  result.least = result.greatest = zone.ShiftAt(direction, least);
  const ShiftTable* table = zone.table(direction);
  if (table == nullptr) return result;
  if (greatest >= table->end && table->end < kernels::kInfiniteTimestamp)
    result.fold_at = table->end;
  const size_t first = result.fold_at ? 0 : table->PlaceOf(least);
  const size_t count = table->PlaceOf(greatest) + 1 - first;
  if (count == 1) return result;
  result.starts = std::span(table->starts).subspan(first, count);
  result.shifts = std::span(table->shifts).subspan(first, count);
  for (const int64_t shift : result.shifts) {
    result.least = std::min(result.least, shift);
    result.greatest = std::max(result.greatest, shift);
    if (result.step == 0 || (shift - result.shifts[0]) % result.step != 0) {
      result.step = std::gcd(result.step, shift - result.shifts[0]);
    }
  }
  return result;
}

// PostgreSQL rounds a quotient before it takes the floor, by at most 1 part in 2 * 10^16. Below
// that many units, a dividend's last digit counts for more, so the rounding never reaches a whole
// number.
bool AnalyzeFlooredQuotient(Node& node) {
  constexpr Int128 kBound = 2 * PowerOfTen(16);
  const Node& quotient = node.args[0];
  if (node.expr->op != Op::kFloor || !node.expr->type.is_numeric() ||
      quotient.kind != Node::Kind::kOperator || quotient.expr->op != Op::kDivide ||
      !quotient.expr->type.is_unconstrained()) {
    return false;
  }
  const Node& dividend = quotient.args[0];
  const std::optional<int64_t> literal = PositiveLiteral(quotient.args[1]);
  if (!literal || !dividend.expr->type.is_exact_number() || dividend.range.magnitude() >= kBound) {
    return false;
  }
  const int places = dividend.expr->type.scale - quotient.args[1].expr->type.scale;
  if (places < 0 || places > kMaxNarrowDigits) return false;
  const Int128 divisor = *literal * PowerOfTen(places);
  if (divisor == 1 || divisor >= kBound) return false;

  node.divisor = static_cast<int64_t>(divisor);
  node.origin = Floored(dividend.range.least, node.divisor, 0);
  node.range = {node.origin / divisor, Floored(dividend.range.greatest, node.divisor, 0) / divisor};
  node.may_be_null = dividend.may_be_null;
  node.may_fail = dividend.may_fail;
  node.string_cost = dividend.string_cost;
  node.temporaries = dividend.temporaries;
  Node kept = std::move(node.args[0].args[0]);
  node.args[0] = std::move(kept);
  return true;
}

void AnalyzeMultipleOfQuotient(Node& node) {
  if (node.expr->op != Op::kMultiply || node.works_in_slots || node.may_overflow ||
      node.may_leave_type || node.range.greatest - node.range.least > ValueRange().greatest) {
    return;
  }
  const bool is_quotient_first = node.args[0].divisor != 0;
  const std::optional<int64_t> factor = PositiveLiteral(node.args[is_quotient_first ? 1 : 0]);
  if (factor && node.args[is_quotient_first ? 0 : 1].divisor != 0) node.step = *factor;
}

bool IsOrdinaryTime(const Node& node) {
  const DataType type = node.expr->type;
  return IsTimestamp(type) ? kSafeTimes.Contains(node.range)
                           : type.id == TypeId::kDate && kSafeDates.Contains(node.range);
}

bool AnalyzeTimeBucket(Node& node) {
  const Expr& expr = *node.expr;
  if (IsOrdinaryTime(node.args[0]) && AnalyzeOrdinaryTime(node)) return true;
  const ValueRange& times = node.args[0].range;
  // All of these keep their arguments in order.
  const auto set_range = [&](auto function) {
    node.range = {function(static_cast<int64_t>(times.least)),
                  function(static_cast<int64_t>(times.greatest))};
    return true;
  };
  if (CastsTimeToDate(node)) {
    return set_range([](int64_t time) { return kernels::floor_divide(time, kMicrosPerDay); });
  }
  if (expr.op == Op::kCast && IsTimestamp(expr.type) && expr.args[0].type.id == TypeId::kDate &&
      kSafeDates.Contains(times)) {
    node.step = kMicrosPerDay;
    return set_range([](int64_t date) { return date * kMicrosPerDay; });
  }
  if (expr.op != Op::kDateTrunc || !kSafeTimes.Contains(times)) return false;
  node.step = StepOf(static_cast<DatePart>(expr.index));
  return set_range([&](int64_t time) {
    uint32_t no_error = 0;
    return kernels::timestamp_truncate(time, expr.index, &no_error);
  });
}

std::optional<StepCount> StepCountOf(const Node& key) {
  const auto least = static_cast<int64_t>(key.range.least);
  if (CastsTimeToDate(key)) return StepCount{key.args.data(), least * kMicrosPerDay, kMicrosPerDay};
  if (key.divisor != 0) return StepCount{key.args.data(), key.origin, key.divisor};
  if (key.step == 1) return std::nullopt;
  // A bucket that is moved or multiplied by a literal is still as many steps from the first.
  if (key.expr->op == Op::kAddMicros || key.expr->op == Op::kMultiply) {
    const bool is_literal_first = key.args[0].expr->op == Op::kConstant;
    const Node& bucket = key.args[is_literal_first ? 1 : 0];
    const Node& literal = key.args[is_literal_first ? 0 : 1];
    if (bucket.divisor != 0 && literal.expr->op == Op::kConstant && !literal.may_be_null) {
      return StepCountOf(bucket);
    }
  }
  // Where each step starts a bucket, the division does the truncating too.
  const bool has_even_buckets =
      key.expr->op == Op::kDateTrunc && static_cast<DatePart>(key.expr->index) <= DatePart::kWeek;
  return StepCount{has_even_buckets ? key.args.data() : &key, least, key.step};
}

}  // namespace gpuagg::engine
