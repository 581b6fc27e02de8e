#pragma once

#include <atomic>
#include <cstddef>
#include <thread>

#include "absl/container/flat_hash_set.h"
#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "absl/time/time.h"
#include "server/base/working_memory.h"
#include "server/engine/request_queue.h"
#include "server/engine/transport.h"

namespace gpuagg::engine {

// Bounds the number of sessions, and aborts those that are idle, are not being read, or have
// stopped sending. It also counts *work* that has been accepted and not yet answered, so that the
// server can stop without dropping any. Thread-safe.
class OpenSessions {
 public:
  // A session is aborted once a reply has waited `stall_time` for its client, and sooner while the
  // queue or the working memory is turning others away.
  OpenSessions(size_t limit, absl::Duration stall_time, const RequestQueue& queue,
               const WorkingMemory& memory);
  ~OpenSessions();

  // Lists a session and calls BeginWork() for it. Fails if there are too many.
  absl::Status Add(Transport& transport);
  void Remove(Transport& transport);
  size_t count() const { return count_; }

  // Fails after Close(). Otherwise EndWork() must follow.
  absl::Status BeginWork();
  void EndWork(size_t count = 1);
  void Close();
  // Waits for all work to end, and aborts every session. Returns false if it ran out of time.
  bool Drain(absl::Duration time);

  // Has every session aborted soon, to free its memory. It allocates nothing and takes no lock.
  static void AbortAllForMemory() { needs_memory_ = true; }

 private:
  void Watch();
  void AbortStalled(bool is_under_pressure) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AbortIdlest(size_t count) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  static inline std::atomic<bool> needs_memory_ = false;

  const size_t limit_;
  const Clock::duration stall_time_;
  const RequestQueue& queue_;
  const WorkingMemory& memory_;
  std::atomic<size_t> count_ = 0;  // of transports_, for reading without the lock
  absl::Mutex mutex_;
  absl::flat_hash_set<Transport*> transports_ ABSL_GUARDED_BY(mutex_);
  size_t work_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_closed_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Notification stops_watching_;
  std::thread watcher_;
};

}  // namespace gpuagg::engine
