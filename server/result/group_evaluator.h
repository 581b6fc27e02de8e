#pragma once

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "server/plan/expression.h"
#include "server/result/cell.h"
#include "server/result/groups.h"
#include "server/result/value_counts.h"

namespace gpuagg::engine::result {

// Evaluates the expressions of a group, finalising only the aggregates that they name.
class GroupEvaluator {
 public:
  // `budget` pays for the texts and numerics that expressions make.
  GroupEvaluator(Groups& groups, MemoryBudget& budget)
      : groups_(groups), budget_(budget), texts_(budget) {}

  void Clear();
  // Runs the stages between the scans and the last.
  // REQUIRES: Clear() came after the groups' last change.
  [[nodiscard]] bool Prepare();

  // Gives a cell for each group. One that fails is NULL, and leaves its error for TakeError().
  void Evaluate(const Expr& expr, std::span<const GroupId> groups, Cell* cells);

  // Frees what the cells given so far point to.
  void ReleaseCells() { texts_.Clear(); }

  // Records an error for TakeError().
  void Fail(const absl::Status& status);
  bool has_error() const { return !error_.ok(); }
  // Takes the least of the recorded errors, so that the order of groups cannot matter.
  absl::Status TakeError() { return std::exchange(error_, absl::OkStatus()); }

 private:
  friend class ThreadEvaluators;

  // These return whether every group succeeded.
  bool EvaluateLeaf(const Expr& leaf, std::span<const GroupId> groups, Cell* cells);
  bool FinalizeStates(const Aggregate& aggregate, std::span<const GroupId> groups, Cell* cells);
  bool FinalizeValues(const Aggregate& aggregate, std::span<const GroupId> groups, Cell* cells);

  // For an aggregate of the group's values. `fraction` is null if it has none, or that is NULL.
  absl::StatusOr<Cell> FromValues(const Aggregate& aggregate, const double* fraction,
                                  GroupId group);
  // For a continuous percentile whose two values the device has selected: see FoldScans().
  Cell InterpolateStates(const Aggregate& aggregate, double fraction, GroupId group) const;
  // For an aggregate with states whose value is an unconstrained numeric.
  absl::StatusOr<Value> FinalizeNumeric(const Aggregate& aggregate, GroupId group) const;

  bool HasCells(const Expr& leaf) const;
  void FindLeaves(const Expr& expr);
  Cell EvaluateTree(const Expr& expr, GroupId group);
  Cell ToCell(const Value& value);

  Groups& groups_;
  MemoryBudget& budget_;
  // One for each stage between the scans and the last.
  std::vector<std::unique_ptr<ValueCounts>> value_counts_;
  const GroupEvaluator* prepared_ = this;  // whose value_counts_ it reads
  std::vector<const Expr*> leaves_;
  std::vector<Value> keys_;
  std::vector<Value> aggregates_;
  Arena texts_;  // the texts and unconstrained numerics that expressions have made
  absl::Status error_;
};

// An evaluator for each of several threads. The first is the one that was prepared.
class ThreadEvaluators {
 public:
  ThreadEvaluators(GroupEvaluator& prepared, size_t threads);

  size_t size() const { return 1 + helpers_.size(); }
  GroupEvaluator& operator[](size_t thread) {
    return thread == 0 ? prepared_ : helpers_[thread - 1]->evaluator;
  }
  // Takes the least of all their errors.
  absl::Status TakeError();

 private:
  struct Helper {
    Helper(GroupEvaluator& prepared, MemoryBudget share)
        : budget(share), evaluator(prepared.groups_, budget) {
      evaluator.prepared_ = &prepared;
    }

    MemoryBudget budget;
    GroupEvaluator evaluator;
  };

  GroupEvaluator& prepared_;
  std::vector<std::unique_ptr<Helper>> helpers_;
};

}  // namespace gpuagg::engine::result
