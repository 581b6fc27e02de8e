#pragma once

#include <cstddef>

#include "absl/status/statusor.h"
#include "server/device/opencl/opencl.h"

// Drivers put off allocating until a buffer's first use. These use the buffer that they make, on a
// queue of its own, so that a shortage shows at once and harms no other queue.

namespace gpuagg::engine {

// Returns a buffer of `bytes` with the contents and the flags of `old`. Kernels may read `old`
// meanwhile. REQUIRES: `old` was not made with CL_MEM_USE_HOST_PTR.
absl::StatusOr<cl::Buffer> Enlarged(const cl::Device& device, const cl::Buffer& old, size_t bytes);

// Returns a buffer through which kernels read the host's memory. REQUIRES: no other buffer covers
// any of that memory, since OpenCL leaves commands on overlapping buffers undefined.
absl::StatusOr<cl::Buffer> BufferOver(const cl::Context& context, const cl::Device& device,
                                      char* host, size_t bytes);

}  // namespace gpuagg::engine
