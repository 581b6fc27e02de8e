#include "server/rpc/scan_stream.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "server/core/out_of_memory.h"
#include "server/core/request_scope.h"
#include "server/core/status.h"
#include "server/core/tally.h"
#include "server/result/accumulator.h"
#include "server/rpc/decoded_request.h"
#include "server/rpc/reply_parts.h"
#include "server/rpc/statement_planner.h"
#include "server/scheduler/answer_builder.h"
#include "server/scheduler/large_call.h"

namespace gpuagg::engine {
namespace {

absl::Status AddMessage(const v1::AggregateScanRequest& message, const Schema& schema,
                        DecodedRequest& decoded, LargeCall& call, Accumulator& accumulator) {
  if (message.has_batch()) {
    RETURN_IF_ERROR(decoded.DecodeScanBatch(ViewOf(message.batch()), schema));
    RETURN_IF_ERROR(call.AddBatch());
  }
  for (const std::string& states : message.partial_states()) {
    call.NoteMergedStates();
    RETURN_IF_ERROR(accumulator.MergePartialStates(states));
  }
  return absl::OkStatus();
}

absl::Status RunScan(Engine& engine, ScanStream& stream) {
  v1::AggregateScanRequest first;
  ASSIGN_OR_RETURN(std::optional<size_t> bytes, stream.Read(first));
  if (!first.has_query()) return absl::InvalidArgumentError("a scan's first message needs a query");
  AnswerBuilder builder(&engine.working_memory);
  const RequestScope::Interruption interruption = [&] { return stream.Interruption(); };
  const RequestScope scope(&interruption, &builder.claim());
  StatementPlanner planner(engine.plans, engine.limits, stream.owner());
  DecodedRequest decoded;
  RETURN_IF_ERROR(decoded.DecodeScanQuery(first.query(), planner));
  Query& query = decoded.query();
  query.interruption = interruption;
  MemoryCharge plan_charge;
  RETURN_IF_ERROR(plan_charge.Cover(query.prepared->bytes));

  std::vector<Value> parameters;
  query.ReadParameters(0, parameters);
  builder.Reset(query, engine.limits);
  Accumulator accumulator;
  accumulator.Reset(query.plan(), parameters, engine.limits, &builder.claim());
  LargeCall call(engine.scheduler, query, 0, accumulator, builder.answer().execution);

  // The query views the first message, so the others need their own.
  v1::AggregateScanRequest later;
  for (v1::AggregateScanRequest* message = &first; bytes; message = &later) {
    {
      ASSIGN_OR_RETURN(const RequestQueue::Room room,
                       engine.queue.Take(*bytes, *bytes, query.interruption));
      RETURN_IF_ERROR(AddMessage(*message, planner.statement().schema, decoded, call, accumulator));
    }
    if (!engine.MayKeepBuffer(*bytes)) {
      delete message->release_batch();
      google::protobuf::RepeatedPtrField<std::string>().Swap(message->mutable_partial_states());
    }
    ASSIGN_OR_RETURN(bytes, stream.Read(later));
    if (later.has_query())
      return absl::InvalidArgumentError("only a scan's first message has a query");
  }

  builder.AddResult(accumulator);
  RETURN_IF_ERROR(builder.status());
  Tally::OfThisThread().AddExecution(builder.answer().execution);
  ReplyParts parts(builder.answer(), query.plan(), decoded.wants_lists());
  for (bool more = true; more;) {
    std::string reply;
    more = parts.AppendNext(reply);
    more &= stream.Write(std::move(reply));
  }
  builder.Recycle();
  return absl::OkStatus();
}

}  // namespace

absl::Status ServeScan(Engine& engine, ScanStream& stream) {
  const Clock::time_point start = Clock::now();
  ++engine.requests;
  ++engine.calls;
  absl::Status status = CatchOutOfMemory([&] { return RunScan(engine, stream); });
  if (!status.ok()) ++engine.failed_requests;
  Tally::OfThisThread().AddRequest(status, Clock::now() - start);
  return status;
}

}  // namespace gpuagg::engine
