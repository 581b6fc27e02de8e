#include "server/sql/bind/binder.h"

#include <algorithm>
#include <utility>

#include "server/sql/bind/functions.h"
#include "server/sql/bind/interval_functions.h"
#include "server/sql/bind/logic.h"
#include "server/sql/bind/operators.h"
#include "server/sql/bind/time_functions.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

absl::Status CheckIsPlainCall(const PgQuery__FuncCall& call, absl::string_view name) {
  const std::string decoration = call.agg_star                ? absl::StrCat(name, "(*)")
                                 : call.agg_distinct          ? "DISTINCT"
                                 : call.agg_within_group      ? "WITHIN GROUP"
                                 : call.n_agg_order > 0       ? "ORDER BY"
                                 : call.agg_filter != nullptr ? "FILTER"
                                                              : "";
  if (decoration.empty()) return absl::OkStatus();
  return Invalid(sql_state::kWrongObjectType, call.location, decoration, " specified, but ", name,
                 " is not an aggregate function");
}

}  // namespace

absl::StatusOr<bool> IsDescending(const PgQuery__SortBy& sort) {
  if (sort.sortby_dir == PG_QUERY__SORT_BY_DIR__SORTBY_USING) {
    return Unsupported(sort.location, "ORDER BY with USING");
  }
  return sort.sortby_dir == PG_QUERY__SORT_BY_DIR__SORTBY_DESC;
}

Binder::Result Binder::BindOverRows(const Node& node, absl::string_view clause) {
  clause_without_aggregates_ = clause;
  replacer_ = nullptr;
  return Bind(node);
}

Binder::Result Binder::BindCondition(const Node& node, absl::string_view clause) {
  in_condition_ = true;
  FindFilters(node);
  Result term = BindOverRows(node, clause);
  in_condition_ = false;
  return term;
}

Binder::Result Binder::BindRowCount(const Node& node, absl::string_view clause) {
  in_tracked_operand_ = b_.lifter().is_active() && MayHaveFormula(node);
  Result term = BindOverRows(node, clause);
  in_tracked_operand_ = false;
  return term;
}

Binder::Result Binder::BindOverGroups(const Node& node, const Replacer& replacer) {
  replacer_ = &replacer;
  return Bind(node);
}

Binder::Result Binder::Ungrouped(const Term* column) {
  if (!column->varies) return column;
  if (column->column_name == nullptr) {
    return Unsupported(column->at, "IN or EXISTS with a subquery, on groups,");
  }
  return Invalid(sql_state::kGroupingError, column->at, "column \"", *column->column_name,
                 "\" must appear in the GROUP BY clause or be used in an aggregate function");
}

void Binder::FindFilters(const Node& condition) {
  if (condition.node_case == PG_QUERY__NODE__NODE_SUB_LINK) filters_.insert(condition.sub_link);
  if (condition.node_case != PG_QUERY__NODE__NODE_BOOL_EXPR) return;
  const PgQuery__BoolExpr& logic = *condition.bool_expr;
  if (logic.boolop != PG_QUERY__BOOL_EXPR_TYPE__AND_EXPR) return;
  for (const Node* arg : Nodes(logic.args, logic.n_args)) FindFilters(*arg);
}

Binder::Result Binder::BindSubquery(const PgQuery__SubLink& link) {
  Terms compared;
  if (const Node* left = link.testexpr; left != nullptr) {
    const bool is_row = left->node_case == PG_QUERY__NODE__NODE_ROW_EXPR;
    ASSIGN_OR_RETURN(compared, BindAll(is_row ? Nodes(left->row_expr->args, left->row_expr->n_args)
                                              : Nodes(&link.testexpr, 1)));
  }
  return bind_subquery_(link, compared, filters_.contains(&link));
}

