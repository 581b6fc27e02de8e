#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "server/base/worker_pool.h"
#include "server/frontend/wire/stream_request.h"

namespace gpuagg::engine {

// Runs, on the shared workers, those of one stream's requests that no one job answers. Only so many
// have a place at once, and each keeps its place until its answer is sent. So a stream has a
// bounded share of the workers and the devices, and starts nothing while its client does not read.
// Thread-safe.
class LargeRequests {
 public:
  // Called with a request that is done, or with null when next_deadline() has come nearer. It must
  // not call back.
  using Listener = std::function<void(StreamRequest*)>;

  LargeRequests(WorkerPool& workers, Listener listener)
      : workers_(workers), listener_(std::move(listener)) {}

  void Add(StreamRequest& request);
  // Must follow each request that the listener has heard of.
  void NoteSent(StreamRequest& request);

  void Cancel(std::span<const uint64_t> ids);
  // Those that run watch their own deadlines. For those that wait, someone must call Expire() then.
  std::optional<Clock::time_point> next_deadline() const;
  void Expire();

 private:
  // Every request starts as a rider, which may only share a pass over a table.
  struct Lane {
    const size_t places;
    size_t taken = 0;
    std::deque<StreamRequest*> waiting;
  };

  void Enter(Lane& lane, StreamRequest& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Start(Lane& lane, StreamRequest& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Leave(StreamRequest& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Work(StreamRequest& request);
  bool TryToRunAlone(StreamRequest& request);
  void Finish(StreamRequest& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndInterrupted() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  WorkerPool& workers_;
  const Listener listener_;

  mutable absl::Mutex mutex_;
  Lane riding_ ABSL_GUARDED_BY(mutex_){.places = 256};
  Lane alone_ ABSL_GUARDED_BY(mutex_){.places = 8};
  absl::flat_hash_map<const StreamRequest*, Lane*> places_ ABSL_GUARDED_BY(mutex_);
  std::set<std::pair<uint64_t, StreamRequest*>> unfinished_ ABSL_GUARDED_BY(mutex_);  // by id
  std::optional<Clock::time_point> next_deadline_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gpuagg::engine
