#include "server/compiler/time_buckets.h"

#include "kernels/functions/calendar.h"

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

}  // namespace

bool IsOrdinaryTime(const Node& node) {
  const DataType type = node.expr->type;
  return IsTimestamp(type) ? kSafeTimes.Contains(node.range)
                           : type.id == TypeId::kDate && kSafeDates.Contains(node.range);
}

bool AnalyzeTimeBucket(Node& node) {
  const Expr& expr = *node.expr;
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
  if (key.step == 1) return std::nullopt;
  // Where each step starts a bucket, the division does the truncating too.
  const bool has_even_buckets =
      key.expr->op == Op::kDateTrunc && static_cast<DatePart>(key.expr->index) <= DatePart::kWeek;
  return StepCount{has_even_buckets ? key.args.data() : &key, least, key.step};
}

}  // namespace gpuagg::engine
