#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "server/core/device.h"
#include "server/core/range_allocator.h"
#include "server/core/source.h"
#include "server/table/chunk.h"

namespace gpuagg::engine::table {

// A device's room for chunks. It must outlive them. Thread-safe.
class Pool {
 public:
  explicit Pool(Device& device);

  // Copies to the device each chunk that is not there and has room. Returns whether any moved.
  bool Place(std::span<Chunk> chunks);

  // Waits until room is freed after a chunk has found none. Returns false once stopped.
  bool AwaitRoom();
  void Stop();

  size_t held() const;

 private:
  friend class PoolCopy;

  std::shared_ptr<const PoolCopy> Copy(const Chunk& chunk);
  void Give(size_t offset, size_t bytes);

  Device& device_;
  mutable absl::Mutex mutex_;
  RangeAllocator ranges_ ABSL_GUARDED_BY(mutex_);
  bool is_room_wanted_ ABSL_GUARDED_BY(mutex_) = false;
  bool has_news_ ABSL_GUARDED_BY(mutex_) = false;
  bool is_stopped_ ABSL_GUARDED_BY(mutex_) = false;
};

// Holds a chunk's range of the pool.
class PoolCopy {
 public:
  PoolCopy(Pool& pool, size_t offset, size_t bytes) : pool_(pool), offset_(offset), bytes_(bytes) {}
  PoolCopy(const PoolCopy&) = delete;
  PoolCopy& operator=(const PoolCopy&) = delete;
  ~PoolCopy() { pool_.Give(offset_, bytes_); }

  // Sets where the chunk's columns are.
  void Locate(std::span<ChunkColumn> columns) const;

 private:
  Pool& pool_;
  const size_t offset_;
  const size_t bytes_;
};

}  // namespace gpuagg::engine::table
