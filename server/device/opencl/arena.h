#pragma once

#include <cstddef>
#include <memory>

#include "server/device/devices.h"
#include "server/device/opencl/queue.h"

namespace gpuagg::engine {

// Memory that the host and a kernel use in turns, through one in-order queue. There is one kind for
// each MemoryMode. `bytes` is always the size of the part that is in use, from the arena's start.
class Arena {
 public:
  virtual ~Arena() = default;

  virtual absl::Status Bind(cl::Kernel& kernel, cl_uint argument) = 0;

  virtual absl::StatusOr<char*> BeginWrite(size_t bytes) = 0;
  // Whether the bytes must be copied to the device, so that SendEarly() does something.
  virtual bool is_staged() const { return false; }
  // Starts to copy the bytes before `end`, while later ones are still being written. Does not wait.
  virtual absl::Status SendEarly(size_t /*end*/) { return absl::OkStatus(); }
  // Hands the written bytes to the kernel. Does not wait.
  virtual absl::Status EndWrite(size_t bytes) = 0;
  // Like EndWrite(), but passes the bytes on to the pool.
  virtual absl::Status EndWriteInto(const cl::Buffer& pool, size_t offset, size_t bytes) = 0;
  // Sets bytes to zero before the next kernel. Does not wait.
  virtual absl::Status Clear(size_t offset, size_t bytes) = 0;

  // Waits for all that is in the queue.
  virtual absl::StatusOr<const char*> BeginRead(size_t bytes) = 0;
  virtual absl::Status EndRead() { return absl::OkStatus(); }
};

// `access` is CL_MEM_READ_ONLY or CL_MEM_READ_WRITE. REQUIRES: the queue outlives it.
absl::StatusOr<std::unique_ptr<Arena>> MakeArena(MemoryMode mode, Queue& queue, cl_mem_flags access,
                                                 size_t bytes);

}  // namespace gpuagg::engine
