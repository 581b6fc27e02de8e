#pragma once

#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/exec/answer_builder.h"
#include "server/exec/executor.h"
#include "server/exec/large_call.h"
#include "server/exec/query.h"
#include "server/exec/selection.h"
#include "server/result/accumulator.h"

namespace gpuagg::engine {

// Answers one call whose input arrives as any number of batches and partial states. Its memory is
// bounded by the groups. The methods block, and must run in a RequestScope that has claim().
class BatchRun {
 public:
  explicit BatchRun(Executor& executor) : executor_(executor), builder_(executor.working_memory) {}

  Claim& claim() { return builder_.claim(); }

  // The query must outlive the run.
  absl::Status Start(const Query& query);
  // Adds the rows of the query's source, which the caller may then replace. Earlier batches are
  // gone, so if a device fails this batch runs again on the others.
  absl::Status AddBatch();
  absl::Status MergePartialStates(absl::string_view states);
  absl::Status Finish();

  Answer& answer() { return builder_.answer(); }
  // Frees the answer, once it has been sent.
  void Recycle() { builder_.Recycle(); }

 private:
  absl::Status NoteStrategy();
  absl::Status AddRows();

  Executor& executor_;
  AnswerBuilder builder_;  // first, since its claim must outlive the charges of the rest
  std::vector<Value> parameters_;
  Accumulator accumulator_;
  std::optional<LargeCall> call_;
  std::optional<Selection> selection_;  // if set, it takes the batches instead
};

}  // namespace gpuagg::engine
