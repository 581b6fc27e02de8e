#include "server/sql/planner.h"

#include <algorithm>
#include <functional>
#include <type_traits>
#include <utility>

#include "server/base/status.h"
#include "server/base/utf8.h"
#include "server/sql/bind/aggregation.h"
#include "server/sql/bind/clauses.h"
#include "server/sql/bind/grouping.h"
#include "server/sql/bind/logic.h"
#include "server/sql/parse/parse.h"

namespace gpuagg::engine {
namespace sql {
namespace {

// A message may quote the SQL, and a status must fit gRPC's metadata.
constexpr size_t kMaxMessageBytes = 1000;

// Pinning a literal can make a test's other literals unfit for lifting, but seldom twice.
constexpr int kMostBindings = 4;

template <typename Visit>
void VisitTree(Expr& expr, const Visit& visit) {
  visit(expr);
  for (Expr& arg : expr.args) VisitTree(arg, visit);
}

template <typename Visit>
void VisitScans(Plan& plan, const Visit& visit) {
  for (Stage& scan : std::span(plan.stages).first(plan.scan_count)) {
    for (Expr& filter : scan.filters) VisitTree(filter, visit);
    for (Expr& key : scan.keys) VisitTree(key, visit);
    for (State& state : scan.states) {
      for (Expr& arg : state.args) VisitTree(arg, visit);
      if (state.filter) VisitTree(*state.filter, visit);
    }
  }
}

// Visits what is evaluated after the scans, but for the fractions of percentiles.
template <typename Visit>
void VisitLastStage(Plan& plan, const Visit& visit) {
  Stage& last = plan.last_stage();
  for (Expr& filter : last.filters) VisitTree(filter, visit);
  for (SortKey& key : last.order_by) VisitTree(key.expr, visit);
  if (last.offset) VisitTree(*last.offset, visit);
  if (last.limit) VisitTree(*last.limit, visit);
  for (Output& output : plan.outputs) {
    VisitTree(output.expr, visit);
    if (output.exact) VisitTree(*output.exact, visit);
  }
}

// Lists the columns that are read, and numbers them by that list instead of by the schema.
void NumberColumns(const Schema& schema, Plan& plan) {
  std::vector<int> numbers(schema.size(), -1);
  VisitScans(plan, [&](const Expr& expr) {
    if (expr.op == Op::kColumn) numbers[expr.index] = 0;
  });
  for (int column = 0; column < std::ssize(numbers); ++column) {
    if (numbers[column] < 0) continue;
    numbers[column] = static_cast<int>(plan.columns.size());
    plan.columns.push_back(column);
    plan.column_names.push_back(schema[column].name);
  }
  VisitScans(plan, [&](Expr& expr) {
    if (expr.op == Op::kColumn) expr.index = numbers[expr.index];
  });
}

Terms RowFilters(Builder& b, const Clauses& clauses) {
  Terms conditions;
  if (clauses.where != nullptr) conditions.push_back(clauses.where);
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

absl::Status EmitGroupClauses(Builder& b, Aggregation& aggregation, const Clauses& clauses,
                              Plan& plan) {
  for (size_t i = 0; i < clauses.outputs.size(); ++i) {
    const Term* term = clauses.outputs[i].term;
    Output output{.name = clauses.output_names[i]};
    if (term->type == kUnconstrained) {
      if (plan.last_stage().distinct) {
        ASSIGN_OR_RETURN(output.exact, aggregation.Emit(term, plan));
      }
      term = aggregation.AsFloat(term, plan);
    }
    ASSIGN_OR_RETURN(output.expr, aggregation.Emit(term, plan));
    plan.result_schema.push_back({output.name, output.expr.type});
    plan.outputs.push_back(std::move(output));
  }
  if (const Term* having = clauses.having.term; having != nullptr && !having->is_true()) {
    ASSIGN_OR_RETURN(Expr filter,
                     aggregation.Emit(AllInOrder(b, FiltersOf(b, {having}), having->at), plan));
    plan.last_stage().filters.push_back(std::move(filter));
  }
  for (const SortItem& sort : clauses.order_by) {
    if (sort.item.term->is_constant()) continue;
    ASSIGN_OR_RETURN(Expr expr, aggregation.Emit(sort.item.term, plan));
    plan.last_stage().order_by.push_back({std::move(expr), sort.descending, sort.nulls_first});
  }
  if (clauses.offset != nullptr) {
    ASSIGN_OR_RETURN(plan.last_stage().offset, b.Emit(clauses.offset));
  }
  if (clauses.limit != nullptr) {
    ASSIGN_OR_RETURN(plan.last_stage().limit, b.Emit(clauses.limit));
  }
  plan.last_stage().ChooseOutputSink();
  return absl::OkStatus();
}

// Gives the plan EXPLAIN's one column. For ANALYZE it also adds a count(*), which tells how many
// rows pass the filters.
void AdaptToExplain(Plan& plan) {
  plan.result_schema = {{"QUERY PLAN", {TypeId::kText}}};
  if (plan.explain != Explain::kAnalyze) return;
  std::vector<State>& states = plan.first_stage().states;
  if (std::ranges::find(states, State{}) == states.end()) states.emplace_back();
}

// Also sets `placements`, unless it is null.
absl::StatusOr<Plan> PlanSelect(const ParseTree& tree, const Statement& statement,
                                const Limits& limits, Builder& b, Placements* placements) {
  ASSIGN_OR_RETURN(const PgQuery__RangeVar* table, TableOf(tree));
  ASSIGN_OR_RETURN(const Scope scope, Scope::Of(*table, statement.schema));
  Aggregation aggregation(b);
  Binder binder(b, aggregation, scope, limits);
  ASSIGN_OR_RETURN(Clauses clauses, BindClauses(tree.select(), scope, limits, b, binder));

  Plan plan{.table = scope.table()};
  if (tree.explains()) plan.explain = tree.analyzes() ? Explain::kAnalyze : Explain::kPlan;
  Terms filters = RowFilters(b, clauses);
  Grouping grouping(b, aggregation, binder);
  RETURN_IF_ERROR(grouping.Choose(clauses, plan));
  RETURN_IF_ERROR(MoveOverGroups(grouping, clauses));

  RETURN_IF_ERROR(aggregation.StartScan(std::move(filters), grouping.keys(), plan));
  RETURN_IF_ERROR(EmitGroupClauses(b, aggregation, clauses, plan));
  RETURN_IF_ERROR(b.parameters().Describe(plan));
  NumberColumns(statement.schema, plan);
  if (plan.explain != Explain::kNo) AdaptToExplain(plan);
  if (placements != nullptr) *placements = {grouping.placements(), aggregation.placements()};
  return plan;
}

absl::StatusOr<Plan> PlanAsWritten(const ParseTree& tree, const Statement& statement,
                                   const Limits& limits, bool is_version_1,
                                   Placements* placements) {
  Lifter lifts_nothing;
  Builder b(statement.parameters, lifts_nothing, is_version_1);
  return PlanSelect(tree, statement, limits, b, placements);
}

absl::StatusOr<Plan> PlanLifted(const ParseTree& tree, const Statement& statement,
                                const LiftingTask& task, const Limits& limits,
                                LiftedLiterals& lifted) {
  // EXPLAIN shows the literals.
  if (tree.explains()) {
    lifted = {.is_pinned = std::vector(task.literals.size(), true)};
    return PlanAsWritten(tree, statement, limits, /*is_version_1=*/false, nullptr);
  }
  const int first_hidden = static_cast<int>(statement.parameters.size());
  Lifter lifter(task.sql, task.literals, first_hidden, task.first);
  for (int binding = 0; binding < kMostBindings; ++binding) {
    Builder b(statement.parameters, lifter, /*is_version_1=*/false);
    ASSIGN_OR_RETURN(Plan plan, PlanSelect(tree, statement, limits, b, nullptr));
    if (!lifter.Finish(b, lifted)) continue;
    if (std::ssize(plan.parameter_types) > first_hidden) break;
    // A variant's key holds only what the first plan pinned.
    if (task.first != nullptr && lifted.is_pinned != task.first->is_pinned) break;
    VisitLastStage(plan, [&](const Expr& expr) {
      lifted.are_used_after_scans |= expr.op == Op::kParameter && expr.index >= first_hidden;
    });
    return plan;
  }
  return absl::FailedPreconditionError("the literals cannot be lifted");
}

absl::Status PlanVersion1(const Statement& statement, const Limits& limits, Version1Plan& result) {
  ASSIGN_OR_RETURN(const ParseTree tree, ParseTree::Parse(statement.sql, limits));
  Placements placements;
  Placements version_1_placements;
  ASSIGN_OR_RETURN(const Plan plan, PlanAsWritten(tree, statement, limits, false, &placements));
  ASSIGN_OR_RETURN(result.plan,
                   PlanAsWritten(tree, statement, limits, true, &version_1_placements));
  MatchPlans(plan, placements, version_1_placements, result);
  return absl::OkStatus();
}

// Parses the text and returns what `use` makes of the tree. Readies any error for the client.
template <typename Use>
std::invoke_result_t<Use, ParseTree> WithTree(const std::string& text, const Limits& limits,
                                              Use use) {
  const absl::StatusOr<ParseTree> tree = ParseTree::Parse(text, limits);
  auto result = tree.ok() ? use(*tree) : tree.status();
  if (result.ok()) return result;
  const absl::Status error = tree.ok() ? CountCharacters(text, result.status()) : tree.status();
  return WithMessage(error, Abridged(error.message(), kMaxMessageBytes));
}

}  // namespace
}  // namespace sql

absl::StatusOr<Plan> PlanStatement(const Statement& statement, const Limits& limits) {
  absl::StatusOr<Plan> plan = sql::WithTree(statement.sql, limits, [&](const sql::ParseTree& tree) {
    return sql::PlanAsWritten(tree, statement, limits, /*is_version_1=*/false, nullptr);
  });
  if (plan.ok() && !plan->selects_rows()) {
    plan->plan_version_1 = std::bind_front(sql::PlanVersion1, statement, limits);
  }
  return plan;
}

absl::StatusOr<Plan> PlanWithLiftedLiterals(const Statement& statement, const LiftingTask& task,
                                            const Limits& limits, sql::LiftedLiterals& lifted) {
  ASSIGN_OR_RETURN(const sql::ParseTree tree, sql::ParseTree::Parse(statement.sql, limits));
  return sql::PlanLifted(tree, statement, task, limits, lifted);
}

Plan PutLiteralsBack(Plan plan, size_t first, const sql::LiteralValues& values) {
  std::string storage;
  std::vector<ColumnView> columns;
  values.AppendColumns(storage, columns);
  const auto put_back = [&](Expr& expr) {
    if (expr.op != Op::kParameter || std::cmp_less(expr.index, first)) return;
    expr = {.type = expr.type, .value = columns[expr.index - first].ValueAt(0)};
  };
  sql::VisitScans(plan, put_back);
  sql::VisitLastStage(plan, put_back);
  return plan;
}

absl::StatusOr<std::string> TableNameOf(const std::string& text, const Limits& limits) {
  return sql::WithTree(text, limits, [](const sql::ParseTree& tree) -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(const PgQuery__RangeVar* table, sql::TableOf(tree));
    return sql::FullName(*table);
  });
}

}  // namespace gpuagg::engine
