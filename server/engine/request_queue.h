#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "server/base/byte_budget.h"

namespace gpuagg::engine {

// What a request takes in the server, beyond its bytes.
inline constexpr size_t kBytesPerRequest = 2048;

// Bounds the bytes of admitted requests. Most of its room goes first come, first served. The rest
// is kept for RPCs that hold none, so that those which hold much cannot shut them out.
//
// A message's size is known only once it has been read, so one that waits for room is in memory
// too. Those have a bound of their own, past which they are refused. Thread-safe.
class RequestQueue {
 private:
  struct GiveBack {
    void operator()(ByteBudget* budget) const { budget->Give(bytes); }
    size_t bytes;
  };

 public:
  // Given back when it is destroyed.
  using Room = std::unique_ptr<ByteBudget, GiveBack>;

  // An error from it ends a wait.
  using Interruption = absl::FunctionRef<absl::Status()>;

  RequestQueue(size_t limit, size_t waiting_limit);

  // For an RPC that holds no room. Fails if there is none.
  absl::StatusOr<Room> TryTake(size_t bytes);
  // Like TryTake(), but waits. The caller holds a message of `message_bytes` meanwhile.
  absl::StatusOr<Room> Take(size_t bytes, size_t message_bytes, Interruption interruption);
  // Like Take(), for an RPC that already holds room.
  absl::StatusOr<Room> TakeMore(size_t bytes, size_t message_bytes, Interruption interruption);
  // Takes `bytes` from any budget. If it must wait, it counts the message as waiting, or fails.
  absl::Status TakeFrom(ByteBudget& budget, size_t bytes, size_t message_bytes,
                        Interruption interruption);

  size_t held() const { return common_.held() + reserve_.held(); }
  bool has_waiters() const { return common_.has_waiters(); }
  uint64_t refusals() const { return refusals_; }

 private:
  // Null if there is none.
  Room FindRoom(size_t bytes);

  const size_t limit_;
  const size_t reserve_bytes_;
  ByteBudget common_;
  ByteBudget reserve_;
  const size_t waiting_limit_;
  ByteBudget waiting_;
  std::atomic<uint64_t> refusals_ = 0;
};

}  // namespace gpuagg::engine
