#pragma once

#include <map>
#include <vector>

#include "server/plan/version_1_plan.h"
#include "server/sql/bind/sql_type.h"

// To read partial states of format version 1, a statement is bound again under the rules that
// wrote them (Builder::is_version_1()). Users store those states, so the rules must never change:
//
// - A numeric with no fixed scale is a kFloatNumeric, and so is all that is computed from it.
// - An expression that reads a column has at most 18 digits: see Builder::FitRow().
// - A padded term has no unpadded twin.

namespace gpuagg::engine::sql {

// Held as a float8, but resolves operators and rounds as a numeric does.
inline constexpr Type kFloatNumeric(SqlType::kNumeric, DataType{TypeId::kFloat8});

// A float that is cast to a kFloatNumeric keeps its first 6 or 15 digits. That is a kCast with this
// index in a Term, and was an operator of its own in an Expr.
inline constexpr int kShorteningCast = 2;
inline constexpr auto kShortenFloat = static_cast<Op>(48);

// Replaces the operators that only version 1 has, so that Evaluate() can compute the expression.
void ReplaceVersion1Operators(Expr& expr);

// Where a plan holds what its statement asked for: indexes, or kMissing for what was folded away.
struct Placements {
  struct OfAggregate {
    std::vector<int> states;  // as the AggregateRecipe lists them
    int scale_state;
    int counting_scan;
  };

  std::vector<int> keys;  // of each item of GROUP BY
  // By the call's location in the SQL, or by ~i for the unpadded twin of item i of GROUP BY.
  std::multimap<int, OfAggregate> aggregates;
};

// Fills in `version_1`, whose plan is set, by pairing the parts that come from the same SQL.
void MatchPlans(const Plan& plan, const Placements& placements,
                const Placements& version_1_placements, Version1Plan& version_1);

}  // namespace gpuagg::engine::sql
