#pragma once

#include <cstddef>
#include <deque>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/base/request_scope.h"
#include "server/exec/query.h"
#include "server/result/parts.h"

namespace gpuagg::engine {

// The parts of one streamed result that have been made and not yet sent. The request's worker
// pushes them, and the stream's writer pops them. Thread-safe.
//
// A worker that is a few parts ahead waits for the client, so that the same memory is used again.
// But it may hold a group table that other requests need. So once it has waited a while in all, it
// runs ahead until the queue is full.
class PartQueue {
 public:
  // The parts are charged to `claim`. It and `interruption` must outlive the queue.
  PartQueue(size_t max_bytes, Claim& claim, const RequestScope::Interruption& interruption)
      : max_bytes_(max_bytes), claim_(claim), interruption_(interruption) {}

  // Waits for room, and takes the part's columns. Fails if the request is interrupted, if the part
  // would not fit an empty queue, or if an earlier one could not be sent.
  absl::Status Push(ResultPart& part);

  // Gives the oldest part to `send`, unless that has failed before, and frees it.
  // REQUIRES: there is a part.
  void Pop(absl::FunctionRef<absl::Status(const Answer& rows)> send);

  // The error that kept a part from being sent, if any.
  absl::Status status() const;

 private:
  const size_t max_bytes_;
  Claim& claim_;
  const RequestScope::Interruption& interruption_;

  mutable absl::Mutex mutex_;
  absl::CondVar part_sent_;
  std::deque<ResultPart> parts_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;  // including the part that is being sent
  absl::Duration waited_ ABSL_GUARDED_BY(mutex_);
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gpuagg::engine
