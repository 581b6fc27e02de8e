#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "server/data/types.h"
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

// The table's name, with its schema if it was written with one.
std::string FullName(const PgQuery__RangeVar& table);

// The FROM table, as a query may name it and its columns.
class Scope {
 public:
  static absl::StatusOr<Scope> Of(const PgQuery__RangeVar& table, const Schema& schema);

  const std::string& table() const { return table_; }
  const Schema& columns() const { return columns_; }
  const NameIndex& names() const { return names_; }
  // The column's name after that of its table, as in "t.x".
  std::string QualifiedName(int column) const;

  // Checks all but the last part of `t.x` or `t.*`.
  absl::Status CheckQualifier(const PgQuery__ColumnRef& reference) const;
  // The index of the column, in the schema.
  absl::StatusOr<int> Resolve(const PgQuery__ColumnRef& reference) const;

  // What PostgreSQL calls an output that has no alias.
  std::string OutputName(const Node& expression) const;

 private:
  std::string table_;     // with its schema, if it was written with one
  std::string relation_;  // without its schema
  std::string alias_;
  Schema columns_;
  NameIndex names_;
};

}  // namespace gpuagg::engine::sql
