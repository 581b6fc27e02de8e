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

// Bounds the bytes of admitted requests. Most of the queue is first come, first served. The rest is
// kept for sessions that hold no reservation, so that those which hold much cannot shut them out.
//
// A message's size is known only once it has been read, so one that waits for the queue is in
// memory too. Waiting messages have a bound of their own, past which they are refused. Thread-safe.
class RequestQueue {
 private:
  struct GiveBack {
    void operator()(ByteBudget* budget) const { budget->Give(bytes); }
    size_t bytes;
  };

 public:
  // Bytes of the queue, which are given back when it is destroyed.
  using Reservation = std::unique_ptr<ByteBudget, GiveBack>;

  // Polled during a wait, which ends if it returns an error.
  using Interruption = absl::FunctionRef<absl::Status()>;

  RequestQueue(size_t limit, size_t waiting_limit);

  // For a session that holds no reservation. Fails if the queue is full.
  absl::StatusOr<Reservation> TryTake(size_t bytes);
  // Like TryTake(), but waits. The caller holds a message of `message_bytes` meanwhile.
  absl::StatusOr<Reservation> Take(size_t bytes, size_t message_bytes, Interruption interruption);
  // Like Take(), for a session that already holds a reservation.
  absl::StatusOr<Reservation> TakeMore(size_t bytes, size_t message_bytes,
                                       Interruption interruption);
  // Takes `bytes` from any budget. If it must wait, it counts the message as waiting, or fails.
  absl::Status TakeFrom(ByteBudget& budget, size_t bytes, size_t message_bytes,
                        Interruption interruption);

  size_t held() const { return common_.held() + reserve_.held(); }
  bool has_waiters() const { return common_.has_waiters(); }
  uint64_t refusals() const { return refusals_; }

 private:
  // Like TryTake(), but returns null if the queue is full.
  Reservation Find(size_t bytes);

  const size_t limit_;
  const size_t reserve_bytes_;
  ByteBudget common_;
  ByteBudget reserve_;
  const size_t waiting_limit_;
  ByteBudget waiting_;
  std::atomic<uint64_t> refusals_ = 0;
};

}  // namespace gpuagg::engine
