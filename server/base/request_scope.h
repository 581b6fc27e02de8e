#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <utility>

#include "absl/status/status.h"
#include "server/base/status.h"
#include "server/base/working_memory.h"

namespace gpuagg::engine {

// Names the request that the current thread works for, so that code at any depth can stop when the
// request is interrupted, and can charge memory to it. Scopes nest, and the innermost one counts.
// Outside every scope, nothing is interrupted and nothing is charged.
class RequestScope {
 public:
  // Returns an error, such as CANCELLED, once the request should stop.
  using Interruption = std::function<absl::Status()>;

  // A step is about one operator on one value, or one character compared: some nanoseconds.
  static constexpr int64_t kStepsPerPoll = int64_t{1} << 17;

  // Makes the current thread work in a scope, which may be another thread's, or null.
  class Entry {
   public:
    explicit Entry(RequestScope* scope) : outer_(std::exchange(current_, scope)) {
      steps_left_ = kStepsPerPoll;
    }
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry() { current_ = outer_; }

   private:
    RequestScope* const outer_;
  };

  // Either argument may be null, and the function may be empty.
  RequestScope(const Interruption* interruption, Claim* claim)
      : interruption_(interruption), claim_(claim) {}

  static RequestScope* Current() { return current_; }
  static Claim* CurrentClaim() { return current_ == nullptr ? nullptr : current_->claim_; }

  // Counts steps of host work. Returns false, from then on, once the request is interrupted.
  [[nodiscard]] static bool Spend(size_t steps) {
    steps_left_ -= static_cast<int64_t>(steps);
    return steps_left_ >= 0 || Poll();
  }
  // Interrupts the current request, if there is one, with OutOfMemory(). It allocates nothing.
  static void NoteOutOfMemory();
  // The interruption that this scope has met, if any.
  static absl::Status status() {
    if (current_ == nullptr) return absl::OkStatus();
    if (current_->is_out_of_memory_) return OutOfMemory();
    return current_->is_interrupted_ ? current_->status_ : absl::OkStatus();
  }

 private:
  static bool Poll();

  static inline thread_local RequestScope* current_ = nullptr;
  static inline thread_local int64_t steps_left_ = kStepsPerPoll;

  const Interruption* const interruption_;
  Claim* const claim_;
  std::mutex polling_;
  absl::Status status_;  // set once, before is_interrupted_
  std::atomic<bool> is_interrupted_ = false;
  std::atomic<bool> is_out_of_memory_ = false;
  const Entry entry_{this};
};

// Counts one object's memory against the working memory, until the charge is destroyed. It goes to
// the claim of the scope in which it first grows. REQUIRES: that claim outlives it.
class MemoryCharge {
 public:
  MemoryCharge() = default;
  MemoryCharge(MemoryCharge&& other) noexcept { *this = std::move(other); }
  MemoryCharge& operator=(MemoryCharge&& other) noexcept {
    std::swap(claim_, other.claim_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~MemoryCharge() {
    if (claim_ != nullptr) claim_->RemoveScratch(bytes_);
  }

  // Raises the charge to `bytes` in all. Fails with RESOURCE_EXHAUSTED, or with the interruption
  // that the scope has met.
  absl::Status Cover(size_t bytes) {
    return bytes <= bytes_ + kSlackBytes ? absl::OkStatus() : Grow(bytes);
  }

 private:
  // So that small requests, and most steps of growth, touch nothing that is shared.
  static constexpr size_t kSlackBytes = size_t{16} << 10;

  absl::Status Grow(size_t bytes);

  Claim* claim_ = nullptr;
  size_t bytes_ = 0;
};

}  // namespace gpuagg::engine
