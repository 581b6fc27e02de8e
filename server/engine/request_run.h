#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "server/engine/query_builder.h"
#include "server/engine/transport.h"
#include "server/exec/query_run.h"

namespace gpuagg::engine {

// What one thread needs to start requests.
struct RequestPlanner : StatementPlanner {
  using StatementPlanner::StatementPlanner;

  Request request;  // the one that was decoded last
};

// Takes one request from its bytes to its answer. It keeps its memory from one request to the next.
struct RequestRun {
  // `client` is what Query::client will be.
  explicit RequestRun(Executor& executor, const void* client = nullptr)
      : devices(executor.scheduler.devices()),
        client(client),
        lookup_cache(executor.lookup_cache),
        run(executor) {}

  // Decodes and plans the request, and starts `run`; or else sets `refusal`. Its timeout counts
  // from `read_at`. If `interruption` is an error, only the id is decoded. The bytes must outlive
  // the run.
  void Start(const Transport& from, absl::string_view bytes, Clock::time_point read_at,
             RequestPlanner& planner, const absl::Status& interruption = absl::OkStatus());

  const absl::Status& status() const { return refusal.ok() ? run.status() : refusal; }
  // Returns an error once this request is cancelled or has timed out.
  absl::Status Interruption() const;

  const DeviceSet& devices;
  const void* const client;
  LookupCache& lookup_cache;
  const Transport* transport = nullptr;
  uint64_t id = 0;
  uint32_t timeout_milliseconds = 0;
  bool streams_result = false;
  std::optional<Clock::time_point> deadline;
  std::atomic<bool> is_cancelled = false;
  absl::Status refusal;  // why it was not run, or not to its end
  QueryRun run;
  QueryBuilder builder;  // after `run`, whose claim it is charged to
};

}  // namespace gpuagg::engine
