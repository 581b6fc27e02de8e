#include "server/selftest/trial.h"

#include <algorithm>
#include <utility>

#include "server/base/status.h"
#include "server/exec/batch_run.h"
#include "server/exec/query_run.h"
#include "server/exec/staged_call.h"
#include "server/result/accumulator.h"
#include "server/scheduler/awaited_job.h"
#include "server/sql/planner.h"

namespace gpuagg::engine {

TrialRow TrialRow::At(size_t row) {
  const auto scrambled = static_cast<int64_t>((row + 1) * 0x9e3779b97f4a7c15);
  TrialRow values{.k = static_cast<int32_t>(row * row % 13) - 4,
                  .f = static_cast<double>(scrambled >> 40) / 8};
  if (row % 7 != 3) values.v = scrambled >> 4;
  return values;
}

Trial::Trial(Scheduler& scheduler, DeviceState& device, size_t rows)
    : executor_{scheduler, limits_},
      schema_{{"k", {TypeId::kInt4}}, {"v", {TypeId::kInt8}}, {"f", {TypeId::kFloat8}}},
      columns_(schema_.size()) {
  for (size_t i = 0; i < columns_.size(); ++i) columns_[i].Reset(schema_[i].type);
  for (size_t row = 0; row < rows; ++row) {
    const auto [k, v, f] = TrialRow::At(row);
    columns_[0].Append(Int128{k});
    columns_[1].Append(v ? Value(Int128{*v}) : Value());
    columns_[2].Append(f);
  }
  query_.needs = Needs{.is_trial = true}.PinnedTo(device);
}

absl::Status Trial::Prepare(const std::string& sql, const std::vector<RowRange>& ranges) {
  ASSIGN_OR_RETURN(Plan plan, PlanStatement({sql, schema_}, limits_));
  ASSIGN_OR_RETURN(query_.prepared, engine::Prepare(std::move(plan)));
  batch_.Reset(columns_.size(), columns_[0].rows);
  for (size_t i = 0; i < columns_.size(); ++i) {
    RETURN_IF_ERROR(batch_.SetColumn(i, columns_[i].view()));
  }
  query_.source = batch_.source();
  query_.call_count = std::max<size_t>(ranges.size(), 1);
  query_.ranges = ranges;
  return absl::OkStatus();
}

absl::StatusOr<Answer> Trial::RunSmallCalls(const std::string& sql,
                                            const std::vector<RowRange>& ranges) {
  RETURN_IF_ERROR(Prepare(sql, ranges));
  Accumulator accumulator;
  QueryRun run(executor_);
  run.Start(query_);
  run.Finish(accumulator);
  RETURN_IF_ERROR(run.status());
  if (!run.answer().call_errors.empty()) return run.answer().call_errors[0].status;
  return std::move(run.answer());
}

absl::StatusOr<Answer> Trial::RunStagedCall(const std::string& sql) {
  RETURN_IF_ERROR(Prepare(sql, {}));
  StagedCall call;
  StagedCall::Attempt attempt;
  // Buffers that were made too small for it will be too small for any client's call of its size.
  if (call.Prepare(query_, 0, attempt, executor_.scheduler) != nullptr) return RunLargeCall(sql);
  AwaitedJob job;
  RETURN_IF_ERROR(call.Write(job.Begin()).status());
  job.Submit(executor_.scheduler);
  RETURN_IF_ERROR(job.Wait());
  ASSIGN_OR_RETURN(const bool runs_again, call.Recover(job.job().block, attempt));
  if (runs_again) return absl::InternalError("it finds too many groups");

  Accumulator accumulator;
  accumulator.Reset(call.plan(), {}, limits_);
  RETURN_IF_ERROR(accumulator.Add(0, call.EntriesIn(job.job().block), /*keys_are_new=*/true));
  AnswerBuilder builder(nullptr);
  builder.Reset(query_, limits_);
  builder.AddResult(accumulator);
  RETURN_IF_ERROR(builder.status());
  return std::move(builder.answer());
}

absl::StatusOr<Answer> Trial::RunWithDeviceStages(const std::string& sql) {
  RETURN_IF_ERROR(Prepare(sql, {}));
  const DeviceStages stages = ChooseDeviceStages(query_, 0, executor_.scheduler);
  AnswerBuilder builder(nullptr);
  builder.Reset(query_, limits_);
  Accumulator accumulator;
  accumulator.Reset(stages.PlanOf(query_), {}, limits_);
  LargeCall call(executor_.scheduler, query_, 0, accumulator, builder, stages);
  RETURN_IF_ERROR(call.AddRows(/*attempts=*/1));
  builder.AddResult(accumulator);
  RETURN_IF_ERROR(builder.status());
  return std::move(builder.answer());
}

absl::StatusOr<Answer> Trial::RunLargeCall(const std::string& sql) {
  RETURN_IF_ERROR(Prepare(sql, {}));
  BatchRun run(executor_);
  RETURN_IF_ERROR(run.Start(query_));
  RETURN_IF_ERROR(run.AddBatch());
  RETURN_IF_ERROR(run.Finish());
  return std::move(run.answer());
}

}  // namespace gpuagg::engine
