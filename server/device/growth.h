#pragma once

#include <cstddef>

#include "absl/status/statusor.h"
#include "server/device/opencl.h"

namespace gpuagg::engine {

// Returns a buffer of `bytes` with the contents and the flags of `old`, whose memory the driver has
// really allocated. If `old` is in the host's memory, the new one covers more of that same memory.
// Kernels may read `old` meanwhile, and a failure does no harm to it or to any queue.
absl::StatusOr<cl::Buffer> Enlarged(const cl::Device& device, const cl::Buffer& old, size_t bytes);

}  // namespace gpuagg::engine