Binder::Result Binder::Bind(const Node& node) {
  // A tracked operand reads no column, and an equal constant from GROUP BY would lack its formula.
  if (const auto found = over_rows_.find(&node);
      replacer_ != nullptr && !in_tracked_operand_ && found != over_rows_.end()) {
    const Term* over_rows = found->second;
    if (const Term* replacement = (*replacer_)(over_rows)) return replacement;
    if (node.node_case == PG_QUERY__NODE__NODE_COLUMN_REF ||
        node.node_case == PG_QUERY__NODE__NODE_SUB_LINK) {
      return Ungrouped(over_rows);
    }
    if (node.node_case == PG_QUERY__NODE__NODE_FUNC_CALL &&
        IsAggregate(NameOf(Nodes(node.func_call->funcname, node.func_call->n_funcname)))) {
      return over_rows;
    }
  }
  // What the grammar supplies, such as extract's field, has no location.
  const int at = LocationOf(node) > 0 ? LocationOf(node) : at_;
  if (depth_ == limits_.max_sql_depth) return TooDeep(at, limits_);
  const int outer_at = std::exchange(at_, at);
  ++depth_;
  Result term = BindByKind(node);
  --depth_;
  at_ = outer_at;
  if (!term.ok()) return term;
  // Folding may have left only a later part of the expression.
  term = b_.WithLocation(*term, std::min((*term)->at, at));
  RETURN_IF_ERROR(b_.Spend(0, (*term)->at));
  if (replacer_ == nullptr) over_rows_[&node] = *term;
  return term;
}

// Outside conditions and aggregates, a comparison may have to match one in GROUP BY.
bool Binder::IsTracked(const Node& node) {
  if (replacer_ != nullptr) return tracked_operands_.contains(&node);
  if (!b_.lifter().is_active() || !(in_condition_ || in_aggregate_) || !MayHaveFormula(node)) {
    return false;
  }
  tracked_operands_.insert(&node);
  return true;
}

Binder::Result Binder::BindCompared(const Node& node) {
  const bool was_tracked = std::exchange(in_tracked_operand_, IsTracked(node));
  Result term = Bind(node);
  in_tracked_operand_ = was_tracked;
  return term;
}

absl::StatusOr<Terms> Binder::BindAllCompared(Nodes nodes) {
  Terms terms;
  for (const Node* node : nodes) {
    ASSIGN_OR_RETURN(terms.emplace_back(), BindCompared(*node));
  }
  return terms;
}

Binder::Result Binder::BindByKind(const Node& node) {
  switch (node.node_case) {
    case PG_QUERY__NODE__NODE_A_CONST: {
      ASSIGN_OR_RETURN(const Term* term, BindConstant(*node.a_const));
      return in_tracked_operand_ ? b_.lifter().Track(b_, *node.a_const, term) : term;
    }
    case PG_QUERY__NODE__NODE_COLUMN_REF: {
      ASSIGN_OR_RETURN(const NamedColumn* column, scope_.Resolve(*node.column_ref));
      return b_.WithLocation(column->term, node.column_ref->location);
    }
    case PG_QUERY__NODE__NODE_SUB_LINK:
      return BindSubquery(*node.sub_link);
    case PG_QUERY__NODE__NODE_SQLVALUE_FUNCTION:
      return BindValueFunction(b_, node, at_);
    case PG_QUERY__NODE__NODE_PARAM_REF:
      return BindParameter(*node.param_ref);
    case PG_QUERY__NODE__NODE_TYPE_CAST:
      return BindCast(*node.type_cast);
    case PG_QUERY__NODE__NODE_A_EXPR:
      return BindOperator(*node.a_expr);
    case PG_QUERY__NODE__NODE_BOOL_EXPR:
      return BindLogic(*node.bool_expr);
    case PG_QUERY__NODE__NODE_NULL_TEST:
      return BindNullTest(*node.null_test);
    case PG_QUERY__NODE__NODE_BOOLEAN_TEST:
      return BindBoolTest(*node.boolean_test);
    case PG_QUERY__NODE__NODE_CASE_EXPR:
      return BindCase(*node.case_expr);
    case PG_QUERY__NODE__NODE_MIN_MAX_EXPR:
      return BindExtreme(*node.min_max_expr);
    case PG_QUERY__NODE__NODE_COLLATE_CLAUSE:
      return BindCollation(*node.collate_clause);
    case PG_QUERY__NODE__NODE_COALESCE_EXPR:
      return BindCoalesce(*node.coalesce_expr);
    case PG_QUERY__NODE__NODE_FUNC_CALL:
      return BindCall(*node.func_call);
    case PG_QUERY__NODE__NODE_GROUPING_FUNC:
      return BindGrouping(*node.grouping_func);
    case PG_QUERY__NODE__NODE_A_INDIRECTION:
      return BindSubscript(node);
    default:
      return Unsupported(LocationOf(node), Describe(node));
  }
}

