#pragma once

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/plan/plan.h"
#include "server/sql/bind/functions.h"

namespace gpuagg::engine::sql {

// A State while it is being planned. Without a FILTER clause, `filter` is the constant TRUE.
struct StateRecipe {
  StateKind kind;
  Terms args;
  const Term* filter;
};

// How to compute one aggregate: from states, or from how often each `value` occurs.
struct AggregateRecipe {
  AggregateKind kind;
  Type type;
  std::vector<StateRecipe> states;

  const Term* value = nullptr;
  const Term* filter = nullptr;
  const Term* fraction = nullptr;
  bool descending = false;
  std::optional<StateRecipe> scale;  // see Aggregate::scale_state
  Aggregate::Neighbor neighbor = Aggregate::Neighbor::kNeither;
  Terms more_fields;  // of a row value, whose first field is `value`
  bool is_in_array = false;
};

// An ordered-set aggregate's last argument is its WITHIN GROUP expression.
struct AggregateCall : Call {
  const Term* filter = nullptr;
  bool is_star = false;
  bool is_distinct = false;
  bool takes_row = false;  // the arguments are the fields of one row value
  bool is_within_group = false;
  bool descending = false;
};

bool IsAggregate(absl::string_view name);

// Chooses the overload that PostgreSQL would. REQUIRES: the call names an aggregate.
absl::StatusOr<AggregateRecipe> RecipeFor(Builder& b, AggregateCall call);

// An aggregate that gives the term's value, in a group whose rows all have the same one.
AggregateRecipe RecipeForOnlyValue(Builder& b, const Term* term);

}  // namespace gpuagg::engine::sql
