#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "server/core/limits.h"
#include "server/result/accumulator.h"
#include "server/scheduler/answer_builder.h"
#include "server/scheduler/awaited_job.h"
#include "server/scheduler/job.h"
#include "server/scheduler/query.h"
#include "server/scheduler/scheduler.h"
#include "server/scheduler/small_calls.h"

namespace gpuagg::engine {

// Takes a query to its answer. A small one shares a job with others and holds no thread:
// JoinJob(), then Collect(). Whatever is left, of any query, Finish() runs on the caller's thread.
// Not thread-safe. It keeps its memory from one query to the next.
class QueryRun {
 public:
  QueryRun(Scheduler& scheduler, const Limits& limits, WorkingMemory* memory = nullptr)
      : scheduler_(scheduler), limits_(limits), builder_(memory) {}

  // The query must outlive the run.
  void Start(const Query& query);

  // Adds all the calls to the job, if they are small, need little work on the host, and it has
  // room.
  bool JoinJob(Job& job);
  // Answers calls from the job that has run, up to any that must run again.
  void Collect(const Job& job, Accumulator& accumulator);
  void Finish(Accumulator& accumulator);
  // The same, but stops short if it needs more than one shared pass over a table, and may not.
  void Finish(Accumulator& accumulator, absl::FunctionRef<bool()> may_run_alone);

  // Frees what it needs only while a job runs. For a run that must wait.
  void ReleaseScratch();
  // Frees the answer too, once it has been sent.
  void Recycle();
  // Once the accumulator that it used is gone.
  void NoteGroupsFreed() { builder_.claim().ReleaseGroups(); }
  Claim& claim() { return builder_.claim(); }
  // Whether what it holds counts against the working memory.
  bool is_large() const { return builder_.is_large(); }

  // After JoinJob(), a task if that is all that need be kept of this run: another can then Adopt()
  // it, given a query with the same plan and parameters. Such a run can only Collect().
  const kernels::Task* SelfContainedTask() const {
    return query_->invalid_calls.empty() ? small_calls_.SelfContainedTask() : nullptr;
  }
  void Adopt(const Query& query, const kernels::Task& task);

  bool is_done() const { return builder_.is_done(); }
  const absl::Status& status() const { return builder_.status(); }
  Answer& answer() { return builder_.answer(); }

 private:
  // Runs `work` in the query's RequestScope. A failed allocation fails the query.
  void RunInScope(absl::FunctionRef<void()> work);
  void RunCalls(Accumulator& accumulator, absl::FunctionRef<bool()> may_run_alone);
  void CollectCalls(const Job& job, Accumulator& accumulator);
  size_t NextInvalidCall() const;
  bool SkipInvalidCall();
  // Whether the next call, having met this, is to run again on the devices that are left.
  bool TriesAgain(const absl::Status& status);
  // Encodes as many calls from `first` on as one job holds, and returns how many.
  absl::StatusOr<size_t> BeginJob(SmallCalls& calls, size_t first, AwaitedJob& awaited);
  void AwaitAndCollect(AwaitedJob& awaited, Accumulator& accumulator);
  // Encodes a second job while the first runs, and collects the first while the second does.
  void CollectWithNextJob(AwaitedJob& running, SmallCalls& later_calls, Accumulator& accumulator);
  // Returns false if the call must run again.
  bool CollectCall(const Block& block, size_t index, Accumulator& accumulator);
  // Returns false if the next call cannot share a pass.
  bool RideSharedScan(uint64_t row_cost, Accumulator& accumulator);
  void RunAlone(Accumulator& accumulator);
  void ResetForNextCall(Accumulator& accumulator);
  void EndCall(absl::Status status, Accumulator& accumulator);

  Scheduler& scheduler_;
  const Limits& limits_;
  const Query* query_ = nullptr;
  AnswerBuilder builder_;  // first, since its claim must outlive the charges of the rest
  SmallCalls small_calls_;
  bool may_join_job_ = true;
  size_t encoded_calls_ = 0;
  size_t invalid_calls_done_ = 0;
  size_t failed_call_ = 0;
  size_t failed_attempts_ = 0;
  std::vector<Value> parameters_;
  std::optional<size_t> call_of_parameters_;
};

}  // namespace gpuagg::engine
