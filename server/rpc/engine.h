#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "server/core/limits.h"
#include "server/rpc/planning.h"
#include "server/scheduler/byte_budget.h"
#include "server/scheduler/scheduler.h"
#include "server/scheduler/worker_pool.h"
#include "server/table/catalog.h"

namespace gpuagg::engine {

// What every RPC shares. Each member is thread-safe.
struct Engine {
  // Requests of streams that are too large to share a job wait beyond this many at once.
  static constexpr size_t kMaxLargeRequests = 1024;

  Engine(Scheduler& scheduler, const Limits& limits,
         size_t chunk_rows = table::Catalog::kMaxChunkRows)
      : scheduler(scheduler),
        limits(limits),
        tables(*scheduler.devices()[0], limits.max_table_bytes, chunk_rows) {}

  Scheduler& scheduler;
  const Limits limits;
  table::Catalog tables;
  Planning plans{tables, limits};
  ByteBudget queue{limits.max_queued_bytes};
  WorkerPool workers{kMaxLargeRequests};

  std::atomic<uint64_t> requests = 0;
  std::atomic<uint64_t> failed_requests = 0;
  std::atomic<uint64_t> calls = 0;
};

}  // namespace gpuagg::engine
