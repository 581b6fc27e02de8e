#pragma once

namespace gpuagg::kernels {

inline constexpr char kKernelName[] = "aggregate";

// The text of aggregate.cl and all that it includes.
const char* Source();

}  // namespace gpuagg::kernels
