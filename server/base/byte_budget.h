#pragma once

#include <cstddef>
#include <list>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"

namespace gpuagg::engine {

// A semaphore that counts bytes. While nothing is held it admits any amount, so that a
// limit below the largest message cannot block for ever. Thread-safe.
class ByteBudget {
 public:
  explicit ByteBudget(size_t limit) : limit_(limit) {}

  // Waits for room, first come, first served.
  void Take(size_t bytes);
  // Like Take(), but polls `interruption` while it waits, and returns the error that it gives.
  absl::Status Take(size_t bytes, absl::FunctionRef<absl::Status()> interruption);
  // Fails if there is no room, or others wait for it.
  bool TryTake(size_t bytes);
  void Give(size_t bytes);

  size_t held() const;
  bool has_waiters() const;

 private:
  bool HasRoom(size_t bytes) const ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return held_ == 0 || held_ + bytes <= limit_;
  }

  const size_t limit_;
  mutable absl::Mutex mutex_;
  size_t held_ ABSL_GUARDED_BY(mutex_) = 0;
  std::list<size_t> waiters_ ABSL_GUARDED_BY(mutex_);  // what each waiter wants
};

}  // namespace gpuagg::engine
