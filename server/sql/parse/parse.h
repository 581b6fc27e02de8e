#pragma once

#include <pg_query/pg_query.pb-c.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/base/limits.h"
#include "server/base/request_scope.h"

namespace gpuagg::engine::sql {

// One SELECT statement as PostgreSQL's grammar reads it.
class ParseTree {
 public:
  // Safe on any bytes: what could overflow the parser's stack is refused before it runs. Unlike
  // those of the rest of the planner, its errors' positions already count characters.
  static absl::StatusOr<ParseTree> Parse(const std::string& sql, const Limits& limits);

  const PgQuery__SelectStmt& select() const { return *select_; }
  // Whether EXPLAIN comes before the SELECT, and whether with ANALYZE.
  bool explains() const { return explains_; }
  bool analyzes() const { return analyzes_; }

  // The location of the first such token at the outermost level that has one, or 0. It stands in
  // for the locations of clauses, which the tree lacks.
  int Find(PgQuery__Token wanted) const;

 private:
  struct Free {
    void operator()(auto* root) const { protobuf_c_message_free_unpacked(&root->base, nullptr); }
  };

  absl::Status FindSelect(absl::string_view sql);
  absl::Status ReadExplain(const PgQuery__ExplainStmt& explain);

  std::unique_ptr<PgQuery__ScanResult, Free> tokens_;
  std::unique_ptr<PgQuery__ParseResult, Free> tree_;
  const PgQuery__SelectStmt* select_ = nullptr;
  bool explains_ = false;
  bool analyzes_ = false;
  MemoryCharge charge_;
};

absl::Status TooDeep(int at, const Limits& limits);

// Turns an error's position from bytes of `sql` into characters.
absl::Status CountCharacters(absl::string_view sql, absl::Status status);

// Small readers of the tree follow. They are in syntax.cc.

using Node = PgQuery__Node;
using Nodes = std::span<Node* const>;

// The items of a List node.
Nodes ItemsOf(const Node& list);

// A dotted name, such as a function's, less any leading "pg_catalog.".
std::string NameOf(Nodes parts);

// The node's own location; 0 if it has none.
int LocationOf(const Node& node);

// The integer that the node spells out, if it is such a literal.
const int32_t* IntegerOf(const Node& node);

// Whether the node is `*` or `table.*`.
bool IsStar(const Node& node);

// The table's name, with its schema if it was written with one.
std::string FullName(const PgQuery__RangeVar& table);

// The full name of each table that the statement reads, once, in the order of the text. Names that
// WITH gives are not among them.
std::vector<std::string> TablesOf(const PgQuery__SelectStmt& select);

// Names an expression of a kind that the binder does not support, for an error message.
std::string Describe(const Node& node);

}  // namespace gpuagg::engine::sql
