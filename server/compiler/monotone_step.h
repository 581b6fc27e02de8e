#pragma once

#include <cstdint>
#include <span>

#include "kernels/abi/layout.h"
#include "kernels/functions/row_functions.h"
#include "server/compiler/zone_filter.h"

namespace gpuagg::engine {

// Gives what a kernel would for a value of the column, with a call's `cells`. Any kernels::RowError
// bits are added to `error`.
inline int64_t Apply(const MonotoneStep& step, std::span<const kernels::Cell> cells, int64_t value,
                     uint32_t& error) {
  const int64_t operand = step.constant == kNoConstant ? 0 : cells[step.constant].value;
  return kernels::apply_function(step.function.function, step.function.argument, value, operand,
                                 &error);
}

}  // namespace gpuagg::engine
