#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/data/column.h"
#include "server/plan/plan.h"
#include "server/result/accumulator.h"
#include "server/scalar/unconstrained.h"
#include "tests/support/data_types.h"

// Lets the tests sort values.
namespace gpuagg::kernels {
inline bool operator<(const Numeric& a, const Numeric& b) {
  return engine::CompareNumerics(a, b) < 0;
}
}  // namespace gpuagg::kernels

// Plans made by hand.

namespace gpuagg::engine::result_test {

using Row = std::vector<Value>;
using Rows = std::vector<Row>;
using Lines = std::vector<std::string>;

inline const Value kNull;

inline Value Int(Int128 value) { return value; }
inline Expr Col(int index, DataType type) { return {Op::kColumn, type, {}, index}; }
inline Expr Param(int index, DataType type) { return {Op::kParameter, type, {}, index}; }
inline Expr Const(const Value& value, DataType type) { return {Op::kConstant, type, {}, 0, value}; }

// The functions that return an Expr add something to the plan and return its value in a group.
struct Query {
  Query() {
    for (char name = 'a'; name <= 'z'; ++name) plan.column_names.emplace_back(1, name);
  }

  // Keys must come first.
  Expr Key(const Expr& key);
  Expr CountRows();
  Expr Sum(const Expr& x);
  // An average, or one of the variance family.
  Expr Of(AggregateKind kind, const Expr& x);
  // The arguments must be NULL in the same rows.
  Expr Of(AggregateKind kind, const Expr& x, const Expr& y);
  Expr Of(StateKind kind, const Expr& x);
  Expr CountDistinct(const Expr& x);
  Expr Percentile(AggregateKind kind, const Expr& x, const Expr& fraction, bool descending = false);

  // Makes this a plain selection of the columns, which are also its outputs.
  void SelectRows(const std::vector<Expr>& columns);
  void Output(const std::vector<Expr>& exprs);
  void OrderBy(std::vector<SortKey> keys);
  void Limit(int64_t limit, int64_t offset = 0);

  void Start(Accumulator& accumulator) const { accumulator.Reset(plan, parameters, limits); }
  std::vector<Column> EmptyColumns() const;
  absl::StatusOr<Rows> Finish(Accumulator& accumulator) const;
  // Aggregates the rows in one morsel. The answer is as by Show().
  Lines Run(const Rows& rows) const;

  Plan plan;
  std::vector<Value> parameters;
  Limits limits;

 private:
  int AddState(StateKind kind, const std::vector<Expr>& args);
  int AddValueStage(const Expr& x, Sink sink);
  Expr AddAggregate(const Aggregate& aggregate);
};

Rows RowsOf(const std::vector<Column>& columns);

// A line for each row, such as "1|NULL|0.5", with enough digits to tell any two floats apart; or
// else one line, the error.
Lines Show(const absl::StatusOr<Rows>& rows);

}  // namespace gpuagg::engine::result_test
