#include "server/sql/bind/interval_functions.h"

#include "absl/strings/ascii.h"
#include "server/scalar/date_parts.h"
#include "server/sql/bind/coercion.h"
#include "server/sql/bind/interval.h"
#include "server/sql/bind/logic.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

using Result = absl::StatusOr<const Term*>;
using enum DatePart;
using enum Op;

constexpr int64_t kMicrosPerSecond = 1'000'000;
constexpr int64_t kMicrosPerMinute = 60 * kMicrosPerSecond;
constexpr int kMonthsPerYear = 12;
// In an epoch a year has 365.25 days, and in a span 360.
constexpr int64_t kMicrosPerEpochYear = 36525 * (kMicrosPerDay / 100);

// A field is a count of units in one part.
struct FieldInfo {
  DatePart field;
  const Term* PartTerms::*part;
  int64_t unit;
  int64_t cycle = 0;  // the part is first taken modulo this, unless it is 0
};

constexpr FieldInfo kFields[] = {
    {kMicroseconds, &PartTerms::micros, 1, kMicrosPerMinute},
    {kMilliseconds, &PartTerms::micros, 1000, kMicrosPerMinute},
    {kSecond, &PartTerms::micros, kMicrosPerSecond, kMicrosPerMinute},
    {kMinute, &PartTerms::micros, kMicrosPerMinute, 60 * kMicrosPerMinute},
    {kHour, &PartTerms::micros, 60 * kMicrosPerMinute},
    {kDay, &PartTerms::days, 1},
    {kMonth, &PartTerms::months, 1, kMonthsPerYear},
    {kQuarter, &PartTerms::months, 3, kMonthsPerYear},
    {kYear, &PartTerms::months, 12},
    {kDecade, &PartTerms::months, 120},
    {kCentury, &PartTerms::months, 1'200},
    {kMillennium, &PartTerms::months, 12'000},
    {kEpoch, &PartTerms::micros, 1},
};

// Returns null if the field's name is NULL.
absl::StatusOr<const FieldInfo*> ReadField(Builder& b, const Call& call) {
  ASSIGN_OR_RETURN(const std::optional<Value> value, b.ValueNow(call.args[0], "a date field"));
  if (!value) return &kFields[0];  // any field will do to describe the plan
  if (IsNull(*value)) return nullptr;
  const std::string name = absl::AsciiStrToLower(std::get<std::string>(*value));
  const std::optional<DatePart> field = DatePartNamed(name);
  const SqlType type = call.args[1]->sql();
  if (!field || (call.name == "date_trunc" && *field > kMillennium)) {
    return Invalid(sql_state::kInvalidParameterValue, call.args[0]->at, "unit \"", name,
                   "\" not recognized for type ", NameOf(type));
  }
  const FieldInfo* info = std::ranges::find(kFields, *field, &FieldInfo::field);
  if (info == std::end(kFields) || (type == SqlType::kTime && info->part != &PartTerms::micros)) {
    return Invalid(sql_state::kFeatureNotSupported, call.args[0]->at, "unit \"", name,
                   "\" not supported for type ", NameOf(type));
  }
  return info;
}

// Is 0, or NULL where the interval is.
const Term* ZeroOrNull(Builder& b, PartTerms parts) {
  return PartArithmetic(b, kMultiply, parts.micros, int64_t{0});
}

const Term* Truncated(Builder& b, PartTerms parts, const FieldInfo& info) {
  const Term*& part = parts.*info.part;
  part = PartArithmetic(b, kSubtract, part, PartArithmetic(b, kModulo, part, info.unit));
  if (info.part != &PartTerms::micros) parts.micros = ZeroOrNull(b, parts);
  if (info.part == &PartTerms::months) parts.days = Int8(b, 0, part->at);
  return IntervalOfParts(b, parts);
}

// Gives an int8. Seconds and milliseconds come as microseconds.
const Term* FieldOf(Builder& b, PartTerms parts, const FieldInfo& info) {
  const Term* count = parts.*info.part;
  if (info.part != &PartTerms::micros) count = PartArithmetic(b, kAdd, count, ZeroOrNull(b, parts));
  if (info.cycle != 0) count = PartArithmetic(b, kModulo, count, info.cycle);
  if (info.field > kSecond && info.unit > 1) count = PartArithmetic(b, kDivide, count, info.unit);
  return info.field == kQuarter ? PartArithmetic(b, kAdd, count, 1) : count;
}

const Term* Extracted(Builder& b, const Term* interval, const FieldInfo& info, int at) {
  const auto with_scale = [&](const Term* digits, int precision, int scale) {
    const DataType type = DataType::Numeric(precision, scale);
    if (scale == 0) return Cast(b, digits, type);
    return b.Apply(kMultiply, type, {digits, b.Constant(DataType::Numeric(1, scale), 1, at)}, at);
  };
  const PartTerms parts = PartsOf(b, interval);
  if (info.field != kEpoch) {
    const int scale = info.field == kSecond ? 6 : info.field == kMilliseconds ? 3 : 0;
    return with_scale(FieldOf(b, parts, info), info.field <= kSecond ? 8 : 10, scale);
  }
  const Term* extra =
      PartArithmetic(b, kMultiply, PartArithmetic(b, kDivide, parts.months, kMonthsPerYear),
                     kMicrosPerEpochYear - int64_t{kMonthsPerYear} * kDaysPerMonth * kMicrosPerDay);
  return with_scale(PartArithmetic(b, kAdd, ComparedAs(b, interval), extra), 19, 6);
}

// Computes date_part() in the same float8 steps as PostgreSQL, so that it rounds alike.
const Term* ExtractedAsFloat(Builder& b, const Term* interval, const FieldInfo& info, int at) {
  const auto scaled = [&](const Term* count, Op op, int64_t by) {
    const Term* factor = b.Constant(SqlType::kFloat8, static_cast<double>(by), at);
    return b.Apply(op, SqlType::kFloat8, {Cast(b, count, SqlType::kFloat8), factor}, at);
  };
  const auto plus = [&](const Term* sum, const Term* count, int64_t unit) {
    if (IsZeroPart(count)) return sum;
    return b.Apply(kAdd, SqlType::kFloat8, {sum, scaled(count, kMultiply, unit)}, at);
  };
  const PartTerms parts = PartsOf(b, interval);
  if (info.field == kEpoch) {
    constexpr int64_t kSecondsPerDay = kMicrosPerDay / kMicrosPerSecond;
    const Term* sum = scaled(parts.micros, kDivide, kMicrosPerSecond);
    sum = plus(sum, PartArithmetic(b, kDivide, parts.months, kMonthsPerYear),
               kMicrosPerEpochYear / kMicrosPerSecond);
    sum = plus(sum, PartArithmetic(b, kModulo, parts.months, kMonthsPerYear),
               kDaysPerMonth * kSecondsPerDay);
    return plus(sum, parts.days, kSecondsPerDay);
  }
  const Term* count = FieldOf(b, parts, info);
  if (info.field != kSecond && info.field != kMilliseconds) return Cast(b, count, SqlType::kFloat8);
  return plus(scaled(PartArithmetic(b, kModulo, count, kMicrosPerSecond), kDivide, info.unit),
              PartArithmetic(b, kDivide, count, kMicrosPerSecond), kMicrosPerSecond / info.unit);
}

// Adds the aggregates that one call on intervals is made of. They keep the call's filter.
class PartAggregates {
 public:
  PartAggregates(Builder& b, Aggregation& aggregation, const AggregateCall& call)
      : b_(b), aggregation_(aggregation), call_(call), interval_(call.args.back()) {}

  // The call itself, on another term.
  Result Same(const Term* value) {
    AggregateCall call = call_;
    call.args.back() = value;
    ASSIGN_OR_RETURN(AggregateRecipe recipe, RecipeFor(b_, std::move(call)));
    return Add(std::move(recipe));
  }

  Result Sum() {
    ASSIGN_OR_RETURN(PartTerms sums, Sums());
    for (const Term** sum : {&sums.months, &sums.days, &sums.micros}) {
      *sum = b_.Apply(kCast, SqlType::kInt8, {*sum}, call_.at, kOfInterval);
    }
    return IntervalOfParts(b_, sums);
  }

  Result Average() {
    ASSIGN_OR_RETURN(const PartTerms sums, Sums());
    ASSIGN_OR_RETURN(const Term* count, Count());
    return ScaleInterval(b_, sums, kDivide, count);
  }

  // As in PostgreSQL, this is before + (after - before) * the fraction of the position.
  Result Percentile() {
    AggregateCall call = call_;
    RETURN_IF_ERROR(call.CoerceTo(b_, {SqlType::kFloat8, SqlType::kInterval}));
    call.name = "percentile_disc";
    const bool is_of_span = IsIntervalOfSpan(b_, interval_);
    if (is_of_span) call.args[1] = ComparedAs(b_, interval_);
    ASSIGN_OR_RETURN(AggregateRecipe recipe, RecipeFor(b_, std::move(call)));
    recipe.kind = AggregateKind::kPercentileCont;
    const auto neighbor = [&](Aggregate::Neighbor which) {
      recipe.neighbor = which;
      return is_of_span ? IntervalOfSpan(b_, Add(recipe)) : Add(recipe);
    };
    const Term* before = neighbor(Aggregate::Neighbor::kBefore);
    const Term* after = neighbor(Aggregate::Neighbor::kAfter);

    ASSIGN_OR_RETURN(const Term* count, Count());
    const auto real = [&](Op op, Terms args) {
      return b_.Apply(op, SqlType::kFloat8, std::move(args), call_.at);
    };
    const Term* last = Cast(b_, PartArithmetic(b_, kSubtract, count, 1), SqlType::kFloat8);
    const Term* position = real(kMultiply, {recipe.fraction, last});
    const Term* fraction = real(kSubtract, {position, real(kFloor, {position})});
    const PartTerms gap = PartsOf(b_, AddIntervals(b_, kSubtract, after, before));
    return AddIntervals(b_, kAdd, before, ScaleInterval(b_, gap, kMultiply, fraction));
  }

 private:
  const Term* Add(AggregateRecipe recipe) {
    return aggregation_.Add(std::move(recipe), call_.at, /*origin=*/call_.at);
  }

  Result Plain(const char* name, const Term* value, const Term* filter) {
    ASSIGN_OR_RETURN(AggregateRecipe recipe, RecipeFor(b_, {{name, {value}, call_.at}, filter}));
    return Add(std::move(recipe));
  }

  Result Count() { return Plain("count", PartsOf(b_, interval_).micros, call_.filter); }

  absl::StatusOr<PartTerms> Sums() {
    PartTerms parts = PartsOf(b_, interval_);
    // The months and days of a computed interval need not be NULL where it is.
    const Term* filter =
        interval_->op != kJoinWords || IsIntervalOfSpan(b_, interval_)
            ? call_.filter
            : AllInOrder(b_, {call_.filter, IsNotNull(b_, parts.micros, call_.at)}, call_.at);
    for (const Term** part : {&parts.months, &parts.days}) {
      if (IsZeroPart(*part)) continue;
      ASSIGN_OR_RETURN(*part, Plain("sum", *part, filter));
    }
    ASSIGN_OR_RETURN(parts.micros, Plain("sum", parts.micros, call_.filter));
    return parts;
  }

  Builder& b_;
  Aggregation& aggregation_;
  const AggregateCall& call_;
  const Term* const interval_;
};

}  // namespace

absl::StatusOr<const Term*> BindIntervalField(Builder& b, Call& call) {
  const bool truncates = call.name == "date_trunc";
  RETURN_IF_ERROR(
      call.CoerceTo(b, {SqlType::kText, truncates ? SqlType::kInterval : call.args[1]->sql()}));
  ASSIGN_OR_RETURN(const FieldInfo* info, ReadField(b, call));
  const Term* interval = info == nullptr ? b.Null(SqlType::kInterval, call.at)
                                         : Cast(b, call.args[1], SqlType::kInterval);
  if (info == nullptr) info = &kFields[0];
  const Term* result = truncates                ? Truncated(b, PartsOf(b, interval), *info)
                       : call.name == "extract" ? Extracted(b, interval, *info, call.at)
                                                : ExtractedAsFloat(b, interval, *info, call.at);
  return b.WithCost(result, call.args[1]->cost + kCallCost);
}

absl::StatusOr<const Term*> BindAge(Builder& b, Call& call) {
  if (call.args.size() == 1) return Unsupported(call.at, "age with one argument");
  const bool has_zone = std::ranges::count(call.args, SqlType::kTimestampTz, &Term::sql) > 0 ||
                        std::ranges::count(call.args, SqlType::kTimestamp, &Term::sql) == 0;
  const SqlType type = has_zone ? SqlType::kTimestampTz : SqlType::kTimestamp;
  RETURN_IF_ERROR(call.CoerceTo(b, {type, type}));
  for (const Term*& arg : call.args) arg = Cast(b, arg, SqlType::kTimestamp);
  const Term* months = b.Apply(kAge, SqlType::kInt8, call.args, call.at, /*index=*/1);
  PartTerms parts =
      PartsOf(b, IntervalOfSpan(b, b.Apply(kAge, SqlType::kInt8, call.args, call.at)));
  parts.months = months;
  return IntervalOfParts(b, parts);
}

absl::StatusOr<const Term*> BindIntervalAggregate(Builder& b, Aggregation& aggregation,
                                                  AggregateCall call) {
  if (call.args.empty()) return nullptr;
  const Term*& value = call.args.back();
  const bool is_sum =
      (call.name == "sum" || call.name == "avg") && call.args.size() == 1 && !call.is_within_group;
  const bool interpolates =
      call.name == "percentile_cont" && call.args.size() == 2 && call.is_within_group;
  if (value->sql() == SqlType::kTime && (is_sum || interpolates)) {
    value = Cast(b, value, SqlType::kInterval);
  }
  if (value->sql() != SqlType::kInterval) return nullptr;

  PartAggregates aggregates(b, aggregation, call);
  if (is_sum && call.is_distinct) return Unsupported(call.at, call.name, "(DISTINCT interval)");
  if (is_sum) return call.name == "sum" ? aggregates.Sum() : aggregates.Average();
  if (interpolates) return aggregates.Percentile();
  if (call.name == "count") return aggregates.Same(ComparedAs(b, value));
  const bool picks_one = call.name == "min" || call.name == "max" || call.name == "percentile_disc";
  if (!picks_one || !IsIntervalOfSpan(b, value)) return nullptr;
  ASSIGN_OR_RETURN(const Term* span, aggregates.Same(ComparedAs(b, value)));
  return IntervalOfSpan(b, span);
}

const Term* IntervalOfGroup(Builder& b, Aggregation& aggregation, const Term* interval,
                            const Term* span, int origin) {
  if (IsIntervalOfSpan(b, interval)) return IntervalOfSpan(b, span);
  // Of equal intervals, the one with the fewest months and then days stands for them all.
  const Term* low =
      aggregation.Add(RecipeForOnlyValue(b, WordOf(b, interval, 0)), interval->at, origin);
  return b.Apply(kJoinWords, SqlType::kInterval, {low, span}, interval->at);
}

}  // namespace gpuagg::engine::sql
