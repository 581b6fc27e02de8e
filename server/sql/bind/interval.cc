#include "server/sql/bind/interval.h"

#include "server/sql/bind/coercion.h"
#include "server/sql/bind/time_zones.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

using enum Op;

constexpr int64_t kMicrosPerMonth = kDaysPerMonth * kMicrosPerDay;
constexpr double kMicrosPerSecond = 1e6;
constexpr double kSecondsPerDay = 86'400;

// Stands in for an interval whose parameters have no values yet.
constexpr Interval kPlaceholder{.micros = 1};

// Work on the parts repeats its operands, and depends on which parts are zero. Neither suits a
// formula, so the literals stay as they are written.
const Term* WithoutFormula(Builder& b, const Term* term) {
  if (term->formula == nullptr) return term;
  Term* copy = b.Copy(term);
  copy->formula = nullptr;
  return copy;
}

const Term* MicrosOfMonthsAndDays(Builder& b, const Term* months, const Term* days) {
  return PartArithmetic(b, kAdd, PartArithmetic(b, kMultiply, months, kMicrosPerMonth),
                        PartArithmetic(b, kMultiply, days, kMicrosPerDay));
}

const Term* Join(Builder& b, PartTerms parts, const Term* span) {
  const Term* low = PartArithmetic(b, kMultiply, parts.months, kMonthsUnit);
  low = PartArithmetic(b, kAdd, PartArithmetic(b, kAdd, low, parts.days),
                       kMonthsBias * kMonthsUnit + kDaysBias);
  const Term* joined = b.Apply(kJoinWords, SqlType::kInterval, {low, span}, span->at);
  if (joined->op != kJoinWords) return joined;
  Term* marked = b.Copy(joined);
  marked->parts = parts;
  marked->cost = span->cost;
  return marked;
}

// Float8 arithmetic for ScaleInterval(). A null term stands for 0, and is left out.
class Floats {
 public:
  Floats(Builder& b, int at) : b_(b), at_(at) {}

  const Term* Of(const Term* number) const { return Cast(b_, number, SqlType::kFloat8); }
  const Term* Apply(Op op, const Term* x, const Term* y) const {
    return x == nullptr ? y : y == nullptr ? x : b_.Apply(op, SqlType::kFloat8, {x, y}, at_);
  }
  const Term* Scale(Op op, const Term* x, double by) const {
    return x == nullptr ? x : Apply(op, x, b_.Constant(SqlType::kFloat8, by, at_));
  }
  const Term* Round(const Term* x) const {
    return x == nullptr ? x : b_.Apply(kRoundToEven, SqlType::kFloat8, {x}, at_);
  }
  const Term* RoundToMillionths(const Term* x) const {
    return Scale(kDivide, Round(Scale(kMultiply, x, 1e6)), 1e6);
  }
  // Gives an int8.
  const Term* Whole(const Term* x) const {
    return x == nullptr ? Int8(b_, 0, at_) : b_.Apply(kTruncateToPart, SqlType::kInt8, {x}, at_);
  }
  const Term* WholeAsFloat(const Term* x) const { return x == nullptr ? x : Of(Whole(x)); }
  const Term* Fraction(const Term* x) const { return Apply(kSubtract, x, WholeAsFloat(x)); }

 private:
  Builder& b_;
  const int at_;
};

const Term* AroundMidnight(Builder& b, const Term* micros) {
  const Term* rest = PartArithmetic(b, kModulo, micros, kMicrosPerDay);
  rest = PartArithmetic(b, kModulo, PartArithmetic(b, kAdd, rest, kMicrosPerDay), kMicrosPerDay);
  return b.Apply(kCast, SqlType::kTime, {rest}, rest->at);
}

}  // namespace

const Term* Int8(Builder& b, int64_t value, int at) {
  return b.Constant(SqlType::kInt8, Int128{value}, at);
}

bool IsZeroPart(const Term* part) { return part->is_constant() && part->value == Value(Int128{0}); }

const Term* PartArithmetic(Builder& b, Op op, const Term* left, const Term* right) {
  if ((op == kAdd || op == kSubtract) && IsZeroPart(right)) return left;
  if (op == kAdd && IsZeroPart(left)) return right;
  const bool may_overflow = op != kDivide && op != kModulo;
  return b.Apply(op, SqlType::kInt8, {left, right}, left->at, may_overflow ? kOfInterval : 0);
}

