#include "server/scheduler/query_run.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "server/core/out_of_memory.h"
#include "server/core/request_scope.h"
#include "server/result/plain_calls.h"
#include "server/scheduler/large_call.h"
#include "server/scheduler/rider.h"

namespace gpuagg::engine {

namespace {

constexpr size_t kMaxCallsPerSharedScan = 256;

// A stream's own threads encode and collect its shared jobs, and cannot cancel what is in them. So
// a query that needs much host work runs on a worker instead: one with more expression nodes for
// each group than this, or one that is still being encoded at its scope's first poll.
constexpr size_t kMaxSharedNodesPerGroup = 1024;
const RequestScope::Interruption* const kStopAtFirstPoll = new RequestScope::Interruption(
    [] { return absl::AbortedError("too much host work for a shared job"); });

// Whether any of the work that follows the scans reads a parameter.
bool FinishingUsesParameters(const Query& query) {
  const Plan& plan = query.plan();
  const auto uses = [](const std::optional<Expr>& expr) { return expr && UsesParameters(*expr); };
  const auto output_uses = [&](const Output& output) {
    return UsesParameters(output.expr) || uses(output.exact);
  };
  return query.wants_partial_states || uses(plan.having) || uses(plan.offset) || uses(plan.limit) ||
         std::ranges::any_of(plan.aggregates, uses, &Aggregate::fraction) ||
         std::ranges::any_of(plan.outputs, output_uses) ||
         std::ranges::any_of(plan.order_by, UsesParameters, &SortKey::expr);
}

}  // namespace

void QueryRun::Start(const Query& query) {
  query_ = &query;
  invalid_calls_done_ = 0;
  failed_attempts_ = 0;
  call_of_parameters_.reset();
  may_join_job_ = query.prepared->nodes_per_group <= kMaxSharedNodesPerGroup;
  small_calls_.Reset(query, scheduler_.fleet());
  builder_.Reset(query, limits_);
}

void QueryRun::Adopt(const Query& query, const kernels::Task& task) {
  query_ = &query;
  invalid_calls_done_ = 0;
  failed_attempts_ = 0;
  call_of_parameters_.reset();
  encoded_calls_ = 1;
  small_calls_.Adopt(query, task);
  builder_.Reset(query, limits_);
}

bool QueryRun::JoinJob(Job& job) {
  if (!may_join_job_) return false;
  const RequestScope scope(kStopAtFirstPoll, &claim());
  const Block::Mark mark = job.block.mark();
  const absl::StatusOr<size_t> count = CatchOutOfMemory([&] {
    return small_calls_.Encode(0, /*shares_job=*/true, scheduler_.max_block_bytes(), job);
  });
  if (!count.ok()) {
    // Finish() will try again, and report the failure if it recurs.
    job.block.RollBack(mark);
    ReleaseScratch();
    may_join_job_ = false;
  }
  encoded_calls_ = count.value_or(0);
  job.requests += encoded_calls_ > 0 ? 1 : 0;
  return encoded_calls_ > 0;
}

void QueryRun::RunInScope(absl::FunctionRef<void()> work) {
  const RequestScope scope(&query_->interruption, &claim());
  if (absl::Status status = CatchOutOfMemory(work); !status.ok()) builder_.Fail(std::move(status));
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

// A device that fails is set aside, so each attempt at a call has one fewer to choose from.
bool QueryRun::TriesAgain(const absl::Status& status) {
  if (!absl::IsUnavailable(status)) return false;
  if (std::exchange(failed_call_, builder_.calls_done()) != builder_.calls_done())
    failed_attempts_ = 0;
  return ++failed_attempts_ < scheduler_.fleet().members().size();
}

void QueryRun::Collect(const Job& job, Accumulator& accumulator) {
  RunInScope([&] { CollectCalls(job, accumulator); });
}

void QueryRun::CollectCalls(const Job& job, Accumulator& accumulator) {
  if (!job.status.ok()) {
    if (!TriesAgain(job.status)) builder_.Fail(job.status);
    return;
  }
  answer().execution.Add(job.execution);
  const bool has_plain_calls = !query_->wants_partial_states && HasPlainCalls(query_->plan());
  const size_t first = builder_.calls_done();
  size_t plain_end = 0;
  for (size_t index = 0; index < encoded_calls_ && !is_done();
       index = builder_.calls_done() - first) {
    if (SkipInvalidCall()) continue;
    if (has_plain_calls) {
      const size_t end = std::min(encoded_calls_, NextInvalidCall() - first);
      plain_end = small_calls_.SkipPlainReports(job.block, std::max(index, plain_end), end);
      if (plain_end > index && builder_.AddPlainCalls(small_calls_.EntriesOfCalls(
                                   job.block, index, plain_end - index)) > 0) {
        continue;
      }
    }
    if (!CollectCall(job.block, index, accumulator)) return;
  }
}

bool QueryRun::CollectCall(const Block& block, size_t index, Accumulator& accumulator) {
  absl::Status status = small_calls_.RowErrors(block, index);
  if (status.ok() && small_calls_.GrowIfCramped(block, index)) return false;
  ResetForNextCall(accumulator);
  for (size_t scan = 0; scan < query_->plan().scans.size() && status.ok(); ++scan) {
    const Entries entries = small_calls_.EntriesOf(block, scan, index);
    status = accumulator.Add(static_cast<int>(scan), entries, entries.layout->key_words > 0);
  }
  EndCall(std::move(status), accumulator);
  return true;
}

void QueryRun::ReleaseScratch() {
  small_calls_ = {};
  small_calls_.Reset(*query_, scheduler_.fleet());
}

void QueryRun::Recycle() {
  small_calls_ = {};
  builder_.Recycle();
}

void QueryRun::Finish(Accumulator& accumulator) {
  Finish(accumulator, [] { return true; });
}

void QueryRun::Finish(Accumulator& accumulator, absl::FunctionRef<bool()> may_run_alone) {
  RunInScope([&] { RunCalls(accumulator, may_run_alone); });
}

void QueryRun::RunCalls(Accumulator& accumulator, absl::FunctionRef<bool()> may_run_alone) {
  const uint64_t pass_row_cost = std::min(query_->call_count, kMaxCallsPerSharedScan) *
                                 query_->prepared->scans[0].program.row_cost;
  const bool may_share_pass = query_->call_count <= kMaxCallsPerSharedScan &&
                              pass_row_cost <= SharedScans::kMaxSharedRowCost;
  if ((!may_share_pass || !may_join_job_) && !may_run_alone()) return;
  std::optional<SmallCalls> later_calls;
  AwaitedJob awaited;
  while (!is_done()) {
    if (SkipInvalidCall()) continue;
    const absl::StatusOr<size_t> count = BeginJob(small_calls_, builder_.calls_done(), awaited);
    if (!count.ok()) return builder_.Fail(count.status());
    encoded_calls_ = *count;
    // Asking takes a system call, which is not worth it for a query that is one small launch.
    if (encoded_calls_ < query_->call_count || answer().execution.launches > 0) {
      if (absl::Status interrupted = query_->CheckInterruption(); !interrupted.ok()) {
        return builder_.Fail(std::move(interrupted));
      }
    }
    if (encoded_calls_ == 0 && RideSharedScan(pass_row_cost, accumulator)) continue;
    if (!may_run_alone()) return;
    if (encoded_calls_ == 0) {
      RunAlone(accumulator);
      continue;
    }
    awaited.Submit(scheduler_);
    if (builder_.calls_done() + encoded_calls_ == query_->call_count) {
      AwaitAndCollect(awaited, accumulator);
      continue;
    }
    if (!later_calls) later_calls.emplace().Reset(*query_, scheduler_.fleet());
    CollectWithNextJob(awaited, *later_calls, accumulator);
  }
}

absl::StatusOr<size_t> QueryRun::BeginJob(SmallCalls& calls, size_t first, AwaitedJob& awaited) {
  Job& job = awaited.Begin();
  job.scan = query_;
  return calls.Encode(first, /*shares_job=*/false, scheduler_.max_block_bytes(), job);
}

void QueryRun::AwaitAndCollect(AwaitedJob& awaited, Accumulator& accumulator) {
  awaited.Wait().IgnoreError();
  CollectCalls(awaited.job(), accumulator);
}

void QueryRun::CollectWithNextJob(AwaitedJob& running, SmallCalls& later_calls,
                                  Accumulator& accumulator) {
  const size_t first = builder_.calls_done() + encoded_calls_;
  AwaitedJob next;
  // If this fails, it fails again when those calls are next.
  const size_t count = BeginJob(later_calls, first, next).value_or(0);
  if (count == 0) return AwaitAndCollect(running, accumulator);
  next.Submit(scheduler_);
  AwaitAndCollect(running, accumulator);
  const bool has_run = next.Wait().ok();
  // Answers come in order, so if a call must run again, so must those of the next job.
  if (is_done() || builder_.calls_done() != first) {
    if (has_run) answer().execution.Add(next.job().execution);
    return;
  }
  std::swap(small_calls_, later_calls);
  encoded_calls_ = count;
  CollectCalls(next.job(), accumulator);
}

bool QueryRun::RideSharedScan(uint64_t row_cost, Accumulator& accumulator) {
  const size_t first = builder_.calls_done();
  std::vector<Rider> riders =
      MakeRiders(*query_, first, std::min(NextInvalidCall() - first, kMaxCallsPerSharedScan),
                 scheduler_.max_block_bytes());
  if (riders.empty()) return false;
  scheduler_.shared_scans().Run(riders, row_cost);
  answer().execution.Add(riders[0].execution);
  for (size_t i = 0; i < riders.size() && !is_done(); ++i) {
    const Rider& rider = riders[i];
    if (builder_.calls_done() != first + i || TriesAgain(rider.status)) break;
    if (rider.status.ok() && rider.has_outliers) {
      RunAlone(accumulator);
      continue;
    }
    ResetForNextCall(accumulator);
    const Entries entries = rider.entries();
    EndCall(rider.status.ok() ? accumulator.Add(0, entries, entries.layout->key_words > 0)
                              : rider.status,
            accumulator);
  }
  return true;
}

void QueryRun::RunAlone(Accumulator& accumulator) {
  ResetForNextCall(accumulator);
  LargeCall call(scheduler_, *query_, builder_.calls_done(), accumulator, answer().execution);
  absl::Status status = call.AddRows();
  if (!TriesAgain(status)) EndCall(std::move(status), accumulator);
}

void QueryRun::ResetForNextCall(Accumulator& accumulator) {
  // A million calls may share a dictionary's long texts, so they are copied only if needed.
  if (std::ranges::any_of(query_->parameters, &ColumnView::has_dictionary) &&
      !FinishingUsesParameters(*query_)) {
    parameters_.clear();
  } else {
    query_->ReadParameters(builder_.calls_done(), parameters_, call_of_parameters_);
    call_of_parameters_ = builder_.calls_done();
  }
  accumulator.Reset(query_->plan(), parameters_, limits_, &builder_.claim());
}

void QueryRun::EndCall(absl::Status status, Accumulator& accumulator) {
  if (!RequestScope::Spend(1)) status = RequestScope::status();
  status.ok() ? builder_.AddResult(accumulator) : builder_.AddError(std::move(status));
}

}  // namespace gpuagg::engine
