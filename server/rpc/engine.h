#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "server/admission/speed.h"
#include "server/core/limits.h"
#include "server/core/working_memory.h"
#include "server/rpc/gate.h"
#include "server/rpc/planning.h"
#include "server/rpc/request_queue.h"
#include "server/scheduler/scheduler.h"
#include "server/scheduler/supervisor.h"
#include "server/scheduler/worker_pool.h"
#include "server/table/catalog.h"

namespace gpuagg::engine {

struct EngineOptions {
  size_t chunk_rows = table::Catalog::kMaxChunkRows;
  SupervisorOptions supervisor;
};

// What every RPC shares. Each member is thread-safe.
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
  WorkerPool workers{kMaxLargeRequests};
  SpeedGauge speed_gauge;

  std::atomic<uint64_t> requests = 0;
  std::atomic<uint64_t> failed_requests = 0;
  std::atomic<uint64_t> calls = 0;
  std::atomic<uint64_t> streams = 0;  // RPCs under way

  // Last, since its threads use the rest.
  Supervisor supervisor;
};

}  // namespace gpuagg::engine
