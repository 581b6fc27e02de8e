#pragma once

#include <bitset>
#include <cstddef>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/plan/plan.h"
#include "server/sql/bind/term.h"
#include "server/sql/parse/parse.h"

// ROLLUP, CUBE and GROUPING SETS: the sets that GROUP BY stands for, and how a plan makes each.

namespace gpuagg::engine::sql {

// As in PostgreSQL, where each key is an item of the target list.
inline constexpr size_t kMaxGroupKeys = 1664;

absl::Status TooManyKeys(int at);

// Which of the terms of a GROUP BY a grouping set has.
using TermSet = std::bitset<kMaxGroupKeys>;

struct GroupByClause {
  // As they are written. If there are `sets`, only those that differ.
  Terms terms;
  // Empty if the clause is absent, or amounts to a plain list of keys.
  std::vector<TermSet> sets;
};

// `bind` binds one key.
absl::StatusOr<GroupByClause> BindGroupBy(
    const PgQuery__SelectStmt& select,
    absl::FunctionRef<absl::StatusOr<const Term*>(const Node&)> bind);

// Chooses the sets to scan, and the source of each other one. Sets Plan::grouping_sets and the
// first stage's key_sets. Returns how many of the first sets are only sources, and not in the
// result. `needs_values` is as in Aggregation.
absl::StatusOr<size_t> PlanGroupingSets(std::vector<TermSet> wanted, size_t keys, bool needs_values,
                                        Plan& plan);

}  // namespace gpuagg::engine::sql
