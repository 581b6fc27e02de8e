#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "server/base/worker_pool.h"
#include "server/engine/request_run.h"
#include "server/engine/stream/part_queue.h"

namespace gpuagg::engine {

struct StreamMessage;

// A request of a stream, with the message that it came in.
struct StreamRequest : RequestRun {
  StreamRequest(Executor& executor, const Transport& transport, StreamMessage& message)
      : RequestRun(executor, /*client=*/&transport), message(message) {}

  StreamMessage& message;
  bool is_cheap = false;             // for a device: see LaunchBudget::cheap_request()
  std::unique_ptr<PartQueue> parts;  // once a part of its result has been made
};

// Runs, on the shared workers, those of one stream's requests that a shared job cannot answer. Each
// needs a *permit* to run, and keeps it until its answer is sent. So a stream has a bounded share
// of the workers and the devices, and starts nothing while its client does not read. Thread-safe.
class LargeRequests {
 public:
  // Called with a request that is done, or with null when next_deadline() has come nearer. It must
  // not call back.
  using Listener = std::function<void(StreamRequest*)>;
  // Called each time that a part is added to a request's queue.
  using PartListener = std::function<void(StreamRequest&)>;

  LargeRequests(WorkerPool& workers, const Limits& limits, Listener listener,
                PartListener part_listener)
      : workers_(workers),
        limits_(limits),
        listener_(std::move(listener)),
        part_listener_(std::move(part_listener)) {}

  void Add(StreamRequest& request);
  // Frees the request's permit. It must be called for each request that the listener is given.
  void NoteSent(StreamRequest& request);

  void Cancel(std::span<const uint64_t> ids);
  // A running request watches its own deadline. For waiting ones, call Expire() at this time.
  std::optional<Clock::time_point> next_deadline() const;
  void Expire();

 private:
  // Permits of one kind, and the requests that wait for one.
  struct Permits {
    const size_t limit;
    size_t taken = 0;
    std::deque<StreamRequest*> waiting;
  };

  Permits& PermitsToRunAlone(const StreamRequest& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    return request.is_cheap ? cheap_ : dedicated_;
  }
  void StartOrWait(Permits& permits, StreamRequest& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Start(Permits& permits, StreamRequest& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void ReleasePermit(StreamRequest& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Work(StreamRequest& request);
  absl::Status QueuePart(StreamRequest& request, ResultPart& part);
  bool TryToRunAlone(StreamRequest& request);
  void Finish(StreamRequest& request) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void EndInterrupted() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  WorkerPool& workers_;
  const Limits& limits_;
  const Listener listener_;
  const PartListener part_listener_;

  mutable absl::Mutex mutex_;
  // Every request starts with a permit that allows only a shared scan. Anything else takes a
  // dedicated one. A cheap request has permits of its own, which allow anything.
  Permits shared_ ABSL_GUARDED_BY(mutex_){.limit = 256};
  Permits dedicated_ ABSL_GUARDED_BY(mutex_){.limit = 8};
  Permits cheap_ ABSL_GUARDED_BY(mutex_){.limit = 8};
  absl::flat_hash_map<const StreamRequest*, Permits*> holders_ ABSL_GUARDED_BY(mutex_);
  std::set<std::pair<uint64_t, StreamRequest*>> unfinished_ ABSL_GUARDED_BY(mutex_);  // by id
  std::optional<Clock::time_point> next_deadline_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gpuagg::engine
