#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "server/scheduler/byte_budget.h"

namespace gpuagg::engine {

// What a request takes in the server, beyond its bytes.
inline constexpr size_t kBytesPerRequest = 2048;

// Bounds the bytes of admitted requests. Most of its room goes first come, first served. The rest
// is kept for RPCs that hold none, so that those which hold much cannot shut them out. Thread-safe.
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

  explicit RequestQueue(size_t limit);

  // For an RPC that holds no room. TryTake() fails where Take() would wait.
  absl::StatusOr<Room> TryTake(size_t bytes);
  absl::StatusOr<Room> Take(size_t bytes, Interruption interruption);
  // For one that does.
  absl::StatusOr<Room> TakeMore(size_t bytes, Interruption interruption);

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
  std::atomic<uint64_t> refusals_ = 0;
};

}  // namespace gpuagg::engine
