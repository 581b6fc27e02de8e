#include "server/sql/bind/select.h"

#include <algorithm>
#include <utility>

#include "server/sql/bind/coercion.h"
#include "server/sql/bind/interval.h"
#include "server/sql/bind/logic.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {
namespace {

Terms RowFilters(Builder& b, Terms conditions, const Clauses& clauses) {
  // As in PostgreSQL, a test of the keys alone drops a group's rows before they can raise.
  // Under grouping sets, those rows may belong to other groups too.
  if (clauses.having.term != nullptr && !clauses.group_by.empty() &&
      clauses.grouping_sets.empty()) {
    for (const Term* test : FiltersOf(b, {clauses.having.term})) {
      if (!test->has_aggregate && !test->may_raise && test->failure.ok() &&
          test->runs_on_device()) {
        conditions.push_back(test);
      }
    }
  }
  return FiltersOf(b, conditions);
}

// Restates each expression that is evaluated after aggregation.
absl::Status MoveOverGroups(Grouping& grouping, Clauses& clauses) {
  for (Item& output : clauses.outputs) {
    ASSIGN_OR_RETURN(output.term, grouping.OverGroups(output));
  }
  for (SortItem& sort : clauses.order_by) {
    ASSIGN_OR_RETURN(sort.item.term, grouping.OverGroups(sort.item));
  }
  for (const SortItem& key : grouping.TieBreakers(clauses)) clauses.order_by.push_back(key);
  if (clauses.having.term != nullptr) {
    ASSIGN_OR_RETURN(clauses.having.term, grouping.OverGroups(clauses.having));
  }
  return absl::OkStatus();
}

bool IsUnion(const PgQuery__SelectStmt& select) {
  return select.op == PG_QUERY__SET_OPERATION__SETOP_UNION;
}

}  // namespace

void VisitScans(Plan& plan, absl::FunctionRef<void(Expr&)> visit) {
  for (Stage& scan : std::span(plan.stages).first(plan.scan_count)) {
    for (Expr& filter : scan.filters) VisitTree(filter, visit);
    for (Expr& key : scan.keys) VisitTree(key, visit);
    for (State& state : scan.states) {
      for (Expr& arg : state.args) VisitTree(arg, visit);
      if (state.filter) VisitTree(*state.filter, visit);
    }
  }
  for (Join& join : plan.joins) {
    for (Expr& probe : join.probes) VisitTree(probe, visit);
  }
}

void VisitLaterStages(Plan& plan, absl::FunctionRef<void(Expr&)> visit) {
  Stage& last = plan.last_stage();
  for (Aggregate& aggregate : plan.aggregates) {
    if (aggregate.fraction) VisitTree(*aggregate.fraction, visit);
  }
  for (Expr& filter : last.filters) VisitTree(filter, visit);
  for (SortKey& key : last.order_by) VisitTree(key.expr, visit);
  if (last.offset) VisitTree(*last.offset, visit);
  if (last.limit) VisitTree(*last.limit, visit);
  for (Output& output : plan.outputs) {
    VisitTree(output.expr, visit);
    if (output.exact) VisitTree(*output.exact, visit);
  }
}

Select::Select(StatementBinder& statement, const Scope* outer, const WithName* names, int at)
    : statement_(statement),
      b_(statement.b),
      names_(names),
      at_(at),
      scope_(outer),
      binder_(b_, aggregation_, scope_, statement.limits, SubqueryBinderFor(scope_, block_)) {}

Binder::SubqueryBinder Select::SubqueryBinderFor(const Scope& scope, Block& block) {
  return
      [this, &scope, &block](const PgQuery__SubLink& link, const Terms& compared, bool is_filter) {
        return BindSubLink(link, compared, is_filter, scope, block);
      };
}

absl::Status Select::Bind(const PgQuery__SelectStmt& select) {
  RETURN_IF_ERROR(RefuseClauses(statement_.tree, select));
  if (select.with_clause != nullptr) RETURN_IF_ERROR(BindWith(*select.with_clause));
  if (IsUnion(select)) return BindUnion(select);
  for (const Node* item : Nodes(select.from_clause, select.n_from_clause)) {
    ASSIGN_OR_RETURN(const Scope names, BindFromItem(*item, block_));
    RETURN_IF_ERROR(scope_.Add(names, LocationOf(*item)));
  }
  if (block_.ranges.empty()) {
    ASSIGN_OR_RETURN(block_.ranges.emplace_back(),
                     statement_.ranges.Add({Relation::Kind::kOneRow, 0, "one row"}, {}, at_));
  }
  ASSIGN_OR_RETURN(clauses_, BindClauses(select, scope_, statement_.limits, b_, binder_));
  if (clauses_.where != nullptr) block_.conditions.push_back(clauses_.where);
  return absl::OkStatus();
}

