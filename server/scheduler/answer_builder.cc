#include "server/scheduler/answer_builder.h"

#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/result/memory.h"
#include "server/result/plain_calls.h"

namespace gpuagg::engine {
namespace {

// Well under gRPC's default limit on a message.
constexpr size_t kPartialStateBytes = kMiB;

}  // namespace

void Recycle(Answer& answer) {
  for (Column& column : answer.columns) {
    result::Recycle(column.values);
    result::Recycle(column.offsets);
  }
  answer = {};
}

void AnswerBuilder::Reset(const Query& query, const Limits& limits) {
  query_ = &query;
  limits_ = &limits;
  status_ = absl::OkStatus();
  calls_done_ = partial_bytes_ = 0;
  has_one_item_a_call_ = true;
  const std::vector<Output>& outputs = query.plan().outputs;
  answer_.columns.resize(query.wants_partial_states ? 0 : outputs.size());
  for (size_t i = 0; i < answer_.columns.size(); ++i)
    answer_.columns[i].Reset(outputs[i].expr.type);
  answer_.partial_states.clear();
  answer_.call_indexes.clear();
  answer_.call_errors.clear();
  answer_.execution = {};
}

size_t AnswerBuilder::item_count() const {
  return answer_.columns.empty() ? answer_.partial_states.size() : answer_.columns[0].rows;
}

void AnswerBuilder::AddResult(Accumulator& accumulator) {
  const size_t before = item_count();
  absl::Status status =
      query_->wants_partial_states
          ? accumulator.ExportPartialStates(kPartialStateBytes, answer_.partial_states)
          : accumulator.Finish(answer_.columns);
  if (!status.ok()) {
    if (query_->wants_partial_states) answer_.partial_states.resize(before);
    return AddError(std::move(status));
  }
  for (size_t i = before; i < answer_.partial_states.size(); ++i) {
    partial_bytes_ += answer_.partial_states[i].size();
  }
  EndCalls(1, item_count() - before);
}

void AnswerBuilder::AddError(absl::Status error) {
  if (query_->call_count == 1) return Fail(std::move(error));
  partial_bytes_ += error.message().size();
  answer_.call_errors.push_back({static_cast<uint32_t>(calls_done_), std::move(error)});
  EndCalls(1, 0);
}

size_t AnswerBuilder::AddPlainCalls(const Entries& entries) {
  const size_t calls =
      FinishPlainCalls(query_->plan(), entries, answer_.columns, limits_->max_result_bytes);
  EndCalls(calls, 1);
  return calls;
}

void AnswerBuilder::EndCalls(size_t calls, size_t items_each) {
  std::vector<uint32_t>& indexes = answer_.call_indexes;
  if (has_one_item_a_call_ && items_each != 1 && query_->call_count > 1) {
    has_one_item_a_call_ = false;
    indexes.resize(calls_done_);
    std::iota(indexes.begin(), indexes.end(), 0);
  }
  for (size_t i = 0; i < calls && !has_one_item_a_call_; ++i) {
    indexes.insert(indexes.end(), items_each, static_cast<uint32_t>(calls_done_ + i));
  }
  calls_done_ += calls;

  size_t bytes = partial_bytes_;
  for (const Column& column : answer_.columns) bytes += column.bytes();
  if (bytes > limits_->max_result_bytes) {
    Fail(absl::ResourceExhaustedError(absl::StrCat("the result is larger than the limit of ",
                                                   limits_->max_result_bytes, " bytes")));
  }
}

}  // namespace gpuagg::engine
