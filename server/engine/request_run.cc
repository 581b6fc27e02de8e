#include "server/engine/request_run.h"

#include <chrono>

#include "absl/strings/str_cat.h"
#include "server/base/request_scope.h"

namespace gpuagg::engine {

void RequestRun::Start(const Transport& from, absl::string_view bytes, Clock::time_point read_at,
                       RequestPlanner& planner, const absl::Status& interruption) {
  transport = &from;
  is_cancelled.store(false, std::memory_order_relaxed);
  deadline.reset();
  Query& query = builder.query();
  if (!query.interruption) {
    query.client = client;
    query.lookup_cache = &lookup_cache;
    query.interruption = [this] {
      RETURN_IF_ERROR(Interruption());
      return transport->Interruption();
    };
  }
  Request& request = planner.request;
  const RequestScope scope(&query.interruption, &run.claim());
  refusal = CatchOutOfMemory([&] {
    RETURN_IF_ERROR(from.Decode(bytes, request));
    RETURN_IF_ERROR(interruption);
    if (request.timeout_milliseconds > 0) {
      timeout_milliseconds = request.timeout_milliseconds;
      deadline = read_at + std::chrono::milliseconds(timeout_milliseconds);
      RETURN_IF_ERROR(Interruption());
    }
    return builder.Build(request, planner, devices);
  });
  id = request.id;
  streams_result = request.streams_result;
  // The query has its own copy of the lists and the ranges.
  if (request.list_bytes + request.row_starts.size() + request.row_counts.size() > kMiB) {
    request = {};
  }
  if (refusal.ok()) run.Start(query);
}

absl::Status RequestRun::Interruption() const {
  if (is_cancelled) return absl::CancelledError("the request was cancelled");
  if (!deadline || Clock::now() <= *deadline) return absl::OkStatus();
  return absl::DeadlineExceededError(
      absl::StrCat("the request ran past its timeout of ", timeout_milliseconds, " ms"));
}

}  // namespace gpuagg::engine
