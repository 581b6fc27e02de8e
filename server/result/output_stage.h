#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/data/column.h"
#include "server/result/group_evaluator.h"
#include "server/result/groups.h"
#include "server/result/sorter.h"

namespace gpuagg::engine::result {

// Up to this many rows come in key order even if the query asks for none.
inline constexpr size_t kMaxRowsSortedUnasked = 65536;

// Runs a plan's last stage: HAVING, DISTINCT, ORDER BY, OFFSET, LIMIT and the outputs.
class OutputStage {
 public:
  explicit OutputStage(Groups& groups)
      : groups_(groups),
        evaluator_(groups, groups.budget),
        sorter_(groups, evaluator_),
        rows_(groups.budget) {}

  void Reset();

  // See Accumulator.
  absl::Status Finish(std::span<Column> columns, ResultRoom room);
  absl::StatusOr<bool> DropRowsPastLimit();
  const std::optional<Value>& last_sort_value() const { return last_sort_value_; }
  // How many groups passed the stage's filters in Finish().
  size_t rows_passed() const { return rows_passed_; }

 private:
  // The positions that OFFSET and LIMIT let through.
  struct RowRange {
    size_t begin;
    size_t end;
  };

  absl::StatusOr<RowRange> EvaluateRange() const;
  // Makes rows_ the first `keep` groups of the result, in order. REQUIRES: keep > 0.
  absl::Status ChooseRows(size_t keep);
  absl::Status ApplyFilter(const Expr& condition);

  Groups& groups_;
  GroupEvaluator evaluator_;
  Sorter sorter_;
  Buffer<GroupId> rows_;
  size_t rows_after_last_drop_ = 0;
  size_t rows_passed_ = 0;
  std::optional<Value> last_sort_value_;
};

}  // namespace gpuagg::engine::result
