#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/limits.h"
#include "server/data/types.h"
#include "server/data/value.h"
#include "server/plan/plan.h"
#include "server/sql/lifted_literals.h"

// server/sql turns SQL text into a Plan (server/plan/plan.h).
//
// A *Statement* is the text together with the tables' schemas and the parameters' types. parse/
// makes PostgreSQL's *parse tree* of the text. bind/ *binds* the tree: it resolves names and types
// as PostgreSQL does, and gives a *Term* (bind/term.h) for each expression. The *Builder* owns the
// terms and folds constants. *Grouping* chooses the keys, and *Aggregation* turns each aggregate
// call into the states and stages that compute it. Last, terms are *emitted* as the plan's Exprs.
//
// A parameter is *structural* if its value shapes the plan, as in `round(x, $1)`. The *PlanCache*
// (plan_cache.h) keeps plans. Texts that differ only in the literals that they compare with share
// one, since those are *lifted* (lifted_literals.h).

namespace gpuagg::engine {

struct Parameter {
  // Text stands for "not declared": the type is inferred, as for a quoted literal.
  DataType type{TypeId::kText};
  // Given for the Plan::structural_parameters, which are then planned as literals. Text is read as
  // the inferred type; an array or an interval stays text.
  std::optional<Value> value;
  // The server has added it, as the last, for now() to read.
  bool is_clock = false;
};

// Everything that a plan depends on.
struct Statement {
  std::string sql;
  Schema schema;                      // of the first table that it names
  std::vector<Parameter> parameters;  // any past the end are not declared
  TimeZone time_zone;
  std::vector<Schema> other_schemas;

  // These only guide the choice of joins, and the plan says what it assumes of each key. The first
  // has each resident table's count of rows. The second is asked only about those tables.
  std::vector<std::optional<uint64_t>> rows;
  std::function<absl::StatusOr<KeyFacts>(const RelationKey&)> facts_of_key;
};

// Thread-safe, and safe on any input given 4 MiB of stack. Fails with INVALID_ARGUMENT where
// PostgreSQL would fail, OUT_OF_RANGE where a constant's arithmetic does, UNIMPLEMENTED naming what
// is not supported, or RESOURCE_EXHAUSTED past a limit. Errors carry their SQL position and
// SQLSTATE.
absl::StatusOr<Plan> PlanStatement(const Statement& statement, const Limits& limits);

struct LiftingTask {
  absl::string_view sql;  // the copy of the statement's text that the literals point into
  std::span<const sql::Literal> literals;
  // Those of the shape's first plan, if this is to be another variant of it.
  const sql::LiftedLiterals* first = nullptr;
};

// Plans the statement for every text of its variant, and sets `lifted`. An error only means that
// it cannot be lifted: PlanStatement() says whether the text itself has one. Partial states cannot
// be written or read with the plan.
absl::StatusOr<Plan> PlanWithLiftedLiterals(const Statement& statement, const LiftingTask& task,
                                            const Limits& limits, sql::LiftedLiterals& lifted);

// Replaces the hidden parameters, which start at index `first`, with these constants.
// REQUIRES: the plan has no subqueries.
Plan PutLiteralsBack(Plan plan, size_t first, const sql::LiteralValues& values);

// The tables that the statement names, in the order of the text. There is at least one. Fails as
// PlanStatement() would before it needs a schema.
absl::StatusOr<std::vector<std::string>> TableNamesOf(const std::string& text,
                                                      const Limits& limits);

}  // namespace gpuagg::engine