const Term* PartArithmetic(Builder& b, Op op, const Term* left, int64_t right) {
  return PartArithmetic(b, op, left, Int8(b, right, left->at));
}

const Term* WordOf(Builder& b, const Term* term, int word) {
  if (term->op == kJoinWords && word == 1) return term->args[1];
  return b.WithCost(b.Apply(kWordOf, SqlType::kInt8, {term}, term->at, word), term->cost);
}

const Term* ComparedAs(Builder& b, const Term* term) {
  return term->sql() == SqlType::kInterval ? WordOf(b, term, 1) : term;
}

PartTerms PartsOf(Builder& b, const Term* interval) {
  if (interval->parts.micros != nullptr) return interval->parts;
  interval = WithoutFormula(b, interval);
  const Term* low = WordOf(b, interval, 0);
  const Term* months =
      PartArithmetic(b, kSubtract, PartArithmetic(b, kDivide, low, kMonthsUnit), kMonthsBias);
  const Term* days =
      PartArithmetic(b, kSubtract, PartArithmetic(b, kModulo, low, kMonthsUnit), kDaysBias);
  return {
      months, days,
      PartArithmetic(b, kSubtract, WordOf(b, interval, 1), MicrosOfMonthsAndDays(b, months, days))};
}

const Term* IntervalOfParts(Builder& b, PartTerms parts) {
  const Term* whole_days = MicrosOfMonthsAndDays(b, parts.months, parts.days);
  return Join(b, parts, PartArithmetic(b, kAdd, whole_days, parts.micros));
}

const Term* IntervalOfSpan(Builder& b, const Term* span) {
  span = WithoutFormula(b, span);
  return Join(b,
              {Int8(b, 0, span->at), PartArithmetic(b, kDivide, span, kMicrosPerDay),
               PartArithmetic(b, kModulo, span, kMicrosPerDay)},
              span);
}

bool IsIntervalOfSpan(Builder& b, const Term* term) {
  return term->op == kJoinWords && IntervalOfSpan(b, term->args[1])->id == term->id;
}

absl::StatusOr<std::optional<Interval>> IntervalNow(Builder& b, const Term* interval,
                                                    absl::string_view what) {
  ASSIGN_OR_RETURN(const std::optional<Value> value, b.ValueNow(interval, what));
  if (!value) return kPlaceholder;
  if (IsNull(*value)) return std::nullopt;
  return PartsOfInterval(std::get<Int128>(*value));
}

absl::StatusOr<const Term*> IntervalFromText(Builder& b, const Term* text, IntervalFields fields) {
  ASSIGN_OR_RETURN(const std::optional<Value> value, b.ValueNow(text, "an interval with fields"));
  if (!value) return IntervalOfSpan(b, Int8(b, kPlaceholder.micros, text->at));
  if (IsNull(*value)) return b.Null(SqlType::kInterval, text->at);
  const absl::StatusOr<Value> interval = ParseInterval(std::get<std::string>(*value), fields);
  if (!interval.ok()) return At(text->at, interval.status());
  return b.Constant(SqlType::kInterval, *interval, text->at);
}

