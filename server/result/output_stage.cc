#include "server/result/output_stage.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "server/base/status.h"
#include "server/scalar/evaluate.h"

namespace gpuagg::engine::result {
namespace {

// The largest LIMIT. Adding an OFFSET to it cannot wrap a size_t.
constexpr size_t kNoLimit = std::numeric_limits<int64_t>::max();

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

void OutputStage::Reset() {
  evaluator_.Clear();
  rows_.Clear();
  rows_after_last_drop_ = rows_passed_ = 0;
  last_sort_value_.reset();
}

absl::Status OutputStage::Finish(std::span<Column> columns, ResultRoom room) {
  ASSIGN_OR_RETURN(const RowRange range, EvaluateRange());
  if (range.begin == range.end) return absl::OkStatus();
  RETURN_IF_ERROR(ChooseRows(range.end));
  if (range.begin >= rows_.size() || columns.empty()) return absl::OkStatus();

  const size_t rows_before = columns[0].rows;
  absl::Status status =
      AppendRows(groups_, rows_.span().subspan(range.begin), evaluator_, columns, room);
  if (!status.ok()) {
    for (Column& column : columns) column.Truncate(rows_before);
  }
  return status;
}

absl::StatusOr<bool> OutputStage::DropRowsPastLimit() {
  const Stage& stage = groups_.plan->last_stage();
  if (!groups_.plan->selects_rows() || !stage.limit) return false;
  ASSIGN_OR_RETURN(const RowRange range, EvaluateRange());
  if (range.begin == range.end) return true;

  std::unique_ptr<GroupTable>& table = groups_.tables[0];
  const bool earliest_rows_win = stage.sink == Sink::kRows;
  if (table->size() < range.end) return false;
  const size_t sure_rows =
      stage.distinct || !stage.filters.empty() ? rows_after_last_drop_ : table->size();
  if (earliest_rows_win && sure_rows >= range.end) return true;
  // Waiting until the rows have doubled keeps the work linear, however often this is called.
  if (table->size() < 2 * rows_after_last_drop_) return false;

  RETURN_IF_ERROR(ChooseRows(range.end));
  if (!earliest_rows_win && rows_.size() == range.end) {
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
  return earliest_rows_win && table->size() == range.end;
}

absl::StatusOr<OutputStage::RowRange> OutputStage::EvaluateRange() const {
  const Stage& stage = groups_.plan->last_stage();
  ASSIGN_OR_RETURN(
      const size_t offset,
      EvaluateRowCount(stage.offset, "OFFSET", sql_state::kInvalidRowCountInResultOffsetClause, 0,
                       groups_.parameters));
  ASSIGN_OR_RETURN(const size_t limit,
                   EvaluateRowCount(stage.limit, "LIMIT", sql_state::kInvalidRowCountInLimitClause,
                                    kNoLimit, groups_.parameters));
  return RowRange{offset, offset + limit};
}

absl::Status OutputStage::ChooseRows(size_t keep) {
  const Stage& stage = groups_.plan->last_stage();
  evaluator_.Clear();
  if (!evaluator_.Prepare() || !rows_.Resize(groups_.size())) return groups_.budget.Refusal();
  std::iota(rows_.data(), rows_.data() + rows_.size(), 0);
  for (const Expr& filter : stage.filters) RETURN_IF_ERROR(ApplyFilter(filter));
  rows_passed_ = rows_.size();
  if (stage.distinct) RETURN_IF_ERROR(sorter_.DropDuplicates(groups_.plan->outputs, rows_));

  const bool ordered = stage.sink != Sink::kRows || stage.limit || stage.offset ||
                       groups_.plan->selects_rows() || rows_.size() <= kMaxRowsSortedUnasked;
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
