#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "server/base/range_allocator.h"
#include "server/data/source.h"
#include "server/storage/chunk.h"

namespace gpuagg::engine::table {

// Copies into a pool and waits. Several threads may call it at once.
using PoolWriter = std::function<absl::Status(int pool, size_t offset, absl::string_view bytes)>;

// Enlarges a pool to `bytes`, and waits. Returns false if it is still as it was.
using PoolGrower = std::function<bool(size_t bytes)>;

// Copies into one range of a pool and waits. The offset counts from the range's start.
using RangeWriter = absl::FunctionRef<absl::Status(size_t offset, absl::string_view bytes)>;

// Writes what a range should hold. It owns what it reads, and any thread may call it.
using RangeContents = std::function<absl::Status(RangeWriter write)>;

// How many threads should share the writing of a large table.
size_t PoolWriteThreads();

// Hands out ranges of the devices' pools, and decides which chunks are in which. It must outlive
// the ranges. Thread-safe.
class Pools {
 public:
  explicit Pools(PoolWriter write) : write_(std::move(write)) {}

  // Adds a pool, slower than those before it. `is_hung` says whether a launch that was given up
  // may still read it. REQUIRES: `grow` is set, if the pool starts below its full size.
  void Add(const PoolInfo& info, std::function<bool()> is_hung, PoolGrower grow = nullptr);

  // Moves each chunk to the fastest pool with room, if it is not in a faster one. A pool grows to
  // make room. Returns whether any moved.
  bool Place(std::span<Chunk> chunks);
  // Whether no chunk has a faster pool to go to.
  bool AreBestPlaced(std::span<const Chunk> chunks) const;

  std::optional<PoolInfo> Fastest() const;
  // Takes a range for something other than a chunk, growing the pool if need be. Returns null if
  // there is no room. The caller writes the range; `contents` is for Refill(). REQUIRES: bytes > 0.
  std::shared_ptr<PoolCopy> Reserve(int pool, size_t bytes, RangeContents contents,
                                    bool may_grow = true);

  // Writes again all that a pool should hold, after its device has lost it.
  absl::Status Refill(int pool);

  // Waits until there may be room for something that has found none. Returns false once stopped.
  bool AwaitRoom();
  void Stop();

  // In bytes, of all pools. The capacity is what they may grow to.
  size_t held() const;
  size_t capacity() const;

 private:
  friend class PoolCopy;

  struct Pool {
    const PoolInfo info;
    const std::function<bool()> is_hung;
    const PoolGrower grow;
    size_t bytes;  // its current size
    RangeAllocator ranges;
    std::map<size_t, std::weak_ptr<const PoolCopy>> copies;  // by offset
  };

  std::vector<Pool*> All();
  // These clear `may_grow` when growing fails, so that a put does not try it for every chunk.
  bool MoveInto(Pool& pool, Chunk& chunk, bool& may_grow);
  std::shared_ptr<PoolCopy> Reserve(Pool& pool, size_t bytes, RangeContents contents,
                                    bool& may_grow);
  std::optional<size_t> TakeRange(Pool& pool, size_t bytes, bool& may_grow)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Frees a range. With `wakes_waiter`, AwaitRoom() returns if something has found no room.
  void Release(Pool& pool, size_t offset, size_t bytes, bool wakes_waiter);

  const PoolWriter write_;
  mutable absl::Mutex mutex_;
  std::deque<Pool> pools_ ABSL_GUARDED_BY(mutex_);
  bool is_room_wanted_ ABSL_GUARDED_BY(mutex_) = false;
  bool may_have_room_ ABSL_GUARDED_BY(mutex_) = false;
  bool is_stopped_ ABSL_GUARDED_BY(mutex_) = false;
};

// Holds a range of a pool, which starts at a multiple of kColumnAlignmentBytes.
class PoolCopy {
 public:
  PoolCopy(Pools& pools, Pools::Pool& pool, size_t offset, size_t bytes)
      : pools_(pools), pool_(pool), offset_(offset), bytes_(bytes) {}
  PoolCopy(const PoolCopy&) = delete;
  PoolCopy& operator=(const PoolCopy&) = delete;
  ~PoolCopy();

  int pool() const { return pool_.info.number; }
  size_t offset() const { return offset_; }
  size_t bytes() const { return bytes_; }
  // Writes all or part of the range, and waits. REQUIRES: no other thread is in Write().
  absl::Status Write(const RangeContents& contents);
  // If the range holds a chunk, sets where its columns are.
  void Locate(std::span<ChunkColumn> columns) const;

 private:
  friend class Pools;

  absl::Status Send(const RangeContents& contents) const;

  Pools& pools_;
  Pools::Pool& pool_;
  const size_t offset_;
  const size_t bytes_;
  // What Refill() writes. Empty if the pool is in the host's memory, which a device cannot lose.
  RangeContents contents_;
  bool is_written_ = false;
};

}  // namespace gpuagg::engine::table
