#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/data/source.h"
#include "server/device/opencl/kernel_set.h"

namespace gpuagg::engine {

// Returns a buffer of `bytes` with the contents and the flags of `old`. Kernels may read `old`
// meanwhile. REQUIRES: `old` was not made with CL_MEM_USE_HOST_PTR.
absl::StatusOr<cl::Buffer> Enlarged(const cl::Device& device, const cl::Buffer& old, size_t bytes);

// The context and the pool of one physical device, which all its parts use. Thread-safe.
class SharedContext {
 public:
  // With `pool_is_on_host`, it reserves the pool's addresses. Pages are taken when first written.
  static absl::StatusOr<std::shared_ptr<SharedContext>> Make(std::vector<cl::Device> parts,
                                                             PoolInfo pool, bool pool_is_on_host);
  SharedContext(const SharedContext&) = delete;
  SharedContext& operator=(const SharedContext&) = delete;
  ~SharedContext();

  const PoolInfo& pool() const { return pool_; }

  // A whole device gets a new context and pool each time, since a fault can spoil a context for
  // good. Parts keep theirs, which the others are using.
  absl::StatusOr<cl::Context> Open();
  bool keeps_context() const { return parts_.size() > 1; }

  // Keeps the kernels bound to the pool, until they are detached.
  void Attach(KernelSet& kernels);
  void Detach(KernelSet& kernels);

  // Replaces the pool's buffer by a larger one. Launches wait while the kernels are bound to it
  // and, if it is in the host's memory, while it is made. After a failure the pool is as it was.
  absl::Status GrowPool(size_t bytes);

  // OpenCL leaves it undefined to write a buffer while another queue uses any part of it. So a
  // launch holds this as a reader, and a write to the pool as the writer.
  absl::Mutex& pool_use_mutex() { return pool_use_mutex_; }
  // A write takes this first, and GrowPool() holds it while it copies, so that no write is lost.
  absl::Mutex& pool_write_mutex() { return pool_write_mutex_; }

 private:
  SharedContext(std::vector<cl::Device> parts, PoolInfo pool);

  absl::Status GrowPoolOnHost(size_t bytes);
  void Bind(const cl::Buffer& buffer) ABSL_EXCLUSIVE_LOCKS_REQUIRED(pool_use_mutex_, mutex_);

  const std::vector<cl::Device> parts_;
  const PoolInfo pool_;
  absl::Mutex pool_write_mutex_;
  absl::Mutex pool_use_mutex_;
  absl::Mutex mutex_;
  cl::Context context_ ABSL_GUARDED_BY(mutex_);
  cl::Buffer buffer_ ABSL_GUARDED_BY(mutex_);
  size_t pool_bytes_ ABSL_GUARDED_BY(mutex_);  // the pool's current size
  std::vector<KernelSet*> attached_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gpuagg::engine
