#pragma once

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "server/plan/plan.h"
#include "server/sql/bind/aggregates.h"

namespace gpuagg::engine::sql {

// Collects a statement's aggregates, and writes the scans, states and aggregates of its plan. Equal
// ones are shared, and those that constants fold away are left out.
class Aggregation {
 public:
  explicit Aggregation(Builder& builder) : b_(builder) {}

  // A call of grouping(), and the leaf that stands for it until there are groups.
  struct GroupingCall {
    Terms args;
    const Term* leaf;
  };

  bool empty() const { return recipes_.empty(); }
  // Whether some aggregate needs the values of each group, and not just states.
  bool needs_values() const;

  const Term* AddGroupingCall(Terms args, int at);
  const std::vector<GroupingCall>& grouping_calls() const { return grouping_calls_; }

  // Returns the leaf that stands for the aggregate. `origin` is as in Placements::aggregates.
  const Term* Add(AggregateRecipe recipe, int at, int origin);

  // Converts an unconstrained numeric to the float8 that a result holds it in.
  const Term* AsFloat(const Term* term, const Plan& plan);

  // Writes the plan's first stage, without states.
  absl::Status StartScan(Terms filters, Terms keys, Plan& plan);

  // Expands an expression of a group, and adds to the plan what its aggregates need.
  absl::StatusOr<Expr> Emit(const Term* term, Plan& plan);

  // REQUIRES: every expression has been emitted.
  std::multimap<int, Placements::OfAggregate> placements() const;

 private:
  // Identifies an aggregate, a state or a scan by its kind and the ids of its terms.
  using Signature = std::vector<int>;

  const Term* AddLeaf(AggregateRecipe recipe, int at);
  absl::Status AddAggregatesOf(Expr& expr, Plan& plan);
  absl::StatusOr<Aggregate> Lower(const AggregateRecipe& recipe, Plan& plan);
  absl::StatusOr<int> StateFor(const StateRecipe& recipe, Stage& scan);
  absl::StatusOr<int> CountingScanFor(const AggregateRecipe& recipe, Plan& plan);
  absl::StatusOr<std::vector<Expr>> EmitPerRow(const Terms& terms);

  Builder& b_;
  std::vector<AggregateRecipe> recipes_;
  // By index into recipes_: the same aggregate of a padded argument, which is quicker to compute.
  absl::flat_hash_map<int, int> padded_recipes_;
  std::vector<std::pair<int, int>> origins_;  // an origin, and the index of a recipe that it has
  std::vector<GroupingCall> grouping_calls_;
  Terms filters_;
  Terms keys_;
  absl::flat_hash_map<Signature, int> recipe_indexes_;
  absl::flat_hash_map<Signature, int> grouping_call_indexes_;
  // Indexes into the plan.
  absl::flat_hash_map<int, int> aggregate_indexes_;
  absl::flat_hash_map<Signature, int> state_indexes_;
  absl::flat_hash_map<Signature, int> scan_indexes_;
};

}  // namespace gpuagg::engine::sql
