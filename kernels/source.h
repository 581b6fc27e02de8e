#pragma once

namespace gpuagg::kernels {

// The text of aggregate.cl and all that it includes.
const char* Source();

}  // namespace gpuagg::kernels
