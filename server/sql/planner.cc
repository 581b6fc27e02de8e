#include "server/sql/planner.h"

#include <algorithm>
#include <functional>
#include <type_traits>
#include <utility>

#include "server/base/status.h"
#include "server/base/utf8.h"
#include "server/sql/bind/select.h"
#include "server/sql/parse/errors.h"
#include "server/sql/parse/parse.h"

namespace gpuagg::engine {
namespace sql {
namespace {

// A message may quote the SQL, and a status must fit gRPC's metadata.
constexpr size_t kMaxMessageBytes = 1000;

// Pinning a literal can make a test's other literals unfit for lifting, but seldom twice.
constexpr int kMostBindings = 4;

absl::StatusOr<std::vector<std::string>> TableNames(const ParseTree& tree) {
  RETURN_IF_ERROR(RefuseClauses(tree, tree.select()));
  std::vector<std::string> names = TablesOf(tree.select());
  if (names.size() > kMaxRanges) {
    return PastLimit(sql_state::kStatementTooComplex, 0,
                     "the statement names too many tables; the limit is ", kMaxRanges);
  }
  if (!names.empty()) return names;
  return Unsupported(tree.Find(PG_QUERY__TOKEN__SELECT), "a SELECT that reads no table");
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
  ASSIGN_OR_RETURN(std::vector<std::string> names, TableNames(tree));
  ASSIGN_OR_RETURN(Plan plan,
                   StatementBinder(tree, std::move(names), statement, limits, b).Run(placements));
  if (tree.explains()) {
    plan.explain = tree.analyzes() ? Explain::kAnalyze : Explain::kPlan;
    AdaptToExplain(plan);
  }
  return plan;
}

absl::StatusOr<Plan> PlanAsWritten(const ParseTree& tree, const Statement& statement,
                                   const Limits& limits, bool is_version_1,
                                   Placements* placements) {
  Lifter lifts_nothing;
  Builder b(statement.parameters, lifts_nothing, is_version_1, statement.time_zone);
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
    Builder b(statement.parameters, lifter, /*is_version_1=*/false, statement.time_zone);
    ASSIGN_OR_RETURN(Plan plan, PlanSelect(tree, statement, limits, b, nullptr));
    if (!lifter.Finish(b, lifted)) continue;
    if (std::ssize(plan.parameter_types) > first_hidden) break;
    // A variant's key holds only what the first plan pinned.
    if (task.first != nullptr && lifted.is_pinned != task.first->is_pinned) break;
    VisitLaterStages(plan, [&](const Expr& expr) {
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
  if (plan.ok() && !plan->selects_rows() && plan->reads_one_table()) {
    plan->plan_version_1 = std::bind_front(
        sql::PlanVersion1,
        Statement{statement.sql, statement.schema, statement.parameters, statement.time_zone},
        limits);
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
    if (expr.index == plan.clock_parameter) return;
    expr = {.type = expr.type, .value = columns[expr.index - first].ValueAt(0)};
  };
  sql::VisitScans(plan, put_back);
  sql::VisitLaterStages(plan, put_back);
  return plan;
}

absl::StatusOr<std::vector<std::string>> TableNamesOf(const std::string& text,
                                                      const Limits& limits) {
  return sql::WithTree(text, limits, sql::TableNames);
}

}  // namespace gpuagg::engine
