#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "server/base/counters.h"
#include "server/base/worker_pool.h"
#include "server/engine/open_sessions.h"
#include "server/engine/request_queue.h"
#include "server/engine/request_run.h"
#include "server/scheduler/watchdog.h"
#include "server/selftest/selftest.h"
#include "server/storage/catalog.h"

namespace gpuagg::engine {

struct EngineOptions {
  size_t chunk_rows = table::Catalog::kMaxChunkRows;
  WatchdogOptions watchdog;
  // How long a reply may wait for a client that does not read.
  absl::Duration stall_time = absl::Seconds(60);
};

// Kept between single requests, so that a small one finds its plan and its memory ready.
struct Workspace {
  RequestPlanner planner;
  RequestRun request;
  Accumulator accumulator;
};

// What all sessions share. Thread-safe, as is each member.
class Engine {
 public:
  Engine(Scheduler& scheduler, const Limits& limits, const EngineOptions& options = {});

  // Waits until the devices have run their self-tests. Fails if none has passed.
  absl::Status Start();

  // Counts a request that has been answered, `time` after it was read.
  void Account(const absl::Status& status, Clock::duration time, const Execution& execution) {
    Counters& counters = Counters::OfThisThread();
    counters.AddRequest(status, time);
    if (status.ok()) return counters.AddExecution(execution);
    ++failed_requests;
    // The cache's capacity follows the limits, and the system has just shown that it has less.
    if (status == OutOfMemory()) executor.lookup_cache.Clear();
  }

  std::unique_ptr<Workspace> TakeWorkspace();
  void KeepWorkspace(std::unique_ptr<Workspace> workspace);

  // Frees the buffer of a scan or a put, unless it is small enough to keep for the next message. No
  // limit counts kept buffers, so each session's share shrinks as their number grows.
  void TrimBuffer(std::string& buffer) const;

  // The most large requests of streams that run at once. Each stream may run one even past this.
  static constexpr size_t kMaxLargeRequests = 1024;

  Scheduler& scheduler;
  const Limits limits;
  table::Catalog tables;
  SharedPlans plans{tables, limits};
  RequestQueue queue{limits.max_queued_bytes,
                     std::max(limits.max_queued_bytes, limits.max_working_bytes / 4)};
  WorkingMemory working_memory{limits.max_working_bytes};
  Executor executor{scheduler, limits, &working_memory};
  OpenSessions sessions;
  WorkerPool workers{kMaxLargeRequests};
  WorkerPool stream_writers;  // the limit on sessions bounds it
  SpeedGauge speed_gauge;

  // Requests and calls are counted when they start.
  std::atomic<uint64_t> requests = 0;
  std::atomic<uint64_t> calls = 0;
  std::atomic<uint64_t> failed_requests = 0;

  // Declared after every member that its threads use.
  Watchdog watchdog;

 private:
  absl::Mutex mutex_;
  std::vector<std::unique_ptr<Workspace>> spare_workspaces_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace gpuagg::engine
