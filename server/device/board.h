#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/core/pool_info.h"
#include "server/device/opencl.h"

namespace gpuagg::engine {

// What the parts of one physical device share: a context, and the pool in it. Thread-safe.
class Board {
 public:
  struct Handles {
    cl::Context context;
    cl::Buffer pool;
  };

  // With `pool_is_on_host`, it reserves the addresses; pages are taken as they are written.
  static absl::StatusOr<std::shared_ptr<Board>> Make(std::vector<cl::Device> parts, PoolInfo pool,
                                                     bool pool_is_on_host);
  Board(const Board&) = delete;
  Board& operator=(const Board&) = delete;
  ~Board();

  const PoolInfo& pool() const { return pool_; }

  // A whole device gets new ones each time, since a fault can spoil a context for good. Parts keep
  // theirs, which the others are using.
  absl::StatusOr<Handles> Open();
  bool keeps_handles() const { return parts_.size() > 1; }

  // OpenCL leaves it undefined to write a buffer while another queue uses any part of it. So a
  // launch holds this as a reader, and a write to the pool as the writer.
  absl::Mutex& pool_turn() { return pool_turn_; }

 private:
  Board(std::vector<cl::Device> parts, PoolInfo pool);

  const std::vector<cl::Device> parts_;
  const PoolInfo pool_;
  absl::Mutex pool_turn_;
  absl::Mutex mutex_;
  Handles handles_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gpuagg::engine
