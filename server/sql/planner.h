#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/limits.h"
#include "server/data/types.h"
#include "server/data/value.h"
#include "server/plan/plan.h"

// server/sql turns SQL text into a Plan (server/plan/plan.h).
//
// A *Statement* is the text together with the table's schema and the parameters' types. parse/
// makes PostgreSQL's *parse tree* of the text. bind/ *binds* the tree: it resolves names and types
// as PostgreSQL does, and gives a *Term* (bind/term.h) for each expression. The *Builder* owns the
// terms and folds constants. *Grouping* chooses the keys, and *Aggregation* turns each aggregate
// call into the states and stages that compute it. Last, terms are *emitted* as the plan's Exprs.
//
// A parameter is *structural* if its value shapes the plan, as in `round(x, $1)`. The *PlanCache*
// (plan_cache.h) keeps plans by their statements.

namespace gpuagg::engine {

struct Parameter {
  // Text stands for "not declared": the type is inferred, as for a quoted literal.
  DataType type{TypeId::kText};
  // Given for the Plan::structural_parameters, which are then planned as literals. Text is read as
  // the inferred type; an array or an interval stays text.
  std::optional<Value> value;
};

// Everything that a plan depends on.
struct Statement {
  std::string sql;
  Schema schema;
  std::vector<Parameter> parameters;  // any past the end are not declared
  // Statements of different scopes never share a cached plan.
  uint64_t cache_scope = 0;
};

// Thread-safe, and safe on any input given 4 MiB of stack. Fails with INVALID_ARGUMENT where
// PostgreSQL would fail, OUT_OF_RANGE where a constant's arithmetic does, UNIMPLEMENTED naming what
// is not supported, or RESOURCE_EXHAUSTED past a limit. Errors carry their SQL position and
// SQLSTATE.
absl::StatusOr<Plan> PlanStatement(const Statement& statement, const Limits& limits);

// The name in FROM, as Plan::table has it. Fails as PlanStatement() would before it needs a schema.
absl::StatusOr<std::string> TableNameOf(const std::string& text, const Limits& limits);

}  // namespace gpuagg::engine
