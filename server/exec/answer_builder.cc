#include "server/exec/answer_builder.h"

#include <numeric>

#include "server/base/status.h"
#include "server/result/memory.h"
#include "server/result/plain_calls.h"

namespace gpuagg::engine {
namespace {

// Well under gRPC's default limit on a message.
constexpr size_t kPartialStateBytes = kMiB;
// What a call's error takes, beyond its message.
constexpr size_t kErrorBytes = 96;

}  // namespace

void AnswerBuilder::Recycle() {
  RecycleColumns(answer_.columns);
  answer_ = {};
  claim_.Release();
}

void AnswerBuilder::Reset(const Query& query, const Limits& limits) {
  if (is_large()) Recycle();
  query_ = &query;
  limits_ = &limits;
  status_ = absl::OkStatus();
  calls_done_ = partial_bytes_ = 0;
  has_one_item_a_call_ = true;
  const Schema& outputs = query.plan().result_schema;
  answer_.columns.resize(query.wants_partial_states ? 0 : outputs.size());
  for (size_t i = 0; i < answer_.columns.size(); ++i) answer_.columns[i].Reset(outputs[i].type);
  answer_.partial_states.clear();
  answer_.call_indexes.clear();
  answer_.call_errors.clear();
  answer_.execution = {};
  explanation_.reset();
  if (query.plan().explain == Explain::kNo) return;
  explanation_ = std::make_unique<Explanation>(query);
  status_ = explanation_->Check();
}

void AnswerBuilder::AddResult(Accumulator& accumulator) {
  const size_t before = answer_.item_count();
  absl::Status status =
      explanation_ != nullptr
          ? explanation_->Write(accumulator, answer_.execution, answer_.columns[0])
      : query_->wants_partial_states
          ? accumulator.ExportPartialStates(kPartialStateBytes, answer_.partial_states)
          : accumulator.Finish(answer_.columns);
  if (!status.ok()) {
    if (query_->wants_partial_states) answer_.partial_states.resize(before);
    return AddError(std::move(status));
  }
  for (size_t i = before; i < answer_.partial_states.size(); ++i) {
    partial_bytes_ += answer_.partial_states[i].size();
  }
  EndCalls(1, answer_.item_count() - before);
}

void AnswerBuilder::AddRows(ResultPart rows) {
  const size_t count = rows[0].rows;
  if (answer_.item_count() == 0) {
    answer_.columns = std::move(rows);
  } else {
    AppendPart(rows, answer_.columns);
  }
  EndCalls(1, count);
}

void AnswerBuilder::AddError(absl::Status error) {
  const bool ends_query = IsBusy(error) || absl::IsUnavailable(error) || absl::IsCancelled(error) ||
                          absl::IsDeadlineExceeded(error) || error == OutOfMemory();
  if (query_->call_count == 1 || ends_query) return Fail(std::move(error));
  partial_bytes_ += kErrorBytes + error.message().size();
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

  const size_t bytes =
      partial_bytes_ + indexes.size() * sizeof(uint32_t) + BytesOf(answer_.columns);
  const result::ResultRoom room(limits_->max_result_bytes, &claim_);
  if (!room.Fits(bytes)) Fail(room.Refusal(bytes));
}

}  // namespace gpuagg::engine
