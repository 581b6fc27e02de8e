#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "kernels/abi/layout.h"
#include "kernels/functions/row_functions.h"
#include "server/compiler/zone_filter.h"

namespace gpuagg::engine {

// Gives what a kernel would for a value of the column, with a call's `cells`. Any kernels::RowError
// bits are added to `error`.
//
// Near a transition, a time zone puts times out of order. So a step in one gives a bound instead:
// if `side` is -1, on the results from `value` up, and if it is 1, on those up to `value`.
inline int64_t Apply(const MonotoneStep& step, std::span<const kernels::Cell> cells, int64_t value,
                     int side, uint32_t& error) {
  uint32_t function = step.function.function;
  int32_t argument = step.function.argument;
  int64_t operand = step.constant == kNoConstant ? step.literal : cells[step.constant].value;
  if (function == kernels::kTimestampTruncateAtOffset) {
    function = kernels::kTimestampAddMicros;
    argument = 0;
    operand = side < 0 ? -kernels::kMicrosPerHour : 0;
  } else if (!step.time_zone.is_utc()) {
    // No transition moves the clocks this far, and no two are this close.
    constexpr int64_t kReach = 2 * kernels::kMicrosPerDay;
    const int64_t beyond =
        std::clamp(value, kernels::kFirstTimestamp, kernels::kLastTimestamp - kReach) -
        side * kReach;
    const auto [least, greatest] = std::minmax({step.time_zone.ShiftAt(step.direction, value),
                                                step.time_zone.ShiftAt(step.direction, beyond)});
    operand = side < 0 ? least : greatest;
  }
  return kernels::apply_function(function, argument, value, operand, &error);
}

}  // namespace gpuagg::engine
