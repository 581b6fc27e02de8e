#include "server/result/finisher.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/base/status.h"
#include "server/result/append_rows.h"
#include "server/scalar/evaluate.h"

namespace gpuagg::engine::result {
namespace {

// As large as a LIMIT can be, so that adding an OFFSET cannot wrap.
constexpr size_t kNoLimit = std::numeric_limits<int64_t>::max();

absl::StatusOr<size_t> EvaluateRowCount(const std::optional<Expr>& expr, const char* clause,
                                        size_t if_null, std::span<const Value> parameters) {
  if (!expr) return if_null;
  ASSIGN_OR_RETURN(const Value value, Evaluate(*expr, {parameters}));
  const auto* count = std::get_if<Int128>(&value);
  if (count == nullptr) return if_null;
  if (*count < 0) return absl::InvalidArgumentError(absl::StrCat(clause, " must not be negative"));
  return static_cast<size_t>(*count);
}

}  // namespace

void Finisher::Reset() {
  evaluator_.Clear();
  rows_.Clear();
  rows_after_last_drop_ = rows_passed_ = 0;
  last_sort_value_.reset();
}

absl::Status Finisher::Finish(std::span<Column> columns, ResultRoom room) {
  ASSIGN_OR_RETURN(const Window window, EvaluateWindow());
  if (window.begin == window.end) return absl::OkStatus();
  RETURN_IF_ERROR(ChooseRows(window.end));
  if (window.begin >= rows_.size() || columns.empty()) return absl::OkStatus();

  const size_t rows_before = columns[0].rows;
  absl::Status status =
      AppendRows(groups_, rows_.span().subspan(window.begin), evaluator_, columns, room);
  if (!status.ok()) {
    for (Column& column : columns) column.Truncate(rows_before);
  }
  return status;
}

absl::StatusOr<bool> Finisher::DropRowsPastLimit() {
  const Stage& stage = groups_.plan->last_stage();
  if (!groups_.plan->selects_rows() || !stage.limit) return false;
  ASSIGN_OR_RETURN(const Window window, EvaluateWindow());
  if (window.begin == window.end) return true;

  std::unique_ptr<GroupTable>& table = groups_.tables[0];
  const bool earliest_rows_win = stage.sink == Sink::kRows;
  if (table->size() < window.end) return false;
  const size_t sure_rows =
      stage.distinct || !stage.filters.empty() ? rows_after_last_drop_ : table->size();
  if (earliest_rows_win && sure_rows >= window.end) return true;
  // Waiting until the rows have doubled keeps the work linear, however often this is called.
  if (table->size() < 2 * rows_after_last_drop_) return false;

  RETURN_IF_ERROR(ChooseRows(window.end));
  if (!earliest_rows_win && rows_.size() == window.end) {
    const Expr& first_key = stage.order_by[0].expr;
    Cell cell;
    evaluator_.Evaluate(first_key, rows_.span().last(1), &cell);
    RETURN_IF_ERROR(evaluator_.TakeError());
    AssignCell(cell, first_key.type, last_sort_value_.emplace());
  }
  auto kept = std::make_unique<GroupTable>(groups_.budget);
  kept->Configure(table->scan());
  for (const GroupId row : rows_.span()) {
    if (!kept->CopyGroup(*table, row)) return groups_.budget.Refusal();
  }
  table = std::move(kept);
  rows_.Clear();
  rows_after_last_drop_ = table->size();
  return earliest_rows_win && table->size() == window.end;
}

absl::StatusOr<Finisher::Window> Finisher::EvaluateWindow() const {
  const Stage& stage = groups_.plan->last_stage();
  ASSIGN_OR_RETURN(const size_t offset,
                   EvaluateRowCount(stage.offset, "OFFSET", 0, groups_.parameters));
  ASSIGN_OR_RETURN(const size_t limit,
                   EvaluateRowCount(stage.limit, "LIMIT", kNoLimit, groups_.parameters));
  return Window{offset, offset + limit};
}

absl::Status Finisher::ChooseRows(size_t keep) {
  const Stage& stage = groups_.plan->last_stage();
  evaluator_.Clear();
  if (!evaluator_.Prepare() || !rows_.Resize(groups_.size())) {
    return groups_.budget.Refusal();
  }
  std::iota(rows_.data(), rows_.data() + rows_.size(), 0);
  for (const Expr& filter : stage.filters) RETURN_IF_ERROR(ApplyFilter(filter));
  rows_passed_ = rows_.size();
  if (stage.distinct) RETURN_IF_ERROR(sorter_.DropDuplicates(groups_.plan->outputs, rows_));

  const bool ordered = stage.sink != Sink::kRows || stage.limit || stage.offset ||
                       groups_.plan->selects_rows() || rows_.size() <= kMaxRowsSortedUnasked;
  return ordered ? sorter_.Sort(stage.order_by, keep, rows_) : absl::OkStatus();
}

absl::Status Finisher::ApplyFilter(const Expr& condition) {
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
