#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/data/pool_info.h"
#include "server/device/opencl/kernel_set.h"
#include "server/device/opencl/opencl.h"

namespace gpuagg::engine {

// What the parts of one physical device share: a context, and the pool in it. Thread-safe.
class Board {
 public:
  // With `pool_is_on_host`, it reserves the addresses; pages are taken as they are written.
  static absl::StatusOr<std::shared_ptr<Board>> Make(std::vector<cl::Device> parts, PoolInfo pool,
                                                     bool pool_is_on_host);
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;
  ~Board();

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
  absl::Mutex& pool_turn() { return pool_turn_; }
  // A write holds this too, and takes it first. Otherwise a pool that is being copied could miss
  // it.
  absl::Mutex& pool_contents() { return pool_contents_; }

 private:
  Board(std::vector<cl::Device> parts, PoolInfo pool);

  absl::Status CoverMoreOfHost(size_t bytes);
  void Bind(const cl::Buffer& buffer) ABSL_EXCLUSIVE_LOCKS_REQUIRED(pool_turn_, mutex_);

  const std::vector<cl::Device> parts_;
  const PoolInfo pool_;
  absl::Mutex pool_contents_;
  absl::Mutex pool_turn_;
  absl::Mutex mutex_;
  cl::Context context_ ABSL_GUARDED_BY(mutex_);
  cl::Buffer buffer_ ABSL_GUARDED_BY(mutex_);
  size_t pool_bytes_ ABSL_GUARDED_BY(mutex_);  // what it has grown to
  std::vector<KernelSet*> attached_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gpuagg::engine