absl::Status Select::BindWith(const PgQuery__WithClause& with) {
  const WithName* const outer_names = names_;
  for (const Node* node : Nodes(with.ctes, with.n_ctes)) {
    const PgQuery__CommonTableExpr& definition = *node->common_table_expr;
    const int at = definition.location;
    for (const WithName* other = names_; other != outer_names; other = other->earlier) {
      if (absl::string_view(other->definition->ctename) != definition.ctename) continue;
      return Invalid(sql_state::kDuplicateAlias, at, "WITH query name \"", definition.ctename,
                     "\" specified more than once");
    }
    if (definition.ctequery->node_case != PG_QUERY__NODE__NODE_SELECT_STMT) {
      return Unsupported(at, "a WITH query that changes data");
    }
    WithName name{names_, &definition, scope_.outer()};
    ASSIGN_OR_RETURN(Select * query,
                     statement_.Bind(*definition.ctequery->select_stmt, name.outer, names_, at));
    RETURN_IF_ERROR(ResolveOutputs(b_, query->clauses_));
    if (!query->CanMerge()) {
      ASSIGN_OR_RETURN(name.subquery, statement_.AddSubquery({query}, Subquery::Use::kRows));
    }
    names_ = statement_.AddName(name);
  }
  return absl::OkStatus();
}

// Takes the arms of nested unions too, where those do no more than this one.
absl::Status Select::AddArms(const PgQuery__SelectStmt& select, bool drops_repeats,
                             std::vector<Select*>& arms) {
  for (const PgQuery__SelectStmt* arm : {select.larg, select.rarg}) {
    const bool is_plain = arm->with_clause == nullptr && arm->n_sort_clause == 0 &&
                          arm->limit_count == nullptr && arm->limit_offset == nullptr;
    if (IsUnion(*arm) && is_plain && (arm->all != 0 || drops_repeats)) {
      RETURN_IF_ERROR(AddArms(*arm, drops_repeats, arms));
      continue;
    }
    ASSIGN_OR_RETURN(arms.emplace_back(), statement_.Bind(*arm, scope_.outer(), names_, at_));
    if (arms.back()->clauses_.outputs.size() != arms[0]->clauses_.outputs.size()) {
      return Invalid(sql_state::kSyntaxError, arms.back()->clauses_.outputs[0].term->at,
                     "each UNION query must have the same number of columns");
    }
  }
  return absl::OkStatus();
}

// A union is bound as SELECT * from a subquery that has its arms.
absl::Status Select::BindUnion(const PgQuery__SelectStmt& select) {
  std::vector<Select*> arms;
  RETURN_IF_ERROR(AddArms(select, select.all == 0, arms));
  ASSIGN_OR_RETURN(const int subquery, statement_.AddSubquery(arms, Subquery::Use::kRows));
  ASSIGN_OR_RETURN(auto columns, Read(subquery, "UNION", at_, block_));
  RETURN_IF_ERROR(scope_.Add(nullptr, nullptr, std::move(columns), at_, b_));
  ASSIGN_OR_RETURN(clauses_, BindClauses(select, scope_, statement_.limits, b_, binder_));
  return absl::OkStatus();
}

void Select::Set(Block block, const Terms& outputs, bool distinct) {
  block_ = std::move(block);
  clauses_.distinct = distinct;
  for (const Term* output : outputs) {
    clauses_.outputs.push_back({.term = output});
    clauses_.output_names.emplace_back("?column?");
  }
}

bool Select::OnlyFilters() const {
  return aggregation_.empty() && clauses_.group_by.empty() && clauses_.grouping_sets.empty() &&
         clauses_.having.term == nullptr && !clauses_.distinct && clauses_.order_by.empty() &&
         clauses_.limit == nullptr && clauses_.offset == nullptr;
}

bool Select::CanMerge() const {
  const auto is_for_device = [](const Item& output) { return output.term->runs_on_device(); };
  return OnlyFilters() && std::ranges::all_of(clauses_.outputs, is_for_device);
}

void Select::FindUniqueOutputs() {
  if (!clauses_.grouping_sets.empty()) return;
  const auto index_of = [this](const Term* term) {
    const auto has_id = [term](const Item& output) { return output.term->id == term->id; };
    return static_cast<int>(std::ranges::find_if(clauses_.outputs, has_id) -
                            clauses_.outputs.begin());
  };
  Terms keys = clauses_.group_by;
  if (keys.empty() && aggregation_.empty()) {
    if (!clauses_.distinct && block_.ranges[0].relation.kind != Relation::Kind::kOneRow) return;
    for (const Item& output : clauses_.outputs) keys.push_back(output.term);
  }
  std::vector<int> outputs;
  for (const Term* key : keys) {
    if (key->varies) outputs.push_back(index_of(key));
  }
  if (std::ranges::count(outputs, std::ssize(clauses_.outputs)) == 0) unique_outputs_ = outputs;
}

