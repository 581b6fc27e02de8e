#include "server/engine/session.h"

#include <utility>

#include "server/base/request_scope.h"
#include "server/engine/stream/stream.h"
#include "server/exec/batch_run.h"

namespace gpuagg::engine {
namespace {

// A workspace that has served a larger request would keep too much memory.
constexpr size_t kMaxSpareRequestBytes = 256 * kKiB;

absl::Status AddToScan(const ScanMessage& message, const Schema& schema, QueryBuilder& builder,
                       BatchRun& run) {
  if (!builder.reads_batches_once()) {
    if (!message.partial_states.empty()) {
      return absl::UnimplementedError("partial states are not supported with joins or subqueries");
    }
    return message.batch.is_given ? builder.KeepScanBatch(message.batch, schema) : absl::OkStatus();
  }
  if (message.batch.is_given) {
    RETURN_IF_ERROR(builder.SetScanBatch(message.batch, schema));
    RETURN_IF_ERROR(run.AddBatch());
  }
  for (const absl::string_view states : message.partial_states) {
    RETURN_IF_ERROR(run.MergePartialStates(states));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Session>> Session::Open(Engine& engine, Transport& transport,
                                                       const table::Owner& owner) {
  RETURN_IF_ERROR(engine.sessions.Add(transport));
  return std::unique_ptr<Session>(new Session(engine, transport, owner));
}

Session::~Session() {
  engine_.sessions.Remove(transport_);
  if (counts_as_work_) engine_.sessions.EndWork();
}

absl::Status Session::RunAccounted(absl::FunctionRef<absl::StatusOr<Execution>()> work) {
  const Clock::time_point start = Clock::now();
  ++engine_.requests;
  const absl::StatusOr<Execution> execution = CatchOutOfMemory(work);
  engine_.Account(execution.status(), Clock::now() - start, execution.value_or(Execution()));
  return execution.status();
}

absl::Status Session::Aggregate(absl::string_view encoded_request, ResultSink& sink) {
  return RunAccounted([&] { return RunSingle(encoded_request, sink); });
}

absl::StatusOr<Execution> Session::RunSingle(absl::string_view encoded_request, ResultSink& sink) {
  const size_t bytes = encoded_request.size();
  ASSIGN_OR_RETURN(const auto reservation, engine_.queue.TryTake(bytes + kBytesPerRequest));
  std::unique_ptr<Workspace> workspace = engine_.TakeWorkspace();
  auto& [planner, request, accumulator] = *workspace;
  QueryRun& run = request.run;
  Query& query = request.builder.query();
  planner.set_owner(owner_);
  request.Start(transport_, encoded_request, Clock::now(), planner);
  RETURN_IF_ERROR(request.refusal);
  {
    const RequestScope scope(&query.interruption, &run.claim());
    MemoryCharge charge;
    RETURN_IF_ERROR(charge.Cover(request.builder.bytes() + query.prepared->bytes));
    engine_.calls += query.call_count;
    run.Finish(accumulator);
    RETURN_IF_ERROR(run.status());
    RETURN_IF_ERROR(
        sink.AddAnswer(request.id, run.answer(), query.plan(), request.builder.wants_lists()));
  }
  query.ReleaseTables();
  query.prepared = nullptr;
  const Execution execution = run.answer().execution;
  if (bytes + request.builder.bytes() <= kMaxSpareRequestBytes && execution.launches == 1 &&
      !run.is_large()) {
    engine_.KeepWorkspace(std::move(workspace));
  } else {
    run.Recycle();
  }
  return execution;
}

absl::Status Session::AggregateMany(StreamSink& sink) {
  // An idle stream must not delay a server that is stopping.
  if (std::exchange(counts_as_work_, false)) engine_.sessions.EndWork();
  return Stream(engine_, transport_, owner_).Run(sink);
}

absl::Status Session::AggregateScan(ResultSink& sink) {
  ++engine_.calls;
  return RunAccounted([&] { return RunScan(sink); });
}

absl::StatusOr<Execution> Session::RunScan(ResultSink& sink) {
  std::string bytes;
  ScanMessage first;
  ASSIGN_OR_RETURN(bool has_message, transport_.Read(bytes, first));
  if (!first.query) return ProtocolViolation("a scan's first message needs a query");

  BatchRun run(engine_.executor);
  const RequestScope::Interruption interruption = [this] { return transport_.Interruption(); };
  const RequestScope scope(&interruption, &run.claim());
  StatementPlanner planner(engine_.plans, owner_);
  QueryBuilder builder;
  RETURN_IF_ERROR(builder.BuildScan(*first.query, planner));
  Query& query = builder.query();
  query.interruption = interruption;
  MemoryCharge plan_charge;
  RETURN_IF_ERROR(plan_charge.Cover(query.prepared->bytes));
  if (builder.reads_batches_once()) RETURN_IF_ERROR(run.Start(query));

  // The query views the first message, so the others are decoded into another.
  ScanMessage later;
  for (ScanMessage* message = &first; has_message; message = &later) {
    {
      ASSIGN_OR_RETURN(const auto reservation,
                       engine_.queue.Take(bytes.size(), bytes.size(), interruption));
      RETURN_IF_ERROR(AddToScan(*message, planner.schema(), builder, run));
    }
    message->batch = {};
    message->partial_states = std::vector<absl::string_view>();
    engine_.TrimBuffer(bytes);
    ASSIGN_OR_RETURN(has_message, transport_.Read(bytes, later));
    if (later.query) return ProtocolViolation("only a scan's first message has a query");
  }

  const auto reply = [&](auto& finished) -> absl::StatusOr<Execution> {
    Answer& answer = finished.answer();
    const Execution execution = answer.execution;
    RETURN_IF_ERROR(sink.AddAnswer(/*id=*/0, answer, query.plan(), builder.wants_lists()));
    finished.Recycle();
    return execution;
  };
  if (builder.reads_batches_once()) {
    RETURN_IF_ERROR(run.Finish());
    return reply(run);
  }
  query.lookup_cache = &engine_.executor.lookup_cache;
  RETURN_IF_ERROR(builder.EndKeptScan(planner.schema(), engine_.executor.scheduler.devices()));
  QueryRun whole(engine_.executor);
  {
    Accumulator accumulator;
    whole.Start(query);
    whole.Finish(accumulator);
  }
  RETURN_IF_ERROR(whole.status());
  return reply(whole);
}

absl::StatusOr<PlanCache::PlanPointer> Session::Describe(const Request& request, bool is_resident) {
  if (is_resident && !request.schema.empty()) {
    return absl::InvalidArgumentError("give a schema or ask for the resident table's, not both");
  }
  Claim claim(&engine_.working_memory);
  const RequestScope::Interruption interruption = [this] { return transport_.Interruption(); };
  const RequestScope scope(&interruption, &claim);
  StatementPlanner planner(engine_.plans, owner_);
  StatementPlanner::Tables tables;
  RETURN_IF_ERROR(is_resident
                      ? planner.StartOnTables(request.sql, request.parameters, tables)
                      : planner.Start(request.sql, request.schema, request.parameters, tables));
  return planner.Plan(StatementPlanner::Literals::kAsWritten);
}

std::vector<table::VersionPointer> Session::ListTables(absl::string_view name) const {
  if (name.empty()) return engine_.tables.List(owner_);
  if (table::VersionPointer version = engine_.tables.FindVisible(name, owner_)) return {version};
  return {};
}

}  // namespace gpuagg::engine
