#include "server/sql/bind/interval.h"

#include <cmath>
#include <cstring>

#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

// Stands in for an interval whose parameters have no values yet.
constexpr Interval kPlaceholder{.micros = 1};

const Term* IntervalTerm(Builder& b, Interval interval, int at) {
  const std::string bytes(reinterpret_cast<const char*>(&interval), sizeof interval);
  return b.Constant(SqlType::kInterval, bytes, at);
}

absl::StatusOr<const Term*> CheckedTerm(Builder& b, Int128 months, Int128 days, Int128 micros,
                                        int at) {
  const std::optional<Interval> interval = MakeInterval(months, days, micros);
  if (!interval) return OutOfRange(sql_state::kDatetimeFieldOverflow, at, "interval out of range");
  return IntervalTerm(b, *interval, at);
}

double RoundToMillionths(double value) { return std::rint(value * 1e6) / 1e6; }

}  // namespace

Interval IntervalOf(const Term* term) {
  Interval interval;
  std::memcpy(&interval, std::get<std::string>(term->value).data(), sizeof interval);
  return interval;
}

absl::StatusOr<const Term*> IntervalFromText(Builder& b, const Term* text, IntervalFields fields) {
  ASSIGN_OR_RETURN(const std::optional<Value> value, b.ValueNow(text, "an interval"));
  if (!value) return IntervalTerm(b, kPlaceholder, text->at);
  const auto* spelling = std::get_if<std::string>(&*value);
  if (spelling == nullptr) return b.Null(SqlType::kInterval, text->at);
  const absl::StatusOr<Interval> interval = ParseInterval(*spelling, fields);
  if (!interval.ok()) return At(text->at, interval.status());
  return IntervalTerm(b, *interval, text->at);
}

absl::StatusOr<const Term*> ScaleInterval(Builder& b, const Term* interval, Op op,
                                          const Term* factor, int at) {
  ASSIGN_OR_RETURN(const std::optional<Value> value, b.ValueNow(factor, "an interval's factor"));
  at = std::min({at, interval->at, factor->at});
  if (!value || interval->is_null()) return interval;
  const auto* by = std::get_if<double>(&*value);
  if (by == nullptr) return b.Null(SqlType::kInterval, at);
  if (op == Op::kDivide && *by == 0)
    return OutOfRange(sql_state::kDivisionByZero, at, "division by zero");
  const auto scaled = [&](int64_t count) {
    return op == Op::kDivide ? static_cast<double>(count) / *by : static_cast<double>(count) * *by;
  };

  // A fraction of a month spills into days, and one of a day into the time.
  const Interval given = IntervalOf(interval);
  double months = 0;
  double days = 0;
  double spilled_days = 0;
  const double month_fraction = std::modf(scaled(given.months), &months);
  const double day_fraction =
      std::modf(scaled(given.days), &days) +
      std::modf(RoundToMillionths(month_fraction * kDaysPerMonth), &spilled_days);
  const double micros = std::rint(scaled(given.micros) + std::rint(day_fraction * kMicrosPerDay));
  if (!(std::abs(months) + std::abs(days) + std::abs(micros) < 1e30)) {
    return OutOfRange(sql_state::kDatetimeFieldOverflow, at, "interval out of range");
  }
  return CheckedTerm(b, static_cast<Int128>(months), static_cast<Int128>(days + spilled_days),
                     static_cast<Int128>(micros), at);
}

absl::StatusOr<const Term*> AddIntervals(Builder& b, const Term* left, const Term* right, int sign,
                                         int at) {
  if (left->is_null() || right->is_null()) return b.Null(SqlType::kInterval, at);
  const Interval x = IntervalOf(left);
  const Interval y = IntervalOf(right);
  return CheckedTerm(b, x.months + Int128{sign} * y.months, x.days + Int128{sign} * y.days,
                     x.micros + Int128{sign} * y.micros, left->at);
}

}  // namespace gpuagg::engine::sql
