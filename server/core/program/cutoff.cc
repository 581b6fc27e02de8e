#include "server/core/program/cutoff.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "server/core/program/analysis.h"

namespace gpuagg::engine {
namespace {

Expr Test(Op op, std::vector<Expr> args) {
  return {.op = op, .type = {TypeId::kBool}, .args = std::move(args)};
}

Op ComparisonFor(bool descending, bool ties_lose) {
  if (descending) return ties_lose ? Op::kGreater : Op::kGreaterOrEqual;
  return ties_lose ? Op::kLess : Op::kLessOrEqual;
}

}  // namespace

const Expr* CutoffColumn(const Plan& plan) {
  // What the host evaluates for every row may fail, and so must see them all.
  const auto is_from_device = [](const SortKey& key) { return key.expr.op == Op::kAggregate; };
  if (!plan.selects_rows || !plan.limit || plan.order_by.empty() || plan.distinct || plan.having ||
      !std::ranges::all_of(plan.order_by, is_from_device)) {
    return nullptr;
  }
  const int state = plan.aggregates[plan.order_by[0].expr.index].states.back();
  const Expr& value = plan.scans[0].states[state].args[0];
  return value.op == Op::kColumn && !value.type.is_text() ? &value : nullptr;
}

std::optional<Expr> CutoffFilter(const Plan& plan, const ScanInputs& inputs, const Facts& facts,
                                 const Cutoff& cutoff) {
  const auto may_fail = [&](const State& state) {
    return std::ranges::any_of(
        state.args, [&](const Expr& arg) { return Analyze(arg, inputs, facts).may_fail; });
  };
  const Expr* column = CutoffColumn(plan);
  if (column == nullptr || std::ranges::any_of(plan.scans[0].states, may_fail)) return std::nullopt;

  const SortKey& key = plan.order_by[0];
  const bool ties_lose = cutoff.rows_come_later && plan.order_by.size() == 1;
  Expr is_null = Test(Op::kIsNull, {*column});
  if (IsNull(cutoff.value)) {
    if (!ties_lose) return key.nulls_first ? std::optional(is_null) : std::nullopt;
    if (key.nulls_first) return Expr{.type = {TypeId::kBool}, .value = Int128{0}};
    return Test(Op::kNot, {std::move(is_null)});
  }
  Expr comes_before = Test(ComparisonFor(key.descending, ties_lose),
                           {*column, {.type = column->type, .value = cutoff.value}});
  // Alone, the comparison also lets whole chunks be skipped.
  if (!key.nulls_first || !Analyze(*column, inputs, facts).may_be_null) return comes_before;
  return Test(Op::kOr, {std::move(is_null), std::move(comes_before)});
}

}  // namespace gpuagg::engine