// These are the steps of PostgreSQL's interval_mul() and interval_div(), so that it rounds alike.
const Term* ScaleInterval(Builder& b, PartTerms parts, Op op, const Term* factor) {
  factor = WithoutFormula(b, factor);
  const Floats f(b, factor->at);
  const Term* micros = f.Apply(op, f.Of(parts.micros), f.Of(factor));
  if (op == kMultiply && IsInteger(factor->sql())) {
    const auto times = [&](const Term* part) {
      return IsZeroPart(part) ? part : PartArithmetic(b, kMultiply, part, factor);
    };
    return IntervalOfParts(
        b, {times(parts.months), times(parts.days),
            IsZeroPart(parts.micros) ? PartArithmetic(b, kMultiply, parts.micros, factor)
                                     : f.Whole(micros)});
  }
  const auto scaled = [&](const Term* part) {
    return IsZeroPart(part) ? nullptr : f.Apply(op, f.Of(part), f.Of(factor));
  };
  // A fraction of a month spills into the days, and one of a day into the time.
  const Term* months = scaled(parts.months);
  const Term* days = scaled(parts.days);
  const Term* spilled_days =
      f.RoundToMillionths(f.Scale(kMultiply, f.Fraction(months), kDaysPerMonth));
  const Term* day_fraction = f.Apply(kSubtract, f.Apply(kAdd, f.Fraction(days), spilled_days),
                                     f.WholeAsFloat(spilled_days));
  const Term* seconds = f.RoundToMillionths(f.Scale(kMultiply, day_fraction, kSecondsPerDay));
  const Term* carried_days = f.Scale(kDivide, seconds, kSecondsPerDay);
  seconds =
      f.Apply(kSubtract, seconds, f.Scale(kMultiply, f.WholeAsFloat(carried_days), kSecondsPerDay));
  micros = f.Round(f.Apply(kAdd, micros, f.Scale(kMultiply, seconds, kMicrosPerSecond)));
  const Term* added_days = PartArithmetic(b, kAdd, f.Whole(carried_days), f.Whole(spilled_days));
  return IntervalOfParts(
      b, {f.Whole(months), PartArithmetic(b, kAdd, f.Whole(days), added_days), f.Whole(micros)});
}

const Term* AddIntervals(Builder& b, Op op, const Term* left, const Term* right) {
  const PartTerms x = PartsOf(b, left);
  const PartTerms y = PartsOf(b, right);
  return IntervalOfParts(
      b, {PartArithmetic(b, op, x.months, y.months), PartArithmetic(b, op, x.days, y.days),
          PartArithmetic(b, op, x.micros, y.micros)});
}

const Term* NegateInterval(Builder& b, const Term* interval) {
  return AddIntervals(b, kSubtract, IntervalOfSpan(b, Int8(b, 0, interval->at)), interval);
}

const Term* MoveTimestamp(Builder& b, Op op, const Term* timestamp, const Term* interval) {
  const int at = timestamp->at;
  const PartTerms parts = PartsOf(b, interval);
  const auto move = [&](Op by, const Term* amount) {
    amount = PartArithmetic(b, op, Int8(b, 0, at), amount);
    timestamp = b.Apply(by, timestamp->type, {timestamp, amount}, at);
  };
  if (timestamp->sql() == SqlType::kTimestampTz && !b.time_zone().is_utc()) {
    const auto move_local_time = [&](Op by, const Term* amount) {
      amount = PartArithmetic(b, op, Int8(b, 0, at), amount);
      timestamp = AddInRequestZone(b, by, timestamp, amount, at);
    };
    move_local_time(kAddMonths, parts.months);
    move_local_time(kAddMicros, PartArithmetic(b, kMultiply, parts.days, kMicrosPerDay));
    move(kAddMicros, parts.micros);
    return timestamp;
  }
  if (!IsZeroPart(parts.months)) move(kAddMonths, parts.months);
  // In UTC every day has 24 hours, so days can be added as microseconds.
  move(kAddMicros, PartArithmetic(b, kSubtract, ComparedAs(b, interval),
                                  PartArithmetic(b, kMultiply, parts.months, kMicrosPerMonth)));
  return timestamp;
}

const Term* MoveTime(Builder& b, Op op, const Term* time, const Term* interval) {
  const Term* micros = b.Apply(kCast, SqlType::kInt8, {WithoutFormula(b, time)}, time->at);
  const Term* by = PartArithmetic(b, kModulo, PartsOf(b, interval).micros, kMicrosPerDay);
  return AroundMidnight(b, PartArithmetic(b, op, micros, by));
}

const Term* CastWithTimeOfDay(Builder& b, const Term* term, SqlType to) {
  if (to == SqlType::kInterval) {
    const Term* zero = Int8(b, 0, term->at);
    return IntervalOfParts(
        b, {zero, zero, b.Apply(kCast, SqlType::kInt8, {WithoutFormula(b, term)}, term->at)});
  }
  if (term->sql() == SqlType::kInterval) return AroundMidnight(b, PartsOf(b, term).micros);
  return b.Apply(kTimeOfDay, SqlType::kTime, {Cast(b, term, SqlType::kTimestamp)}, term->at);
}

}  // namespace gpuagg::engine::sql
