#pragma once

#include <cstdint>
#include <span>

#include "kernels/abi/bytecode.h"

// A cost estimates kernel time, so that launches can be sized before they run. Its unit is one
// plain instruction on one row: about 0.3 ns on a CPU core, and 15 ns on a GPU's work-item.

namespace gpuagg::engine {

// The most that one work-item should do in a launch, which is about 5 ms on either kind of device.
inline constexpr uint64_t kCpuItemCost = uint64_t{1} << 24;
inline constexpr uint64_t kGpuItemCost = uint64_t{1} << 18;

// The cost of a row that passes every filter, not counting the RowFunction::cost of each kCall.
uint64_t RowCostOf(std::span<const kernels::Instruction> code);

}  // namespace gpuagg::engine
