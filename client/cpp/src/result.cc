#include "gpuagg/result.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cpp/src/answer.h"
#include "client/cpp/src/check.h"
#include "client/cpp/src/errors.h"
#include "client/cpp/src/layout.h"

namespace gpuagg {
namespace internal {

void Answer::Clear() {
  is_too_large = false;
  row_count = 0;
  column_count = 0;
  partial_states.clear();
  call_indexes.clear();
  call_errors.clear();
}

size_t Answer::bytes() const {
  size_t bytes = 0;
  for (size_t i = 0; i < column_count; ++i) {
    const ColumnView column = columns[i].view();
    bytes += std::max<size_t>(WidthOf(column.type()), sizeof(int32_t)) * row_count +
             column.buffers().text.size();
  }
  for (const std::string& states : partial_states) bytes += states.size();
  return bytes;
}

absl::StatusOr<Result> ResultAccess::Make(std::shared_ptr<const Answer> answer, size_t call_count) {
  const size_t items = answer->item_count();
  const bool fits = answer->call_indexes.empty()
                        ? call_count == 1 || items == 0 || items == call_count
                        : answer->call_indexes.size() == items;
  if (!fits || (answer->row_count > 0 && !answer->partial_states.empty())) {
    return ProtocolViolation("the server's reply does not match the request's calls");
  }
  if (call_count == 1 && !answer->call_errors.empty()) return answer->call_errors[0].error;
  Result result;
  result.answer_ = std::move(answer);
  result.call_count_ = call_count;
  result.count_ = items;
  return result;
}

const absl::Status* ResultAccess::ErrorOfCall(const Result& whole, size_t index) {
  const auto& errors = whole.answer_->call_errors;
  const auto found = std::ranges::lower_bound(errors, index, {}, &Answer::CallError::call_index);
  return found != errors.end() && found->call_index == index ? &found->error : nullptr;
}

void ResultAccess::SelectCall(const Result& whole, size_t index, Result& part) {
  if (whole.call_count_ == 1) return;
  const std::vector<uint32_t>& indexes = whole.answer_->call_indexes;
  part.call_count_ = 1;
  if (!indexes.empty()) {
    const auto [begin, end] = std::equal_range(indexes.begin(), indexes.end(), index);
    part.first_ = begin - indexes.begin();
    part.count_ = end - begin;
  } else if (whole.count_ > 0) {
    part.first_ = index;
    part.count_ = 1;
  }
}

}  // namespace internal

size_t Result::row_count() const { return answer_->partial_states.empty() ? count_ : 0; }

size_t Result::column_count() const { return answer_->column_count; }

ColumnView Result::column(size_t index) const {
  internal::Require(index < column_count(), "column past the end of a result");
  return answer_->columns[index].view().Slice(first_, count_);
}

absl::Span<const std::string> Result::partial_states() const {
  if (answer_->partial_states.empty()) return {};
  return absl::MakeConstSpan(answer_->partial_states).subspan(first_, count_);
}

size_t Result::failed_call_count() const {
  return call_count_ == 1 ? 0 : answer_->call_errors.size();
}

absl::StatusOr<Result> Result::call(size_t index) const {
  if (index >= call_count_) {
    return absl::OutOfRangeError(absl::StrCat("no call ", index, " among ", call_count_));
  }
  if (call_count_ == 1) return *this;
  if (const absl::Status* error = internal::ResultAccess::ErrorOfCall(*this, index)) return *error;
  Result part = *this;
  internal::ResultAccess::SelectCall(*this, index, part);
  return part;
}

const Execution& Result::execution() const { return answer_->execution; }

}  // namespace gpuagg
