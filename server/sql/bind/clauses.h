#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/sql/bind/binder.h"
#include "server/sql/bind/grouping_sets.h"
#include "server/sql/parse/parse.h"

namespace gpuagg::engine::sql {

// An expression of a clause, bound over rows.
struct Item {
  const Node* node = nullptr;  // null for a column of `*`
  const Term* term = nullptr;
};

struct SortItem {
  Item item;
  bool descending = false;
  bool nulls_first = false;
};

// A SELECT with its names, ordinals and types resolved. Absent clauses are empty or null.
struct Clauses {
  std::vector<std::string> output_names;
  std::vector<Item> outputs;
  bool distinct = false;
  const Term* where = nullptr;
  Terms group_by;
  std::vector<TermSet> grouping_sets;  // see GroupByClause
  Item having;
  std::vector<SortItem> order_by;
  const Term* offset = nullptr;
  const Term* limit = nullptr;
};

// Fails if the SELECT has a clause that is not supported.
absl::Status RefuseClauses(const ParseTree& tree, const PgQuery__SelectStmt& select);

// Binds the clauses in PostgreSQL's order, which decides the types of parameters. An output may
// still be of unknown type.
absl::StatusOr<Clauses> BindClauses(const PgQuery__SelectStmt& select, const Scope& scope,
                                    const Limits& limits, Builder& b, Binder& binder);

// Makes text of each output whose type is still unknown.
absl::Status ResolveOutputs(Builder& b, Clauses& clauses);

}  // namespace gpuagg::engine::sql