Binder::Result Binder::BindBool(const Node& node, absl::string_view construct) {
  ASSIGN_OR_RETURN(const Term* term, Bind(node));
  return CoerceToBool(b_, term, construct);
}

absl::StatusOr<Terms> Binder::BindAll(Nodes nodes) {
  Terms terms;
  for (const Node* node : nodes) {
    ASSIGN_OR_RETURN(terms.emplace_back(), Bind(*node));
  }
  return terms;
}

Binder::Result Binder::BindConstant(const PgQuery__AConst& constant) {
  if (constant.isnull) return b_.Null(SqlType::kUnknown, at_);
  switch (constant.val_case) {
    case PG_QUERY__A__CONST__VAL_IVAL:
      return b_.Constant(SqlType::kInt4, Int128{constant.ival->ival}, at_);
    case PG_QUERY__A__CONST__VAL_FVAL:
      return NumberLiteral(b_, constant.fval->fval, at_);
    case PG_QUERY__A__CONST__VAL_BOOLVAL:
      return b_.Bool(constant.boolval->boolval != 0, at_);
    case PG_QUERY__A__CONST__VAL_SVAL:
      return b_.Constant(SqlType::kUnknown, std::string(constant.sval->sval), at_);
    default:
      return Unsupported(at_, "a bit string");
  }
}

Binder::Result Binder::BindParameter(const PgQuery__ParamRef& parameter) {
  if (parameter.number < 1 || parameter.number > kMaxParameters) {
    return Invalid(sql_state::kUndefinedParameter, parameter.location, "there is no parameter $",
                   parameter.number);
  }
  return ParameterTerm(b_, parameter.number - 1, parameter.location);
}

Binder::Result Binder::BindCast(const PgQuery__TypeCast& cast) {
  const PgQuery__TypeName& name = *cast.type_name;
  if (name.n_array_bounds > 0) return Unsupported(name.location, "an array outside ANY or ALL");
  ASSIGN_OR_RETURN(const NamedType type, ReadTypeName(name, b_.enums()));
  ASSIGN_OR_RETURN(const Term* term, Bind(*cast.arg));
  return ExplicitCast(b_, term, type, at_);
}

Binder::Result Binder::BindCase(const PgQuery__CaseExpr& expression) {
  const Term* subject = nullptr;
  if (expression.arg != nullptr) {
    ASSIGN_OR_RETURN(subject, Bind(*expression.arg));
    ASSIGN_OR_RETURN(subject, ResolveUnknown(b_, subject));
  }
  Terms conditions;
  // PostgreSQL considers the ELSE first when it chooses the type, so it goes first until then.
  Terms results = {b_.Null(SqlType::kUnknown, expression.location)};
  for (const Node* node : Nodes(expression.args, expression.n_args)) {
    const PgQuery__CaseWhen& arm = *node->case_when;
    ASSIGN_OR_RETURN(const Term* test,
                     subject == nullptr ? Bind(*arm.expr) : BindCompared(*arm.expr));
    ASSIGN_OR_RETURN(conditions.emplace_back(),
                     subject == nullptr
                         ? CoerceToBool(b_, test, "CASE/WHEN")
                         : Comparison(b_, Op::kEqual, {subject, test}, arm.location));
    ASSIGN_OR_RETURN(results.emplace_back(), Bind(*arm.result));
  }
  if (expression.defresult != nullptr) {
    ASSIGN_OR_RETURN(results[0], Bind(*expression.defresult));
  }
  RETURN_IF_ERROR(Unify(b_, results, "CASE"));
  std::rotate(results.begin(), results.begin() + 1, results.end());
  return Case(b_, conditions, results, expression.location);
}

Binder::Result Binder::BindCoalesce(const PgQuery__CoalesceExpr& expression) {
  ASSIGN_OR_RETURN(Terms args, BindAll({expression.args, expression.n_args}));
  RETURN_IF_ERROR(Unify(b_, args, "COALESCE"));
  return Coalesce(b_, args, expression.location);
}

