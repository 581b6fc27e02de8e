#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "server/exec/answer_builder.h"
#include "server/exec/executor.h"
#include "server/exec/query.h"
#include "server/exec/small_calls.h"
#include "server/exec/staged_calls.h"
#include "server/result/accumulator.h"
#include "server/scheduler/job.h"

namespace gpuagg::engine {

// Takes a query to its answer. Not thread-safe. It keeps its memory from one query to the next.
//
// After Start(), Finish() answers any query, and blocks. A query of small or staged calls can
// instead share a job with others, and hold no thread: JoinJob(), and then Collect() once the job
// has run. If that leaves calls unanswered, Finish() answers them.
class QueryRun {
 public:
  explicit QueryRun(Executor& executor) : executor_(executor), builder_(executor.working_memory) {}

  // The query must outlive the run.
  void Start(const Query& query);

  // Whether its calls together would add at most about `limit` to Job::cost.
  bool CostsAtMost(uint64_t limit);

  // Adds all the calls to the job, if it has room and they need little host work.
  bool JoinJob(Job& job);
  // Answers calls from the job that has run, up to the first that must run again.
  void Collect(const Job& job, Accumulator& accumulator);

  // Before it runs anything but one cheap shared scan, it asks `may_run_alone`. If that refuses, it
  // returns with calls unanswered, and can be called again.
  //
  // If there is a `sink`, and the query is one call that returns rows, the sink may be given the
  // first of them, or all. The answer then has the rest.
  void Finish(
      Accumulator& accumulator, absl::FunctionRef<bool()> may_run_alone = [] { return true; },
      const PartSink* sink = nullptr);

  // After JoinJob(): the task, if nothing else need be kept of this run, or else null. Another run
  // can then Adopt() the task, given a query with the same plan and parameters, and can only
  // Collect().
  const kernels::Task* SelfContainedTask() const {
    return query_->invalid_calls.empty() && !has_staged_job_ ? small_calls_.SelfContainedTask()
                                                             : nullptr;
  }
  void Adopt(const Query& query, const kernels::Task& task);

  bool is_done() const { return builder_.is_done(); }
  const absl::Status& status() const { return builder_.status(); }
  Answer& answer() { return builder_.answer(); }

  Claim& claim() { return builder_.claim(); }
  // Whether it holds enough memory to count against the working memory.
  bool is_large() const { return builder_.is_large(); }
  // Frees what it needs only while a job runs. For a run that must wait its turn.
  void ReleaseScratch();
  // Gives back the claim for the groups. REQUIRES: the accumulator that it used is destroyed.
  void NoteGroupsFreed() { builder_.claim().ReleaseGroups(); }
  // Frees the answer too, once it has been sent.
  void Recycle();

 private:
  void Reset(const Query& query);
  void ResetStrategies();
  // Whether the first call is staged. It does little enough host work for a stream's reader.
  bool StartsStaged();
  // Runs `work` in the query's RequestScope. Its error, or a failed allocation, ends the query.
  void RunInScope(absl::FunctionRef<absl::Status()> work);
  absl::Status RunCalls(Accumulator& accumulator, absl::FunctionRef<bool()> may_run_alone);
  size_t NextInvalidCall() const;
  bool SkipInvalidCall();
  // Whether the next call, which has met this error, should run again on the devices that are left.
  bool TriesAgain(const absl::Status& status);

  // Each of these answers calls from the next on, by one strategy. An error that they return is not
  // a call's own.
  absl::Status RunSmallCalls(Accumulator& accumulator);
  absl::Status RunStagedCalls(Accumulator& accumulator);
  absl::Status RunSharedScan(SharedScanQuery& shared, uint64_t row_cost, Accumulator& accumulator);
  absl::Status RunDedicatedScan(Accumulator& accumulator);

  // Answers the next `count` calls from the block, up to the first that must run again.
  void ReadSmallCalls(SmallCalls& calls, size_t count, const Block& block,
                      Accumulator& accumulator);
  void ReadStagedCalls(const StagedCalls& calls, size_t count, const Block& block,
                       Accumulator& accumulator);
  // `plan` is the query's, or the one that its staged calls run.
  void ResetForNextCall(const Plan& plan, Accumulator& accumulator);
  void EndCall(absl::Status status, Accumulator& accumulator);

  Executor& executor_;
  const Query* query_ = nullptr;
  AnswerBuilder builder_;  // first, since its claim must outlive the charges of the rest
  SmallCalls small_calls_;
  StagedCalls staged_calls_;
  StagedCalls::Retry staged_retry_;
  const PartSink* sink_ = nullptr;  // during Finish()
  bool has_sent_part_ = false;
  bool may_join_job_ = true;
  bool has_staged_job_ = false;  // the job that it joined has its calls as staged ones
  size_t invalid_calls_done_ = 0;
  size_t failed_call_ = 0;
  size_t failed_attempts_ = 0;
  std::vector<Value> parameters_;
  std::optional<size_t> call_of_parameters_;
};

}  // namespace gpuagg::engine
