#pragma once

#include <cstddef>

namespace gpuagg::engine {

constexpr size_t RoundUp(size_t value, size_t step) { return (value + step - 1) / step * step; }
constexpr size_t DivideUp(size_t value, size_t divisor) { return (value + divisor - 1) / divisor; }

}  // namespace gpuagg::engine
