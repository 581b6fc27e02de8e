#include "server/frontend/wire/unary.h"

#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/base/counters.h"
#include "server/base/out_of_memory.h"
#include "server/base/request_scope.h"
#include "server/base/status.h"
#include "server/exec/query_run.h"
#include "server/frontend/wire/decoded_request.h"
#include "server/frontend/wire/reply_parts.h"
#include "server/frontend/wire/statement_planner.h"
#include "server/result/accumulator.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kMaxSpareWorkspaces = 64;
// A workspace that has served more would keep too much.
constexpr size_t kMaxSpareRequestBytes = 256 * kKiB;

std::function<absl::Status()> WithTimeout(std::function<absl::Status()> interruption,
                                          uint32_t milliseconds) {
  if (milliseconds == 0) return interruption;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(milliseconds);
  return [interruption = std::move(interruption), deadline, milliseconds] {
    if (std::chrono::steady_clock::now() < deadline) return interruption();
    return absl::DeadlineExceededError(
        absl::StrCat("the request ran past its timeout of ", milliseconds, " ms"));
  };
}

}  // namespace

struct UnaryMethods::Workspace {
  explicit Workspace(Engine& engine) : planner(engine.plans, engine.limits), run(engine.executor) {}

  WireRequest wire;
  StatementPlanner planner;
  QueryRun run;
  DecodedRequest decoded;  // charged to the run's claim
  Accumulator accumulator;
};

UnaryMethods::UnaryMethods(Engine& engine) : engine_(engine) {}
UnaryMethods::~UnaryMethods() = default;

std::unique_ptr<UnaryMethods::Workspace> UnaryMethods::TakeWorkspace() {
  const absl::MutexLock lock(&mutex_);
  if (spare_.empty()) return std::make_unique<Workspace>(engine_);
  std::unique_ptr<Workspace> workspace = std::move(spare_.back());
  spare_.pop_back();
  return workspace;
}

absl::Status UnaryMethods::Aggregate(absl::string_view request,
                                     std::function<absl::Status()> interruption, std::string& reply,
                                     const table::Owner& owner) {
  const Clock::time_point start = Clock::now();
  Counters& counters = Counters::OfThisThread();
  ++engine_.requests;
  const size_t bytes = request.size();
  absl::StatusOr<RequestQueue::Room> room = engine_.queue.TryTake(bytes + kBytesPerRequest);
  if (!room.ok()) {
    ++engine_.failed_requests;
    counters.AddRequest(room.status(), Clock::now() - start);
    return room.status();
  }
  std::unique_ptr<Workspace> workspace = TakeWorkspace();
  workspace->planner.set_owner(owner);
  absl::Status status =
      CatchOutOfMemory([&] { return Run(request, std::move(interruption), *workspace, reply); });
  workspace->decoded.query().table = nullptr;
  workspace->decoded.query().prepared = nullptr;
  room->reset();
  if (!status.ok()) ++engine_.failed_requests;
  counters.AddRequest(status, Clock::now() - start);
  if (status.ok()) counters.AddExecution(workspace->run.answer().execution);

  const bool was_small =
      status.ok() && bytes + workspace->decoded.bytes() + reply.size() <= kMaxSpareRequestBytes &&
      workspace->run.answer().execution.launches == 1 && !workspace->run.is_large();
  if (!was_small) workspace->run.Recycle();
  const absl::MutexLock lock(&mutex_);
  if (was_small && spare_.size() < kMaxSpareWorkspaces) spare_.push_back(std::move(workspace));
  return status;
}

absl::Status UnaryMethods::Run(absl::string_view request,
                               std::function<absl::Status()> interruption, Workspace& workspace,
                               std::string& reply) {
  auto& [wire, planner, run, decoded, accumulator] = workspace;
  RETURN_IF_ERROR(wire.Parse(request, engine_.limits));
  decoded.query().interruption = WithTimeout(std::move(interruption), wire.timeout_milliseconds);
  const RequestScope scope(&decoded.query().interruption, &run.claim());
  RETURN_IF_ERROR(decoded.Decode(wire, planner));
  MemoryCharge charge;
  RETURN_IF_ERROR(
      charge.Cover(decoded.bytes() + wire.list_bytes + decoded.query().prepared->bytes));
  engine_.calls += decoded.query().call_count;
  run.Start(decoded.query());
  run.Finish(accumulator);
  RETURN_IF_ERROR(run.status());

  wire::WireWriter(reply).Number(v1::AggregateReply::kIdFieldNumber, wire.id);
  const size_t limit = engine_.limits.max_message_bytes;
  ReplyParts parts(run.answer(), decoded.query().plan(), decoded.wants_lists(), limit);
  if (!parts.AppendNext(reply)) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("the result does not fit one message of ", limit,
                                                   " bytes; AggregateMany returns it in parts"));
}

absl::Status UnaryMethods::Describe(const v1::DescribeRequest& request, v1::DescribeReply& reply,
                                    const table::Owner& owner,
                                    const std::function<absl::Status()>& interruption) {
  Claim claim(&engine_.working_memory);
  const RequestScope scope(&interruption, &claim);
  StatementPlanner planner(engine_.plans, engine_.limits, owner);
  if (request.resident() && !request.schema().empty()) {
    return absl::InvalidArgumentError("give a schema or ask for the resident table's, not both");
  }
  const WireColumns parameters = ViewOf(request.parameters());
  RETURN_IF_ERROR(request.resident()
                      ? planner.StartOnTable(request.sql(), parameters).status()
                      : planner.Start(request.sql(), ViewOf(request.schema()), parameters));
  ASSIGN_OR_RETURN(const PlanCache::PlanPointer prepared, planner.Plan());
  const Plan& plan = prepared->plan;
  reply.mutable_used_columns()->Add(plan.columns.begin(), plan.columns.end());
  for (const DataType type : plan.parameter_types) {
    v1::Field& field = *reply.add_parameters();
    field.set_name(absl::StrCat("$", reply.parameters_size()));
    EncodeType(type, field);
  }
  for (const Field& output : plan.result_schema) {
    v1::Field& field = *reply.add_results();
    field.set_name(output.name);
    EncodeType(output.type, field);
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::engine
