#pragma once

#include <cstddef>
#include <vector>

#include "absl/status/status.h"
#include "server/core/limits.h"
#include "server/result/accumulator.h"
#include "server/scheduler/answer_builder.h"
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
  QueryRun(Scheduler& scheduler, const Limits& limits) : scheduler_(scheduler), limits_(limits) {}

  // The query must outlive the run.
  void Start(const Query& query);

  // Adds all the calls to the job, if they are small and it has room.
  bool JoinJob(Job& job);
  // Answers calls from the job that has run, up to any that must run again.
  void Collect(const Job& job, Accumulator& accumulator);
  void Finish(Accumulator& accumulator);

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
  size_t NextInvalidCall() const;
  bool SkipInvalidCall();
  // Whether the next call, having met this, is to run again on the devices that are left.
  bool TriesAgain(const absl::Status& status);
  // Returns false if the call must run again.
  bool CollectCall(const Block& block, size_t index, Accumulator& accumulator);
  void RunLargeCalls(Accumulator& accumulator);
  void RunAlone(Accumulator& accumulator);
  void ResetForNextCall(Accumulator& accumulator);
  void EndCall(absl::Status status, Accumulator& accumulator);

  Scheduler& scheduler_;
  const Limits& limits_;
  const Query* query_ = nullptr;
  SmallCalls small_calls_;
  size_t encoded_calls_ = 0;
  size_t invalid_calls_done_ = 0;
  size_t failed_call_ = 0;
  size_t failed_attempts_ = 0;
  AnswerBuilder builder_;
  std::vector<Value> parameters_;
};

}  // namespace gpuagg::engine
