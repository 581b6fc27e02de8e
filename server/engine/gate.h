#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <thread>

#include "absl/status/status.h"

namespace gpuagg::engine {

// Counts the work that has been accepted and not yet answered, so that a server can stop without
// dropping any. Thread-safe.
class Gate {
 public:
  static absl::Status Refusal() { return absl::UnavailableError("the server is shutting down"); }

  // Returns false once closed. Otherwise Leave() must follow.
  bool Enter() {
    size_t state = state_;
    while (state < kClosed && !state_.compare_exchange_weak(state, state + 1)) {
    }
    return state < kClosed;
  }
  void Leave(size_t count = 1) { state_ -= count; }

  void Close() { state_ |= kClosed; }
  bool is_closed() const { return state_ >= kClosed; }

  // After Close(). Returns false if some work is still unanswered at the deadline.
  bool AwaitEmpty(std::chrono::steady_clock::time_point deadline) const {
    while (state_ != kClosed && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return state_ == kClosed;
  }

 private:
  static constexpr size_t kClosed = size_t{1} << 63;

  std::atomic<size_t> state_ = 0;
};

}  // namespace gpuagg::engine
