#include "server/exec/batch_run.h"

#include "server/base/status.h"

namespace gpuagg::engine {

absl::Status BatchRun::Start(const Query& query) {
  query.ReadParameters(0, parameters_);
  builder_.Reset(query, executor_.limits);
  RETURN_IF_ERROR(builder_.status());
  accumulator_.Reset(query.plan(), parameters_, executor_.limits, &claim());
  call_.emplace(executor_.scheduler, query, 0, accumulator_, builder_);
  if (Selection::Suits(query, 0)) {
    selection_.emplace(executor_.scheduler, query, 0, accumulator_, builder_);
  }
  if (builder_.explanation() == nullptr) return absl::OkStatus();
  RETURN_IF_ERROR(NoteStrategy());
  builder_.explanation()->StopClock();
  return absl::OkStatus();
}

absl::Status BatchRun::NoteStrategy() {
  static constexpr char kReason[] = "its rows arrive in batches";
  Explanation& explanation = *builder_.explanation();
  explanation.StartClock();
  explanation.KeepSource();
  return explanation.NoteStrategy({Strategy::Kind::kDedicatedScan, kReason, kReason},
                                  executor_.scheduler);
}

absl::Status BatchRun::AddRows() {
  if (selection_) return selection_->AddRows();
  return call_->AddRows(/*attempts=*/executor_.scheduler.devices().all().size());
}

absl::Status BatchRun::AddBatch() {
  Explanation* explanation = builder_.explanation();
  if (explanation == nullptr) return AddRows();
  RETURN_IF_ERROR(NoteStrategy());
  if (explanation->analyzes()) RETURN_IF_ERROR(AddRows());
  explanation->StopClock();
  return absl::OkStatus();
}

absl::Status BatchRun::MergePartialStates(absl::string_view states) {
  if (builder_.explanation() != nullptr) {
    return absl::InvalidArgumentError("EXPLAIN cannot merge partial states; send it batches");
  }
  call_->NoteMergedStates();
  return accumulator_.MergePartialStates(states);
}

absl::Status BatchRun::Finish() {
  if (builder_.explanation() != nullptr) builder_.explanation()->StartClock();
  builder_.AddResult(accumulator_);
  return builder_.status();
}

}  // namespace gpuagg::engine
