#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/sql/bind/builder.h"
#include "server/sql/parse/parse.h"

namespace gpuagg::engine::sql {

// Finds where a name is in a list, in constant time.
class NameIndex {
 public:
  void Add(absl::string_view name, int position);

  std::span<const int> Exactly(absl::string_view name) const;
  // Like Exactly(), but ignores case and all after the 63 bytes that the parser keeps of a name.
  std::span<const int> Loosely(absl::string_view name) const;

 private:
  absl::flat_hash_map<std::string, std::vector<int>> exact_;
  absl::flat_hash_map<std::string, std::vector<int>> loose_;
};

// A column as a query may name it. Its term is a leaf, unless it is of a subquery that was merged
// into the query.
struct NamedColumn {
  std::string name;
  const Term* term;
};

// Gives the first columns the names that follow an alias. `kind` and `table` are for its error.
absl::Status Rename(Nodes names, absl::string_view kind, absl::string_view table, int at,
                    std::span<NamedColumn> columns);

// The tables of a FROM clause, or of a part of one, as a query may name them and their columns.
class Scope {
 public:
  // `outer` is the scope of the query around this one, if any, and must outlive it.
  explicit Scope(const Scope* outer = nullptr) : outer_(outer) {}

  // Adds a table and its columns. `table` is null for a subquery or a join, which has an alias.
  absl::Status Add(const PgQuery__RangeVar* table, const PgQuery__Alias* alias,
                   std::vector<NamedColumn> columns, int at, Builder& b);
  // Adds the tables of another part of the same FROM clause.
  absl::Status Add(const Scope& other, int at);
  // For USING: hides the columns with these names from `*` and from unqualified names, and puts
  // these first in their place.
  void Merge(std::vector<NamedColumn> merged);
  void ReplaceTerms(absl::FunctionRef<const Term*(const Term*)> replace);

  const Scope* outer() const { return outer_; }
  // What `*` stands for, and where each name is among those.
  std::span<const NamedColumn> columns() const { return all_.columns; }
  const NameIndex& names() const { return all_.names; }

  // The columns of `*` or `t.*`.
  absl::StatusOr<std::span<const NamedColumn>> Expand(const PgQuery__ColumnRef& star) const;
  absl::StatusOr<const NamedColumn*> Resolve(const PgQuery__ColumnRef& reference) const;

  // What PostgreSQL calls an output that has no alias.
  std::string OutputName(const Node& expression) const;

 private:
  struct Columns {
    void Add(const NamedColumn& column);

    std::vector<NamedColumn> columns;
    NameIndex names;
  };
  struct Table {
    std::string name;       // its alias, or else its name without a schema
    std::string full_name;  // with its schema, if it was written with one
    std::string relation;   // without
    bool has_alias = false;
    std::shared_ptr<const Columns> columns;
  };

  absl::Status AddTable(Table table, int at);
  absl::StatusOr<const Columns*> FindQualified(const PgQuery__ColumnRef& reference) const;

  const Scope* outer_;
  std::vector<Table> tables_;
  Columns all_;
};

}  // namespace gpuagg::engine::sql
