#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <thread>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/engine/engine.h"

namespace gpuagg::engine {

// The RPCs under way. It bounds their number, and ends those that only hold what others need.
// Thread-safe.
class OpenCalls {
 public:
  // Since when something has been so.
  class Stopwatch {
   public:
    void Start(Clock::duration delay = {}) {
      since_.store(Clock::now() + delay, std::memory_order_relaxed);
    }
    void Stop() { since_.store(Clock::time_point::max(), std::memory_order_relaxed); }
    // Negative while it is stopped.
    Clock::duration ElapsedAt(Clock::time_point now) const {
      return now - since_.load(std::memory_order_relaxed);
    }

   private:
    std::atomic<Clock::time_point> since_ = Clock::time_point::max();
  };

  // Listed for as long as it lives.
  class Call {
   public:
    // `end` gives the RPC that status. It may be called from any thread, and more than once.
    Call(OpenCalls& calls, std::function<void(const absl::Status&)> end);
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call();

    // An error if there were too many already.
    const absl::Status& admission() const { return admission_; }

    // It counts as stalled only after the time that these bytes take on a slow link.
    void StartWriting(size_t bytes);

    Stopwatch writing;
    // For a scan or a put, which holds its place and its memory while its client is silent.
    Stopwatch reading;
    // For a stream with nothing unanswered, which its client can open again at no loss.
    Stopwatch idling;

   private:
    friend class OpenCalls;

    OpenCalls& calls_;
    const std::function<void(const absl::Status&)> end_;
    absl::Status admission_;
  };

  // A call is ended once a write has waited `stall_time` for its client.
  OpenCalls(Engine& engine, absl::Duration stall_time);
  ~OpenCalls();

  void EndAll(const absl::Status& status);

 private:
  void Watch();
  void EndStalled(bool is_short) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndIdlest(size_t count) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  Engine& engine_;
  const Clock::duration stall_time_;
  absl::Mutex mutex_;
  absl::CondVar wake_;
  absl::flat_hash_set<Call*> calls_ ABSL_GUARDED_BY(mutex_);
  bool is_stopping_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread watcher_;
};

}  // namespace gpuagg::engine
