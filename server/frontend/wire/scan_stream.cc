#include "server/frontend/wire/scan_stream.h"

#include <optional>
#include <string>
#include <utility>

#include "server/base/counters.h"
#include "server/base/out_of_memory.h"
#include "server/base/request_scope.h"
#include "server/base/status.h"
#include "server/exec/batch_run.h"
#include "server/frontend/wire/decoded_request.h"
#include "server/frontend/wire/reply_parts.h"
#include "server/frontend/wire/statement_planner.h"

namespace gpuagg::engine {
namespace {

absl::Status AddMessage(const v1::AggregateScanRequest& message, const Schema& schema,
                        DecodedRequest& decoded, BatchRun& run) {
  if (message.has_batch()) {
    RETURN_IF_ERROR(decoded.DecodeScanBatch(ViewOf(message.batch()), schema));
    RETURN_IF_ERROR(run.AddBatch());
  }
  for (const std::string& states : message.partial_states()) {
    RETURN_IF_ERROR(run.MergePartialStates(states));
  }
  return absl::OkStatus();
}

absl::Status RunScan(Engine& engine, ScanStream& stream) {
  v1::AggregateScanRequest first;
  ASSIGN_OR_RETURN(std::optional<size_t> bytes, stream.Read(first));
  if (!first.has_query()) return absl::InvalidArgumentError("a scan's first message needs a query");
  BatchRun run(engine.executor);
  const RequestScope::Interruption interruption = [&] { return stream.Interruption(); };
  const RequestScope scope(&interruption, &run.claim());
  StatementPlanner planner(engine.plans, engine.limits, stream.owner());
  DecodedRequest decoded;
  RETURN_IF_ERROR(decoded.DecodeScanQuery(first.query(), planner));
  Query& query = decoded.query();
  query.interruption = interruption;
  MemoryCharge plan_charge;
  RETURN_IF_ERROR(plan_charge.Cover(query.prepared->bytes));

  RETURN_IF_ERROR(run.Start(query));

  // The query views the first message, so the others need their own.
  v1::AggregateScanRequest later;
  for (v1::AggregateScanRequest* message = &first; bytes; message = &later) {
    {
      ASSIGN_OR_RETURN(const RequestQueue::Room room,
                       engine.queue.Take(*bytes, *bytes, query.interruption));
      RETURN_IF_ERROR(AddMessage(*message, planner.statement().schema, decoded, run));
    }
    if (!engine.MayKeepBuffer(*bytes)) {
      delete message->release_batch();
      google::protobuf::RepeatedPtrField<std::string>().Swap(message->mutable_partial_states());
    }
    ASSIGN_OR_RETURN(bytes, stream.Read(later));
    if (later.has_query())
      return absl::InvalidArgumentError("only a scan's first message has a query");
  }

  RETURN_IF_ERROR(run.Finish());
  Counters::OfThisThread().AddExecution(run.answer().execution);
  ReplyParts parts(run.answer(), query.plan(), decoded.wants_lists());
  for (bool more = true; more;) {
    std::string reply;
    more = parts.AppendNext(reply);
    more &= stream.Write(std::move(reply));
  }
  run.Recycle();
  return absl::OkStatus();
}

}  // namespace

absl::Status ServeScan(Engine& engine, ScanStream& stream) {
  const Clock::time_point start = Clock::now();
  ++engine.requests;
  ++engine.calls;
  absl::Status status = CatchOutOfMemory([&] { return RunScan(engine, stream); });
  if (!status.ok()) ++engine.failed_requests;
  Counters::OfThisThread().AddRequest(status, Clock::now() - start);
  return status;
}

}  // namespace gpuagg::engine
