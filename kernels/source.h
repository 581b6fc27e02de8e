#pragma once

namespace gpuagg::kernels {

inline constexpr char kKernelName[] = "aggregate";

// The text of aggregate.cl, or of stages.cl, and all that it includes.
const char* Source();
const char* StagesSource();

}  // namespace gpuagg::kernels
