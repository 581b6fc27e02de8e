#include "server/result/output_stage.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/base/status.h"
#include "server/result/row_writer.h"
#include "server/scalar/evaluate.h"

namespace gpuagg::engine::result {
namespace {

// The largest LIMIT. Adding an OFFSET to it cannot wrap a size_t.
constexpr size_t kNoLimit = std::numeric_limits<int64_t>::max();
// A result with fewer rows is sent whole, even if it may be sent in parts.
constexpr size_t kMinRowsSentInParts = 4096;
// Final groups are sent before they take more than one in this many bytes of max_group_bytes.
constexpr size_t kBudgetPerHeldByte = 8;

absl::StatusOr<size_t> EvaluateRowCount(const std::optional<Expr>& expr, const char* clause,
                                        const char* state_if_negative, size_t if_null,
                                        std::span<const Value> parameters) {
  if (!expr) return if_null;
  ASSIGN_OR_RETURN(const Value value, Evaluate(*expr, {parameters}));
  const auto* count = std::get_if<Int128>(&value);
  if (count == nullptr) return if_null;
  if (*count < 0) {
    return WithSqlState(absl::InvalidArgumentError(absl::StrCat(clause, " must not be negative")),
                        state_if_negative);
  }
  return static_cast<size_t>(*count);
}

}  // namespace

absl::StatusOr<Window> EvaluateWindow(const Plan& plan, std::span<const Value> parameters) {
  const Stage& stage = plan.last_stage();
  ASSIGN_OR_RETURN(
      const size_t offset,
      EvaluateRowCount(stage.offset, "OFFSET", sql_state::kInvalidRowCountInResultOffsetClause, 0,
                       parameters));
  ASSIGN_OR_RETURN(const size_t limit,
                   EvaluateRowCount(stage.limit, "LIMIT", sql_state::kInvalidRowCountInLimitClause,
                                    kNoLimit, parameters));
  return Window{offset, offset + limit};
}

void OutputStage::Reset(ResultRoom room) {
  evaluator_.Clear();
  rows_.Clear();
  room_ = room;
  sink_ = nullptr;
  rows_gone_ = rows_after_last_drop_ = rows_passed_ = 0;
  groups_to_send_ = kMaxRowsSortedUnasked + 1;
  last_sort_value_.reset();
}

absl::Status OutputStage::Finish(std::span<Column> columns) {
  ASSIGN_OR_RETURN(const Window window, RemainingWindow());
  if (window.begin == window.end) return absl::OkStatus();
  RETURN_IF_ERROR(ChooseRows(window.end));
  if (window.begin >= rows_.size() || columns.empty()) return absl::OkStatus();

  const std::span rows = rows_.span().subspan(window.begin);
  if (sink_ != nullptr && (rows.size() >= kMinRowsSentInParts || rows_gone_ > 0)) {
    return SendRows(groups_, rows, evaluator_, *sink_, room_);
  }
  const size_t rows_before = columns[0].rows;
  absl::Status status = AppendRows(groups_, rows, evaluator_, columns, room_);
  if (!status.ok()) {
    for (Column& column : columns) column.Truncate(rows_before);
  }
  return status;
}

absl::Status OutputStage::SendFinalGroups() {
  if (sink_ == nullptr || groups_.plan->outputs.empty()) return absl::OkStatus();
  const Stage& stage = groups_.plan->last_stage();
  const bool are_rows = groups_.selected.size() > 0;
  // Under LIMIT or OFFSET, groups come in key order.
  const bool needs_all =
      stage.distinct || !stage.order_by.empty() ||
      (!are_rows && (groups_.plan->selects_rows() || stage.limit || stage.offset));
  const bool is_crowded =
      groups_.budget.used_bytes() > groups_.budget.limit_bytes() / kBudgetPerHeldByte;
  if (needs_all || (groups_.size() < groups_to_send_ && !is_crowded)) return absl::OkStatus();
  // The first part leaves soon, and later ones keep all threads busy.
  groups_to_send_ = std::min(2 * groups_to_send_,
                             std::max(RowsToFillThreads(*groups_.plan), 2 * kMaxRowsSortedUnasked));

  ASSIGN_OR_RETURN(const Window window, RemainingWindow());
  RETURN_IF_ERROR(FilterRows());
  if (!are_rows && rows_gone_ == 0 && rows_.size() <= kMaxRowsSortedUnasked) {
    groups_.kept.Retain(rows_.span());
    rows_.Truncate(0);
    return absl::OkStatus();
  }
  const std::span rows = rows_.span().first(std::min(window.end, rows_.size()));
  RETURN_IF_ERROR(SendRows(groups_, rows.subspan(std::min(window.begin, rows.size())), evaluator_,
                           *sink_, room_));
  rows_gone_ += rows.size();
  rows_after_last_drop_ = 0;
  rows_.Truncate(0);
  groups_.kept.Retain({});
  return groups_.selected.Retain({}) ? absl::OkStatus() : groups_.budget.Refusal();
}

absl::StatusOr<bool> OutputStage::DropRowsPastLimit() {
  const Stage& stage = groups_.plan->last_stage();
  if (!groups_.plan->selects_rows() || !stage.limit) return false;
  ASSIGN_OR_RETURN(const Window window, RemainingWindow());
  if (window.begin == window.end) return true;

  const bool earliest_rows_win = stage.sink == Sink::kRows;
  if (groups_.size() < window.end) return false;
  const size_t sure_rows =
      stage.distinct || !stage.filters.empty() ? rows_after_last_drop_ : groups_.size();
  if (earliest_rows_win && sure_rows >= window.end) return true;
  // Waiting until the rows have doubled keeps the work linear, however often this is called.
  if (groups_.size() < 2 * rows_after_last_drop_) return false;

  RETURN_IF_ERROR(ChooseRows(window.end));
  if (!earliest_rows_win && rows_.size() == window.end) {
    const Expr& first_key = stage.order_by[0].expr;
    Cell cell;
    evaluator_.Evaluate(first_key, rows_.span().last(1), &cell);
    RETURN_IF_ERROR(evaluator_.TakeError());
    AssignCell(cell, first_key.type, last_sort_value_.emplace());
  }
  RETURN_IF_ERROR(RetainRows());
  rows_.Clear();
  rows_after_last_drop_ = groups_.size();
  return earliest_rows_win && groups_.size() == window.end;
}

absl::Status OutputStage::RetainRows() {
  if (groups_.selected.size() > 0) {
    std::ranges::sort(rows_.span());
    return groups_.selected.Retain(rows_.span()) ? absl::OkStatus() : groups_.budget.Refusal();
  }
  std::unique_ptr<GroupTable>& table = groups_.tables[0];
  auto kept = std::make_unique<GroupTable>(groups_.budget);
  kept->Configure(table->scan());
  for (const GroupId row : rows_.span()) {
    if (!kept->CopyGroup(*table, row)) return groups_.budget.Refusal();
  }
  table = std::move(kept);
  return absl::OkStatus();
}

absl::StatusOr<Window> OutputStage::RemainingWindow() const {
  ASSIGN_OR_RETURN(const Window window, EvaluateWindow(*groups_.plan, groups_.parameters));
  return Window{window.begin - std::min(window.begin, rows_gone_), window.end - rows_gone_};
}

absl::Status OutputStage::FilterRows() {
  evaluator_.Clear();
  rows_.Truncate(0);
  if (!evaluator_.Prepare() || !rows_.Extend(groups_.size())) return groups_.budget.Refusal();
  std::iota(rows_.data(), rows_.data() + rows_.size(), 0);
  for (const Expr& filter : groups_.plan->last_stage().filters) {
    RETURN_IF_ERROR(ApplyFilter(filter));
  }
  rows_passed_ = rows_.size();
  return absl::OkStatus();
}

absl::Status OutputStage::ChooseRows(size_t keep) {
  const Stage& stage = groups_.plan->last_stage();
  RETURN_IF_ERROR(FilterRows());
  if (stage.distinct) RETURN_IF_ERROR(sorter_.DropDuplicates(groups_.plan->outputs, rows_));
  if (groups_.selected.size() > 0 && stage.order_by.empty() && !stage.distinct) {
    rows_.Truncate(std::min(keep, rows_.size()));  // they are in order already
    return absl::OkStatus();
  }
  const bool ordered = stage.sink != Sink::kRows || stage.limit || stage.offset ||
                       groups_.plan->selects_rows() ||
                       rows_gone_ + rows_.size() <= kMaxRowsSortedUnasked;
  return ordered ? sorter_.Sort(stage.order_by, keep, rows_) : absl::OkStatus();
}

absl::Status OutputStage::ApplyFilter(const Expr& condition) {
  size_t kept = 0;
  Cell cells[kCellBatch];
  for (size_t first = 0; first < rows_.size(); first += kCellBatch) {
    const std::span batch = rows_.span().subspan(first, std::min(kCellBatch, rows_.size() - first));
    evaluator_.Evaluate(condition, batch, cells);
    for (size_t i = 0; i < batch.size(); ++i) {
      if (cells[i].number != 0) rows_[kept++] = batch[i];
    }
  }
  rows_.Truncate(kept);
  return evaluator_.TakeError();
}

}  // namespace gpuagg::engine::result
