#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/data/column.h"
#include "server/result/group_evaluator.h"
#include "server/result/groups.h"
#include "server/result/parts.h"
#include "server/result/sorter.h"

namespace gpuagg::engine::result {

// Up to this many rows come in key order even if the query asks for none.
inline constexpr size_t kMaxRowsSortedUnasked = 65536;

// The rows of a result that OFFSET and LIMIT let through, counted from 0.
struct Window {
  size_t begin = 0;
  size_t end = 0;
};

absl::StatusOr<Window> EvaluateWindow(const Plan& plan, std::span<const Value> parameters);

// Runs a plan's last stage: HAVING, DISTINCT, ORDER BY, OFFSET, LIMIT and the outputs.
class OutputStage {
 public:
  explicit OutputStage(Groups& groups)
      : groups_(groups),
        evaluator_(groups, groups.budget),
        sorter_(groups, evaluator_),
        rows_(groups.budget) {}

  void Reset(ResultRoom room);
  const ResultRoom& room() const { return room_; }

  // See Accumulator.
  void SendPartsTo(const PartSink& sink) { sink_ = &sink; }
  absl::Status Finish(std::span<Column> columns);
  absl::StatusOr<bool> DropRowsPastLimit();
  const std::optional<Value>& last_sort_value() const { return last_sort_value_; }
  // How many groups passed the stage's filters in Finish().
  size_t rows_passed() const { return rows_passed_; }

  // If enough groups have gathered and their order allows it, sends them and forgets them.
  // REQUIRES: nothing will be added to the selected rows or kept entries that are there.
  absl::Status SendFinalGroups();

 private:
  // What is left of the window, counted from the first group that is held.
  absl::StatusOr<Window> RemainingWindow() const;
  // Makes rows_ the groups that pass the filters.
  absl::Status FilterRows();
  // Makes rows_ the first `keep` groups of the result, in order. REQUIRES: keep > 0.
  absl::Status ChooseRows(size_t keep);
  absl::Status ApplyFilter(const Expr& condition);
  // Forgets the groups of a selection that are not in rows_.
  absl::Status RetainRows();

  Groups& groups_;
  GroupEvaluator evaluator_;
  Sorter sorter_;
  Buffer<GroupId> rows_;
  ResultRoom room_{0, nullptr};
  const PartSink* sink_ = nullptr;
  size_t rows_gone_ = 0;       // that have been sent, or skipped for OFFSET
  size_t groups_to_send_ = 0;  // how many SendFinalGroups() waits for
  size_t rows_after_last_drop_ = 0;
  size_t rows_passed_ = 0;
  std::optional<Value> last_sort_value_;
};

}  // namespace gpuagg::engine::result