Binder::Result Binder::BindExtreme(const PgQuery__MinMaxExpr& expression) {
  ASSIGN_OR_RETURN(Terms args, BindAll({expression.args, expression.n_args}));
  const Op op = expression.op == PG_QUERY__MIN_MAX_OP__IS_LEAST ? Op::kLeast : Op::kGreatest;
  return Extreme(b_, op, std::move(args), expression.location);
}

// All text has the C collation, so naming that changes nothing.
Binder::Result Binder::BindCollation(const PgQuery__CollateClause& clause) {
  ASSIGN_OR_RETURN(const Term* term, Bind(*clause.arg));
  if (!CastsImplicitly(term->sql(), SqlType::kText)) {
    return Invalid(sql_state::kDatatypeMismatch, clause.location,
                   "collations are not supported by type ", NameOf(term->sql()));
  }
  const std::string name = NameOf(Nodes(clause.collname, clause.n_collname));
  if (name == "C" || name == "POSIX" || name == "ucs_basic" || name == "default") return term;
  return Unsupported(clause.location, "collation \"", name, "\"");
}

Binder::Result Binder::BindCall(const PgQuery__FuncCall& call) {
  std::string name = NameOf(Nodes(call.funcname, call.n_funcname));
  if (call.over != nullptr)
    return RefuseWindow(call.location, "window function " + name + " (OVER)");
  if (call.func_variadic) return Unsupported(call.location, "VARIADIC");
  if (IsAggregate(name)) return BindAggregate(call, std::move(name));
  if (!IsScalarFunction(name)) {
    // PostgreSQL may have the function or not. It gives this SQLSTATE for one that it lacks.
    return WithSqlState(Unsupported(call.location, "function ", name),
                        sql_state::kUndefinedFunction);
  }
  RETURN_IF_ERROR(CheckIsPlainCall(call, name));
  ASSIGN_OR_RETURN(Terms args, BindAll({call.args, call.n_args}));
  return CallScalarFunction(b_, {std::move(name), std::move(args), call.location});
}

Binder::Result Binder::BindAggregate(const PgQuery__FuncCall& call, std::string name) {
  const int at = call.location;
  if (!clause_without_aggregates_.empty()) {
    return Invalid(sql_state::kGroupingError, at, "aggregate functions are not allowed in ",
                   clause_without_aggregates_);
  }
  if (in_aggregate_)
    return Invalid(sql_state::kGroupingError, at, "aggregate function calls cannot be nested");
  if (call.n_agg_order > 0 && !call.agg_within_group) {
    return Unsupported(at, "ORDER BY inside ", name, "()");
  }
  AggregateCall bound{{.name = std::move(name), .at = at}, b_.Bool(true, at)};
  bound.is_star = call.agg_star != 0;
  bound.is_distinct = call.agg_distinct != 0;
  bound.is_within_group = call.agg_within_group != 0;

  in_aggregate_ = true;
  ASSIGN_OR_RETURN(const std::optional<Array> fractions, BindArguments(call, bound));
  for (const Node* sort : Nodes(call.agg_order, call.n_agg_order)) {
    ASSIGN_OR_RETURN(bound.descending, IsDescending(*sort->sort_by));
    ASSIGN_OR_RETURN(bound.args.emplace_back(), Bind(*sort->sort_by->node));
  }
  in_aggregate_ = false;
  if (call.n_agg_order > 1) return bound.NoSuchFunction();
  if (call.agg_filter != nullptr) {
    clause_without_aggregates_ = "FILTER";
    const bool was_in_condition = std::exchange(in_condition_, true);
    ASSIGN_OR_RETURN(bound.filter, BindBool(*call.agg_filter, "FILTER"));
    in_condition_ = was_in_condition;
    clause_without_aggregates_ = {};
  }
  if (fractions) return AddPercentileArray(std::move(bound), *fractions);
  ASSIGN_OR_RETURN(const Term* of_intervals, BindIntervalAggregate(b_, aggregation_, bound));
  if (of_intervals != nullptr) return of_intervals;
  ASSIGN_OR_RETURN(AggregateRecipe recipe, RecipeFor(b_, std::move(bound)));
  return aggregation_.Add(std::move(recipe), at, /*origin=*/at);
}

}  // namespace gpuagg::engine::sql
