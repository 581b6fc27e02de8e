#pragma once

#include "absl/status/status.h"
#include "server/device/opencl.h"

namespace gpuagg::engine {

// Call it before each build. PoCL compiles in its cache folder, and ends the process if a write
// there fails or if it reads a truncated file. So on PoCL this deletes truncated files, and fails
// with RESOURCE_EXHAUSTED if the disk is nearly full. An optional kernel asks for more room, which
// leaves some for the generic one.
absl::Status PrepareKernelCache(const cl::Device& device, bool is_optional);

}  // namespace gpuagg::engine
