#pragma once

#include <functional>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "server/base/limits.h"
#include "server/sql/bind/aggregation.h"
#include "server/sql/bind/builder.h"
#include "server/sql/bind/coercion.h"
#include "server/sql/bind/names.h"
#include "server/sql/parse/parse.h"

namespace gpuagg::engine::sql {

// Turns expressions of the parse tree into terms.
//
// An expression of a group is bound twice. The first time it is in terms of columns, which infers
// its parameters and shows which of its parts equal a key. The second time those parts are replaced
// from the top down, and a column that is still reached is an error.
class Binder {
 public:
  using Result = absl::StatusOr<const Term*>;
  // Given a term over columns, returns the term that a group has for it, or null.
  using Replacer = std::function<const Term*(const Term*)>;
  // Binds a subquery, given the terms that IN compares with its rows. With `is_filter` it is a test
  // that every row must pass, so that it may give false in place of NULL.
  using SubqueryBinder =
      std::function<Result(const PgQuery__SubLink& link, const Terms& compared, bool is_filter)>;

  Binder(Builder& builder, Aggregation& aggregation, const Scope& scope, const Limits& limits,
         SubqueryBinder bind_subquery)
      : b_(builder),
        aggregation_(aggregation),
        scope_(scope),
        limits_(limits),
        bind_subquery_(std::move(bind_subquery)) {}

  // Binds in terms of columns. `clause` names where the node is, if it allows no aggregates.
  Result BindOverRows(const Node& node, absl::string_view clause = {});
  // Like BindOverRows(), for WHERE or HAVING, in which literals may be lifted.
  Result BindCondition(const Node& node, absl::string_view clause = {});
  // Like BindOverRows(), for LIMIT or OFFSET. The caller may lift the result.
  Result BindRowCount(const Node& node, absl::string_view clause);
  // Binds in terms of keys and aggregates. REQUIRES: the node has been bound over rows.
  Result BindOverGroups(const Node& node, const Replacer& replacer);

  // For a column that a group has no term for. Fails, unless it is the same in every row.
  static Result Ungrouped(const Term* column);

 private:
  // The elements of the array in ANY or ALL. They have one type, which is `type` if it is known.
  struct Array {
    Terms elements;
    Type type = SqlType::kUnknown;
    bool is_null = false;
    bool awaits_value = false;  // a structural parameter that has none yet
  };

  // What a subscript can choose from in an array of percentiles.
  struct Percentiles {
    Terms elements;
    const Term* otherwise = nullptr;
  };

  // binder.cc
  Result Bind(const Node& node);
  // Whether an operand of a comparison gets formulas, so that it can be lifted.
  bool IsTracked(const Node& node);
  Result BindCompared(const Node& node);
  absl::StatusOr<Terms> BindAllCompared(Nodes nodes);
  Result BindByKind(const Node& node);
  Result BindBool(const Node& node, absl::string_view construct);
  absl::StatusOr<Terms> BindAll(Nodes nodes);
  Result BindConstant(const PgQuery__AConst& constant);
  Result BindParameter(const PgQuery__ParamRef& parameter);
  Result BindCast(const PgQuery__TypeCast& cast);
  Result BindCase(const PgQuery__CaseExpr& expression);
  Result BindCoalesce(const PgQuery__CoalesceExpr& expression);
  Result BindExtreme(const PgQuery__MinMaxExpr& expression);
  Result BindCollation(const PgQuery__CollateClause& clause);
  Result BindCall(const PgQuery__FuncCall& call);
  Result BindSubquery(const PgQuery__SubLink& link);
  void FindFilters(const Node& condition);
  Result BindAggregate(const PgQuery__FuncCall& call, std::string name);

  // binder_aggregates.cc
  // Binds an aggregate's arguments. Returns its fractions instead if it has an array of them.
  absl::StatusOr<std::optional<Array>> BindArguments(const PgQuery__FuncCall& call,
                                                     AggregateCall& bound);
  Result AddPercentileArray(AggregateCall call, const Array& fractions);
  Result BindSubscript(const Node& node);
  Result BindGrouping(const PgQuery__GroupingFunc& call);

  // binder_operators.cc
  Result BindLogic(const PgQuery__BoolExpr& expression);
  Result BindNullTest(const PgQuery__NullTest& test);
  Result BindBoolTest(const PgQuery__BooleanTest& test);
  Result BindOperator(const PgQuery__AExpr& expression);
  Result BindLike(const PgQuery__AExpr& expression, absl::string_view name);
  Result BindBetween(const PgQuery__AExpr& expression);
  Result BindQuantified(const PgQuery__AExpr& expression, absl::string_view name);
  absl::StatusOr<Array> BindArray(const Node& node, bool is_cast);

  // binder_rows.cc
  static bool IsRow(const Node* node);
  absl::StatusOr<Terms> BindRow(const Node& node);
  Result BindRowOperator(const PgQuery__AExpr& expression);
  Result BindRowNullTest(const PgQuery__NullTest& test);

  Builder& b_;
  Aggregation& aggregation_;
  const Scope& scope_;
  const Limits& limits_;
  const SubqueryBinder bind_subquery_;

  absl::flat_hash_set<const PgQuery__SubLink*> filters_;  // those that are ANDed in WHERE or ON
  absl::flat_hash_map<const Node*, const Term*> over_rows_;
  absl::flat_hash_map<int, Percentiles> percentiles_;  // by the location of their call
  const Replacer* replacer_ = nullptr;                 // set while binding over groups
  absl::string_view clause_without_aggregates_;
  bool in_aggregate_ = false;
  bool in_condition_ = false;
  bool in_tracked_operand_ = false;
  absl::flat_hash_set<const Node*> tracked_operands_;
  int at_ = 0;  // of the node being bound
  size_t depth_ = 0;
};

// The error for a window function, or for `what` else belongs to one.
absl::Status RefuseWindow(int at, absl::string_view what);

// Reads ASC or DESC, and refuses USING.
absl::StatusOr<bool> IsDescending(const PgQuery__SortBy& sort);

}  // namespace gpuagg::engine::sql
