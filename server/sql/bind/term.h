#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/plan/expression.h"
#include "server/sql/bind/sql_type.h"

namespace gpuagg::engine::sql {

struct Term;
using Terms = std::vector<const Term*>;

// The parts of an interval, as int8s. `micros` is NULL just where the interval is, and the others
// may have values there.
struct PartTerms {
  const Term* months = nullptr;
  const Term* days = nullptr;
  const Term* micros = nullptr;
};

// An Expr while it is being planned. Terms are immutable and share their arguments, so a rewrite
// that repeats an operand costs nothing, and each knows what the planner asks about its subtree.
struct Term {
  static constexpr int kNoColumn = -1;
  static constexpr int kOtherColumns = -2;

  SqlType sql() const { return type.sql; }
  bool is_constant() const { return op == Op::kConstant && failure.ok(); }
  bool is_null() const { return is_constant() && IsNull(value); }
  bool is_true() const { return is_constant() && value == Value(Int128{1}); }
  bool runs_on_device() const { return !needs_host && per_row_refusal.ok(); }
  bool reads_column() const { return text_column != kNoColumn; }

  Op op = Op::kConstant;
  Type type = SqlType::kUnknown;
  Terms args;
  int index = 0;  // as in Expr, but a column's is the schema's and an aggregate's is provisional
  Value value;

  int id = 0;  // the same for equal terms
  int at = 0;  // where its text starts
  // The one text column that it reads, if it reads nothing else.
  int text_column = kNoColumn;
  // In a scan, the host would have to compute part of it for each row, which is slow.
  bool needs_host = false;
  bool varies = false;  // it reads a column, a key or an aggregate
  bool has_aggregate = false;
  bool may_raise = false;
  bool has_lifted = false;  // it reads a parameter that stands for a literal
  size_t size = 1;          // of the Expr that it expands to, in nodes
  size_t cost = 0;          // as PostgreSQL estimates it; see kCallCost

  // The error from folding a constant in it, which is raised only if the term ends up in the plan.
  absl::Status failure;
  // The error to raise if it is used in a scan, since no device can compute it.
  absl::Status per_row_refusal;

  // For a cast to plain numeric: the integer or float that was cast. Working from that instead
  // avoids the limits of the cast's own type.
  const Term* uncast = nullptr;
  // As a key, it is this same operator with that term as its first argument: see stand_ins.h.
  const Term* stand_in = nullptr;
  // The twin of a padded term, and whether only zeros were padded: see padding.h.
  const Term* unpadded = nullptr;
  bool pads_only_zero = false;
  // What a computed interval was made from: see interval.h.
  PartTerms parts = {};
  // The text of a number with more than kMaxDigits, which can be compared or cast but not held.
  std::string wide_literal;
  // Set if the query names it as a column, which for a merged subquery may be any term.
  std::shared_ptr<const std::string> column_name;
  // How a constant that may be lifted is computed from the literals: see lifter.h.
  std::shared_ptr<const Expr> formula;
};

// The cost of one operator or function.
inline constexpr size_t kCallCost = 2;

}  // namespace gpuagg::engine::sql
