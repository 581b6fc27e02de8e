#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <functional>
#include <limits>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"

namespace gpuagg::engine {

// Runs work that mostly waits, on threads that it starts as they are needed and reuses. A thread
// ends once it has been idle for a minute. Thread-safe.
class WorkerPool {
 public:
  explicit WorkerPool(size_t max_running = std::numeric_limits<size_t>::max())
      : max_running_(max_running) {}
  // Waits for all the work that it has been given.
  ~WorkerPool();

  // Work waits its turn while `max_running` others are running, unless it is urgent. The caller
  // must bound the urgent work. Fails, and drops the work, if it needs a thread that cannot be
  // started.
  absl::Status Run(std::function<void()> work, bool is_urgent = false);

 private:
  void SpinForWork() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Work();
  void Admit(std::function<void()> work) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t max_running_;
  absl::Mutex mutex_;
  absl::CondVar wake_;
  std::atomic<bool> has_spinner_ = false;  // a spinning thread needs no signal
  std::deque<std::function<void()>> waiting_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::function<void()>> admitted_ ABSL_GUARDED_BY(mutex_);  // not yet on a thread
  size_t running_ ABSL_GUARDED_BY(mutex_) = 0;                          // including those admitted
  size_t threads_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace gpuagg::engine
