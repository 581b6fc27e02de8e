#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "server/engine/engine.h"
#include "server/exec/query_run.h"
#include "server/frontend/wire/decoded_request.h"

namespace gpuagg::engine {

struct StreamMessage;

// One request of an AggregateMany stream. It keeps its memory from one request to the next.
struct StreamRequest {
  StreamRequest(Engine& engine, StreamMessage& message) : message(message), run(engine.executor) {}

  const absl::Status& status() const { return refusal.ok() ? run.status() : refusal; }

  absl::Status Interruption() const {
    if (is_cancelled) return absl::CancelledError("the request was cancelled");
    if (!deadline || Clock::now() <= *deadline) return absl::OkStatus();
    return absl::DeadlineExceededError("the request ran past its timeout");
  }

  StreamMessage& message;
  uint64_t id = 0;
  std::optional<Clock::time_point> deadline;
  std::atomic<bool> is_cancelled = false;
  absl::Status refusal;
  QueryRun run;
  DecodedRequest decoded;  // charged to the run's claim
};

}  // namespace gpuagg::engine
