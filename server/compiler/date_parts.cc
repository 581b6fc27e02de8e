#include "server/compiler/date_parts.h"

#include <limits>
#include <optional>

#include "kernels/functions/calendar.h"
#include "server/compiler/emitter.h"
#include "server/compiler/time_buckets.h"

namespace gpuagg::engine {
namespace {

using kernels::kMicrosPerDay;

// A part that counts `length` units from `least` on, and starts again, as it did on `first_day`.
struct Cycle {
  int64_t unit_micros = kMicrosPerDay;
  int64_t length = 0;
  int64_t least = 0;
  int64_t first_day = 0;
};

std::optional<Cycle> CycleOf(DatePart part) {
  constexpr int64_t kSunday = 3;  // 1970-01-04
  switch (part) {
    case DatePart::kMinute:
      return Cycle{kernels::kMicrosPerMinute, 60};
    case DatePart::kHour:
      return Cycle{kernels::kMicrosPerHour, 24};
    case DatePart::kDayOfWeek:
      return Cycle{kMicrosPerDay, 7, 0, kSunday};
    case DatePart::kIsoDayOfWeek:
      return Cycle{kMicrosPerDay, 7, 1, kSunday + 1};
    default:
      return std::nullopt;
  }
}

}  // namespace

ValueRange RangeOfDatePart(const Node& node) {
  const auto part = static_cast<DatePart>(node.expr->index);
  if (const std::optional<Cycle> cycle = CycleOf(part)) {
    return {cycle->least, cycle->least + cycle->length - 1};
  }
  if (part <= DatePart::kSecond) return {0, kernels::kMicrosPerMinute - 1};
  if (part == DatePart::kDay) return {1, 31};
  if (part == DatePart::kWeek) return {1, 53};
  if (part == DatePart::kMonth) return {1, 12};
  if (part == DatePart::kQuarter) return {1, 4};
  if (part == DatePart::kDayOfYear) return {1, 366};

  // The other parts grow with the time. None of a finite one comes near an int64's ends.
  const Node& time = node.args[0];
  if (!IsOrdinaryTime(time)) return {ValueRange().least + 2, ValueRange().greatest - 1};
  const auto extract = [&](Int128 value) {
    uint32_t no_error = 0;
    return kernels::calendar_extract(static_cast<int64_t>(value),
                                     time.expr->type.id == TypeId::kDate, node.expr->index,
                                     &no_error);
  };
  return {extract(time.range.least), extract(time.range.greatest)};
}

bool EmitCyclicDatePart(const Node& node, Emitter& emitter) {
  if (node.expr->op != Op::kExtract || !IsOrdinaryTime(node.args[0])) return false;
  const std::optional<Cycle> cycle = CycleOf(static_cast<DatePart>(node.expr->index));
  const Node& time = node.args[0];
  const bool is_date = time.expr->type.id == TypeId::kDate;
  if (!cycle || (is_date && cycle->unit_micros != kMicrosPerDay)) return false;

  // Counts the units since a cycle that began before every ordinary time.
  const int64_t origin = cycle->first_day - 7 * kOrdinaryDays;
  if (is_date) {
    emitter.Evaluate(time);
    emitter.EmitWithLiteral({.opcode = kernels::kMinus}, origin);
  } else {
    EmitStepCount({&time, origin * kMicrosPerDay, cycle->unit_micros}, emitter);
  }
  // A wrapping product with the reciprocal leaves the fraction of a cycle, and that times the
  // length is the remainder. This is exact while the count and the length have 64 bits between
  // them.
  const uint64_t reciprocal = std::numeric_limits<uint64_t>::max() / cycle->length + 1;
  emitter.Emit({.opcode = kernels::kScale, .immediate = static_cast<int64_t>(reciprocal)});
  emitter.Emit({.opcode = kernels::kScaleDown, .immediate = cycle->length});
  if (cycle->least != 0) emitter.EmitWithLiteral({.opcode = kernels::kPlus}, cycle->least);
  return true;
}

}  // namespace gpuagg::engine
