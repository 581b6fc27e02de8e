#pragma once

#include <pg_query/pg_query.pb-c.h>

#include <span>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

// Small readers of libpg_query's tree.
namespace gpuagg::engine::sql {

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

// The error for an expression of a kind that the binder does not support.
absl::Status RefuseExpression(const Node& node);

}  // namespace gpuagg::engine::sql
