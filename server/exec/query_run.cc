#include "server/exec/query_run.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "server/base/request_scope.h"
#include "server/base/status.h"
#include "server/exec/large_call.h"
#include "server/exec/morsel_loop.h"
#include "server/exec/selection.h"
#include "server/exec/strategy.h"
#include "server/exec/subqueries.h"
#include "server/exec/table_statistics.h"
#include "server/result/plain_calls.h"

namespace gpuagg::engine {

namespace {

constexpr size_t kMaxCallsPerSharedScan = 256;

// A stream's own threads write and read its shared jobs, and cannot cancel what is in them. So
// a query that needs much host work runs on a worker instead: one with more expression nodes for
// each group than this, or one that is still being written at its scope's first poll.
constexpr size_t kMaxSharedNodesPerGroup = 1024;
const RequestScope::Interruption* const kStopAtFirstPoll = new RequestScope::Interruption(
    [] { return absl::AbortedError("too much host work for a shared job"); });

// Whether any of the work that follows the scans reads a parameter.
bool FinishingUsesParameters(const Query& query) {
  const Plan& plan = query.plan();
  const Stage& last = plan.last_stage();
  const auto uses = [](const std::optional<Expr>& expr) { return expr && UsesParameters(*expr); };
  const auto output_uses = [&](const Output& output) {
    return UsesParameters(output.expr) || uses(output.exact);
  };
  return query.wants_partial_states || uses(last.offset) || uses(last.limit) ||
         std::ranges::any_of(last.filters, UsesParameters) ||
         std::ranges::any_of(plan.aggregates, uses, &Aggregate::fraction) ||
         std::ranges::any_of(plan.outputs, output_uses) ||
         std::ranges::any_of(last.order_by, UsesParameters, &SortKey::expr);
}

}  // namespace

void QueryRun::Reset(const Query& query) {
  query_ = &query;
  invalid_calls_done_ = 0;
  failed_attempts_ = 0;
  has_staged_job_ = has_sent_part_ = false;
  call_of_parameters_.reset();
  builder_.Reset(query, executor_.limits);
}

void QueryRun::Start(const Query& query) {
  Reset(query);
  may_join_job_ =
      query.prepared->nodes_per_group <= kMaxSharedNodesPerGroup && !query.awaits_subqueries;
  staged_retry_ = {};
  ResetStrategies();
}

void QueryRun::ResetStrategies() {
  small_calls_.Reset(*query_, executor_.scheduler);
  staged_calls_.Reset(*query_, executor_.scheduler, small_calls_, staged_retry_);
}

void QueryRun::Adopt(const Query& query, const kernels::Task& task) {
  Reset(query);
  small_calls_.Adopt(query, executor_.scheduler, task);
}

void QueryRun::ReleaseScratch() {
  small_calls_ = {};
  staged_calls_ = {};
  ResetStrategies();
}

void QueryRun::Recycle() {
  small_calls_ = {};
  staged_calls_ = {};
  builder_.Recycle();
}

bool QueryRun::StartsStaged() {
  if (query_->table == nullptr || !may_join_job_) return false;
  const RequestScope scope(kStopAtFirstPoll, &claim());
  bool is_staged = false;
  CatchOutOfMemory([&] { is_staged = staged_calls_.WhyNot(0) == nullptr; }).IgnoreError();
  return is_staged;
}

bool QueryRun::CostsAtMost(uint64_t limit) {
  if (query_->awaits_subqueries) return false;
  if (StartsStaged()) return staged_calls_[0].cost() * query_->call_count <= limit;
  uint64_t row_cost = 0;
  for (const PreparedScan& scan : query_->prepared->scans) row_cost += scan.program.row_cost;
  uint64_t cost = 0;
  for (size_t call = 0; call < query_->call_count && cost <= limit; ++call) {
    cost += (query_->RangeOf(call).count + 1) * row_cost;
  }
  return cost <= limit;
}

bool QueryRun::JoinJob(Job& job) {
  if (!may_join_job_ || query_->plan().explain != Explain::kNo) return false;
  has_staged_job_ = StartsStaged();
  const RequestScope scope(kStopAtFirstPoll, &claim());
  const Block::Mark mark = job.block.mark();
  const absl::StatusOr<size_t> count = CatchOutOfMemory([&] {
    return has_staged_job_ ? staged_calls_.Write(0, /*shares_job=*/true, job)
                           : small_calls_.Write(0, /*shares_job=*/true, job);
  });
  if (!count.ok()) {
    // Finish() will try again, and report the failure if it recurs.
    job.block.RollBack(mark);
    ReleaseScratch();
    may_join_job_ = false;
  }
  if (count.value_or(0) == 0) return false;
  ++job.requests;
  return true;
}

void QueryRun::Collect(const Job& job, Accumulator& accumulator) {
  RunInScope([&] {
    if (!job.status.ok()) return TriesAgain(job.status) ? absl::OkStatus() : job.status;
    answer().execution.Add(job.execution);
    if (has_staged_job_) {
      ReadStagedCalls(staged_calls_, query_->call_count, job.block, accumulator);
      if (!is_done()) ++answer().execution.retries;
    } else {
      ReadSmallCalls(small_calls_, query_->call_count, job.block, accumulator);
    }
    return absl::OkStatus();
  });
}

void QueryRun::Finish(Accumulator& accumulator, absl::FunctionRef<bool()> may_run_alone,
                      const PartSink* sink) {
  const PartSink noting_sink = [this, sink](ResultPart& part) {
    has_sent_part_ = true;
    return (*sink)(part);
  };
  const bool sends_parts = sink != nullptr && query_->call_count == 1 &&
                           !query_->wants_partial_states && builder_.explanation() == nullptr;
  sink_ = sends_parts ? &noting_sink : nullptr;
  RunInScope([&] { return RunCalls(accumulator, may_run_alone); });
  sink_ = nullptr;
}

void QueryRun::RunInScope(absl::FunctionRef<absl::Status()> work) {
  const RequestScope scope(&query_->interruption, &claim());
  if (absl::Status status = CatchOutOfMemory(work); !status.ok()) builder_.Fail(std::move(status));
  staged_calls_.Release();
  if (query_->table != nullptr) small_calls_.Release();
}

absl::Status QueryRun::RunCalls(Accumulator& accumulator, absl::FunctionRef<bool()> may_run_alone) {
  const uint64_t pass_row_cost = std::min(query_->call_count, kMaxCallsPerSharedScan) *
                                 query_->prepared->scans[0].program.row_cost;
  const bool is_cheap = may_join_job_ && query_->call_count <= kMaxCallsPerSharedScan &&
                        pass_row_cost <= SharedScans::kMaxSharedRowCost;
  if (!is_cheap && !may_run_alone()) return absl::OkStatus();
  Explanation* const explanation = builder_.explanation();
  if (explanation != nullptr) explanation->StartClock();

  while (!is_done()) {
    if (SkipInvalidCall()) continue;
    const size_t call = builder_.calls_done();
    if (query_->awaits_subqueries) {
      absl::StatusOr<ResultPart> rows =
          RunWithSubqueries(executor_, *query_, call, sink_, answer().execution);
      rows.ok() ? builder_.AddRows(*std::move(rows)) : builder_.AddError(rows.status());
      continue;
    }
    const char* why_not_staged = staged_calls_.WhyNot(call);
    const CallSize size = small_calls_.SizeOf(call);
    // Choosing between the other strategies compiles the scan, which a cancelled query is spared.
    if (why_not_staged != nullptr && WhyNotSmall(size) != nullptr) {
      RETURN_IF_ERROR(query_->CheckInterruption());
    }
    const Strategy strategy =
        ChooseStrategy(*query_, call, std::min(NextInvalidCall(), call + kMaxCallsPerSharedScan),
                       size, why_not_staged, executor_.scheduler.max_block_bytes());
    const bool is_from_statistics = strategy.kind == Strategy::Kind::kStatistics;
    if (strategy.kind != Strategy::Kind::kSharedScan && !is_from_statistics && !may_run_alone())
      break;
    if (explanation != nullptr) {
      if (strategy.kind == Strategy::Kind::kStagedCall) {
        explanation->NoteStagedCall(staged_calls_[0]);
      } else {
        const bool is_dedicated = strategy.kind == Strategy::Kind::kDedicatedScan;
        RETURN_IF_ERROR(explanation->NoteStrategy(
            strategy, executor_.scheduler,
            is_dedicated ? ChooseDeviceStages(*query_, call, executor_.scheduler)
                         : DeviceStages()));
      }
      if (!explanation->analyzes()) {
        builder_.AddResult(accumulator);
        break;
      }
    }
    if (is_from_statistics) {
      ResetForNextCall(query_->plan(), accumulator);
      EndCall(AddStatistics(strategy.states, accumulator), accumulator);
      continue;
    }
    using enum Strategy::Kind;
    const absl::Status status = strategy.kind == kSmallCall    ? RunSmallCalls(accumulator)
                                : strategy.kind == kStagedCall ? RunStagedCalls(accumulator)
                                : strategy.kind == kSharedScan
                                    ? RunSharedScan(*strategy.shared, pass_row_cost, accumulator)
                                    : RunDedicatedScan(accumulator);
    if (!TriesAgain(status)) RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

size_t QueryRun::NextInvalidCall() const {
  const std::vector<CallError>& invalid = query_->invalid_calls;
  return invalid_calls_done_ < invalid.size() ? invalid[invalid_calls_done_].call
                                              : query_->call_count;
}

bool QueryRun::SkipInvalidCall() {
  if (builder_.calls_done() != NextInvalidCall()) return false;
  builder_.AddError(query_->invalid_calls[invalid_calls_done_++].status);
  return true;
}

// A device that fails is set aside, so each attempt at a call has one fewer to choose from. Only
// the client can start again once it has been sent some of the rows.
bool QueryRun::TriesAgain(const absl::Status& status) {
  if (!absl::IsUnavailable(status) || has_sent_part_) return false;
  const size_t call = builder_.calls_done();
  if (std::exchange(failed_call_, call) != call) failed_attempts_ = 0;
  return ++failed_attempts_ < executor_.scheduler.devices().all().size();
}

absl::Status QueryRun::RunSmallCalls(Accumulator& accumulator) {
  std::optional<SmallCalls> second_lane;
  const auto calls_of = [&](size_t lane) -> SmallCalls& {
    if (lane == 0) return small_calls_;
    if (!second_lane) second_lane.emplace().Reset(*query_, executor_.scheduler);
    return *second_lane;
  };
  const auto write = [&](uint64_t first, size_t lane, Job& job) -> absl::StatusOr<uint64_t> {
    ASSIGN_OR_RETURN(const size_t count, calls_of(lane).Write(first, /*shares_job=*/false, job));
    return first + count;
  };
  // Answers come in order, so if a call must run again, so must all that follow it.
  const auto read = [&](const Morsel& morsel, const Job& job) -> absl::StatusOr<uint64_t> {
    ReadSmallCalls(calls_of(morsel.lane), morsel.end - morsel.first, job.block, accumulator);
    RETURN_IF_ERROR(builder_.status());
    return builder_.calls_done();
  };
  const MorselLoop loop{executor_.scheduler, answer().execution, query_, &query_->interruption,
                        query_->client};
  return loop.Run(builder_.calls_done(), query_->call_count, 2, write, read);
}

void QueryRun::ReadSmallCalls(SmallCalls& calls, size_t count, const Block& block,
                              Accumulator& accumulator) {
  const bool has_plain_calls = !query_->wants_partial_states && HasPlainCalls(query_->plan());
  const size_t first = builder_.calls_done();
  size_t plain_end = 0;
  for (size_t index = 0; index < count && !is_done(); index = builder_.calls_done() - first) {
    if (SkipInvalidCall()) continue;
    if (has_plain_calls) {
      const size_t end = std::min(count, NextInvalidCall() - first);
      plain_end = std::max(index, plain_end);
      plain_end += calls.ReportsOf(block, 0, plain_end, end - plain_end).CountPlain();
      if (plain_end > index &&
          builder_.AddPlainCalls(calls.EntriesOf(block, 0, index, plain_end - index)) > 0) {
        continue;
      }
    }
    const absl::StatusOr<bool> runs_again = calls.Recover(block, index);
    if (runs_again.value_or(false)) return;
    ResetForNextCall(query_->plan(), accumulator);
    absl::Status status = runs_again.status();
    for (size_t stage = 0; stage < query_->plan().scan_count && status.ok(); ++stage) {
      Entries entries = calls.EntriesOf(block, stage, index);
      entries.texts_stay = true;
      status = accumulator.Add(static_cast<int>(stage), entries, entries.layout->key_words > 0);
    }
    EndCall(std::move(status), accumulator);
  }
}

absl::Status QueryRun::RunStagedCalls(Accumulator& accumulator) {
  StagedCalls second_lane;
  second_lane.Reset(*query_, executor_.scheduler, small_calls_, staged_retry_);
  const auto write = [&](uint64_t first, size_t lane, Job& job) -> absl::StatusOr<uint64_t> {
    StagedCalls& calls = lane == 0 ? staged_calls_ : second_lane;
    ASSIGN_OR_RETURN(const size_t count, calls.Write(first, /*shares_job=*/false, job));
    return first + count;
  };
  const auto read = [&](const Morsel& morsel, const Job& job) -> absl::StatusOr<uint64_t> {
    ReadStagedCalls(morsel.lane == 0 ? staged_calls_ : second_lane, morsel.end - morsel.first,
                    job.block, accumulator);
    RETURN_IF_ERROR(builder_.status());
    return builder_.calls_done();
  };
  const MorselLoop loop{executor_.scheduler, answer().execution, query_, &query_->interruption,
                        query_->client};
  return loop.Run(builder_.calls_done(), query_->call_count, 2, write, read);
}

void QueryRun::ReadStagedCalls(const StagedCalls& calls, size_t count, const Block& block,
                               Accumulator& accumulator) {
  for (size_t index = 0; index < count && !is_done(); ++index) {
    if (SkipInvalidCall()) continue;
    const StagedCall& call = calls[index];
    if (staged_retry_.call != builder_.calls_done()) staged_retry_ = {builder_.calls_done()};
    const absl::StatusOr<bool> runs_again = call.Recover(block, staged_retry_.attempt);
    if (runs_again.value_or(false)) return;
    if (Explanation* explanation = builder_.explanation())
      explanation->NoteStagedCall(call, &block);
    ResetForNextCall(call.plan(), accumulator);
    const Entries entries = call.EntriesIn(block);
    EndCall(runs_again.ok() ? accumulator.Add(0, entries, entries.layout->key_words > 0)
                            : runs_again.status(),
            accumulator);
  }
}

absl::Status QueryRun::RunSharedScan(SharedScanQuery& shared, uint64_t row_cost,
                                     Accumulator& accumulator) {
  const Clock::time_point start = Clock::now();
  executor_.shared_scans.Run(shared, row_cost);
  Execution& execution = shared.calls[0].execution;
  execution.wait_nanoseconds = std::chrono::nanoseconds(Clock::now() - start).count();
  answer().execution.Add(execution);
  for (const SharedScanCall& call : shared.calls) {
    if (is_done()) break;
    if (absl::IsUnavailable(call.status)) return call.status;
    if (call.status.ok() && call.has_outliers) {
      ++answer().execution.retries;
      RETURN_IF_ERROR(RunDedicatedScan(accumulator));
      continue;
    }
    ResetForNextCall(query_->plan(), accumulator);
    const Entries entries = call.entries();
    EndCall(
        call.status.ok() ? accumulator.Add(0, entries, entries.layout->key_words > 0) : call.status,
        accumulator);
  }
  return absl::OkStatus();
}

absl::Status QueryRun::RunDedicatedScan(Accumulator& accumulator) {
  if (Selection::Suits(*query_, builder_.calls_done())) {
    ResetForNextCall(query_->plan(), accumulator);
    Selection rows(executor_.scheduler, *query_, builder_.calls_done(), accumulator, builder_);
    EndCall(rows.AddRows(), accumulator);
    return absl::OkStatus();
  }
  const DeviceStages stages =
      ChooseDeviceStages(*query_, builder_.calls_done(), executor_.scheduler);
  if (Explanation* explanation = builder_.explanation()) explanation->NoteDeviceStages(stages);
  ResetForNextCall(stages.PlanOf(*query_), accumulator);
  LargeCall call(executor_.scheduler, *query_, builder_.calls_done(), accumulator, builder_,
                 stages);
  absl::Status status = call.AddRows(/*attempts=*/1);
  if (absl::IsUnavailable(status)) return status;
  EndCall(std::move(status), accumulator);
  return absl::OkStatus();
}

void QueryRun::ResetForNextCall(const Plan& plan, Accumulator& accumulator) {
  // A million calls may share a dictionary's long texts, so they are copied only if needed.
  if (std::ranges::any_of(query_->parameters, &ColumnView::has_dictionary) &&
      !FinishingUsesParameters(*query_)) {
    parameters_.clear();
  } else {
    query_->ReadParameters(builder_.calls_done(), parameters_, call_of_parameters_);
    call_of_parameters_ = builder_.calls_done();
  }
  accumulator.Reset(plan, parameters_, executor_.limits, &builder_.claim());
  if (sink_ != nullptr) accumulator.SendPartsTo(*sink_);
}

void QueryRun::EndCall(absl::Status status, Accumulator& accumulator) {
  if (!RequestScope::Spend(1)) status = RequestScope::status();
  status.ok() ? builder_.AddResult(accumulator) : builder_.AddError(std::move(status));
}

}  // namespace gpuagg::engine
