#pragma once

#include <cstddef>
#include <memory>

#include "absl/status/statusor.h"
#include "server/device/devices.h"
#include "server/device/opencl/queue.h"

namespace gpuagg::engine {

// Memory that the host and a kernel use in turns, through one in-order queue. Each memory mode is
// a way of taking turns. Sizes say how much of it is in use.
class Arena {
 public:
  virtual ~Arena() = default;

  virtual absl::Status Bind(cl::Kernel& kernel, cl_uint argument) = 0;

  virtual absl::StatusOr<char*> BeginWrite(size_t bytes) = 0;
  // Does not wait.
  virtual absl::Status EndWrite(size_t bytes) = 0;
  // In place of EndWrite(): passes the bytes on to another buffer. Does not wait.
  virtual absl::Status EndWriteInto(const cl::Buffer& buffer, size_t offset, size_t bytes) = 0;

  // Does not wait.
  virtual absl::Status Clear(size_t offset, size_t bytes) = 0;

  // Waits for all that is in the queue.
  virtual absl::StatusOr<const char*> BeginRead(size_t bytes) = 0;
  virtual absl::Status EndRead() = 0;
};

// `access` is the kernel's: CL_MEM_READ_ONLY or CL_MEM_READ_WRITE. The queue must outlive it.
absl::StatusOr<std::unique_ptr<Arena>> MakeArena(MemoryMode mode, Queue& queue, cl_mem_flags access,
                                                 size_t bytes);

}  // namespace gpuagg::engine
