#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <functional>
#include <thread>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"

namespace gpuagg::engine {

// Runs work that mostly waits for launches, on threads that it starts as they are needed.
// Thread-safe.
class WorkerPool {
 public:
  explicit WorkerPool(size_t max_running) : max_running_(max_running) {}
  // Finishes the work that it has.
  ~WorkerPool();

  // Work waits its turn while `max_running` are running, unless it is urgent. The caller must bound
  // how much is. Fails, and drops the work, if it needs a thread that cannot be started.
  absl::Status Run(std::function<void()> work, bool is_urgent = false);

 private:
  void ExpectWork() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Work();
  void Admit(std::function<void()> work) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t max_running_;
  absl::Mutex mutex_;
  absl::CondVar wake_;
  std::atomic<bool> is_expected_ = false;  // by a thread that is awake, and so needs no signal
  std::deque<std::function<void()>> waiting_ ABSL_GUARDED_BY(mutex_);
  std::deque<std::function<void()>> admitted_ ABSL_GUARDED_BY(mutex_);  // not yet on a thread
  size_t running_ ABSL_GUARDED_BY(mutex_) = 0;                          // those included
  std::vector<std::thread> threads_ ABSL_GUARDED_BY(mutex_);
  bool is_stopping_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace gpuagg::engine
