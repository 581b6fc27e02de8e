#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "server/base/limits.h"
#include "server/base/worker_pool.h"
#include "server/base/working_memory.h"
#include "server/engine/gate.h"
#include "server/engine/planning.h"
#include "server/engine/request_queue.h"
#include "server/exec/executor.h"
#include "server/scheduler/scheduler.h"
#include "server/scheduler/watchdog.h"
#include "server/selftest/speed.h"
#include "server/storage/catalog.h"

namespace gpuagg::engine {

struct EngineOptions {
  size_t chunk_rows = table::Catalog::kMaxChunkRows;
  WatchdogOptions watchdog;
};

// What every RPC shares. Each device is thread-safe.
struct Engine {
  // Requests of streams that are too large to share a job wait beyond this many at once, but for
  // one of each stream.
  static constexpr size_t kMaxLargeRequests = 1024;
  static constexpr size_t kKeptBufferBytes = 64 * kMiB;

  Engine(Scheduler& scheduler, const Limits& limits, const EngineOptions& options = {});

  // Waits until the devices have had their trials. Fails if none has passed.
  absl::Status Start();

  // Whether a scan or a put may keep a message's memory for its next one, which is faster. No limit
  // counts that memory, so each stream's share shrinks as their number grows.
  bool MayKeepBuffer(size_t bytes) const { return bytes * streams <= kKeptBufferBytes; }

  Scheduler& scheduler;
  const Limits limits;
  table::Catalog tables;
  Planning plans{tables, limits};
  Gate gate;
  RequestQueue queue{limits.max_queued_bytes,
                     std::max(limits.max_queued_bytes, limits.max_working_bytes / 4)};
  WorkingMemory working_memory{limits.max_working_bytes};
  Executor executor{scheduler, limits, &working_memory};
  WorkerPool workers{kMaxLargeRequests};
  SpeedGauge speed_gauge;

  std::atomic<uint64_t> requests = 0;
  std::atomic<uint64_t> failed_requests = 0;
  std::atomic<uint64_t> calls = 0;
  std::atomic<uint64_t> streams = 0;  // RPCs under way

  // Last, since its threads use the rest.
  Watchdog watchdog;
};

}  // namespace gpuagg::engine