absl::Status Select::Group() {
  RETURN_IF_ERROR(OrderJoins());
  FindUniqueOutputs();
  RETURN_IF_ERROR(GroupByDependentColumns());
  filters_ = RowFilters(b_, block_.conditions, clauses_);
  OrderFilters(filters_);
  RETURN_IF_ERROR(grouping_.Choose(clauses_, plan_));
  return MoveOverGroups(grouping_, clauses_);
}

absl::Status Select::EmitGroupClauses() {
  if (const Term* having = clauses_.having.term; having != nullptr && !having->is_true()) {
    ASSIGN_OR_RETURN(Expr filter,
                     aggregation_.Emit(AllInOrder(b_, FiltersOf(b_, {having}), having->at), plan_));
    plan_.last_stage().filters.push_back(std::move(filter));
  }
  for (const SortItem& sort : clauses_.order_by) {
    if (sort.item.term->is_constant()) continue;
    ASSIGN_OR_RETURN(Expr expr, aggregation_.Emit(ComparedAs(b_, sort.item.term), plan_));
    plan_.last_stage().order_by.push_back({std::move(expr), sort.descending, sort.nulls_first});
  }
  if (clauses_.offset != nullptr) {
    ASSIGN_OR_RETURN(plan_.last_stage().offset, b_.Emit(clauses_.offset));
  }
  if (clauses_.limit != nullptr) {
    ASSIGN_OR_RETURN(plan_.last_stage().limit, b_.Emit(clauses_.limit));
  }
  plan_.last_stage().ChooseOutputSink();
  return absl::OkStatus();
}

absl::StatusOr<Plan> Select::Emit(Placements* placements) {
  RETURN_IF_ERROR(aggregation_.StartScan(filters_, grouping_.keys(), plan_));
  for (size_t i = 0; i < clauses_.outputs.size(); ++i) {
    const Term* term = clauses_.outputs[i].term;
    Output output{.name = clauses_.output_names[i]};
    if (term->type == kUnconstrained) {
      if (plan_.last_stage().distinct) {
        ASSIGN_OR_RETURN(output.exact, aggregation_.Emit(term, plan_));
      }
      term = aggregation_.AsFloat(term, plan_);
    }
    if (term->sql() == SqlType::kInterval && compares_outputs()) {
      ASSIGN_OR_RETURN(output.exact, aggregation_.Emit(ComparedAs(b_, term), plan_));
    }
    ASSIGN_OR_RETURN(output.expr, aggregation_.Emit(term, plan_));
    plan_.result_schema.push_back(
        FieldOf(output.name, {term->sql(), output.expr.type, term->type.enum_type}));
    plan_.outputs.push_back(std::move(output));
  }
  RETURN_IF_ERROR(EmitGroupClauses());
  RETURN_IF_ERROR(EmitRelations());
  if (placements != nullptr) *placements = {grouping_.placements(), aggregation_.placements()};
  return std::move(plan_);
}

absl::StatusOr<Plan> Select::EmitSubquery(std::span<const ResultTerm> outputs,
                                          std::optional<int> most_rows) {
  RETURN_IF_ERROR(aggregation_.StartScan(filters_, grouping_.keys(), plan_));
  for (const auto& [term, number] : outputs) {
    Output output;
    if (number != nullptr && compares_outputs()) {
      ASSIGN_OR_RETURN(output.exact, aggregation_.Emit(Cast(b_, number, kUnconstrained), plan_));
    } else if (term->sql() == SqlType::kInterval && compares_outputs()) {
      ASSIGN_OR_RETURN(output.exact, aggregation_.Emit(ComparedAs(b_, term), plan_));
    }
    ASSIGN_OR_RETURN(output.expr, aggregation_.Emit(term, plan_));
    plan_.result_schema.push_back({"", output.expr.type});
    plan_.outputs.push_back(std::move(output));
  }
  if (most_rows && clauses_.limit == nullptr) {
    clauses_.limit = b_.Constant(SqlType::kInt8, Int128{*most_rows}, at_);
  }
  RETURN_IF_ERROR(EmitGroupClauses());
  RETURN_IF_ERROR(EmitRelations());
  return std::move(plan_);
}

}  // namespace gpuagg::engine::sql
