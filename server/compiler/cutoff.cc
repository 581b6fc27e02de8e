#include "server/compiler/cutoff.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "kernels/abi/strings.h"
#include "server/compiler/analysis.h"

namespace gpuagg::engine {
namespace {

Expr Test(Op op, std::vector<Expr> args) {
  return {.op = op, .type = {TypeId::kBool}, .args = std::move(args)};
}

Op ComparisonFor(bool descending, bool drops_ties) {
  if (descending) return drops_ties ? Op::kGreater : Op::kGreaterOrEqual;
  return drops_ties ? Op::kLess : Op::kLessOrEqual;
}

// Like a comparison of the key with the cutoff, by its list of leading texts.
Expr IsLeadingText(const Expr& key, const Cutoff& cutoff, bool descending, bool drops_ties) {
  const auto& last = std::get<std::string>(cutoff.value);
  std::vector<Expr> args = {key};
  for (const std::string& text : *cutoff.leading_texts) {
    if (text == last ? !drops_ties : (text > last) == descending) {
      args.push_back({.type = key.type, .value = text});
    }
  }
  if (args.size() == 1) return {.type = {TypeId::kBool}, .value = Int128{0}};
  const Op op = args.size() == 2 ? Op::kEqual : Op::kIn;
  return Test(op, std::move(args));
}

// The test that a row may sort before the cutoff; nullopt if every row may.
std::optional<Expr> MayBeKept(const Plan& plan, const Node& key, const Cutoff& cutoff) {
  const SortKey& order = plan.last_stage().order_by[0];
  // To a kernel that compares strings, all that start like a long text tie with it.
  const auto* text = std::get_if<std::string>(&cutoff.value);
  const bool drops_ties = cutoff.rows_come_later && plan.last_stage().order_by.size() == 1 &&
                          (text == nullptr || text->size() <= kernels::kMaxComparedBytes);
  Expr is_null = Test(Op::kIsNull, {*key.expr});
  if (IsNull(cutoff.value)) {
    if (!drops_ties) return order.nulls_first ? std::optional(is_null) : std::nullopt;
    if (order.nulls_first) return Expr{.type = {TypeId::kBool}, .value = Int128{0}};
    return Test(Op::kNot, {std::move(is_null)});
  }
  Expr comes_before = cutoff.leading_texts
                          ? IsLeadingText(*key.expr, cutoff, order.descending, drops_ties)
                          : Test(ComparisonFor(order.descending, drops_ties),
                                 {*key.expr, {.type = key.expr->type, .value = cutoff.value}});
  if (!order.nulls_first || !key.may_be_null) return comes_before;
  return Test(Op::kOr, {std::move(is_null), std::move(comes_before)});
}

// Drops no row, and is only there to raise the error of `value`.
Expr RaiseErrorOf(const Expr& value) {
  return Test(Op::kNot, {Test(Op::kIsNull, {Test(Op::kIsNull, {value})})});
}

}  // namespace

const Expr* CutoffKey(const Plan& plan) {
  const Stage& last = plan.last_stage();
  // A sort key that the host evaluates may fail on any row, so the host must see every row.
  const auto is_from_device = [](const SortKey& key) { return key.expr.op == Op::kAggregate; };
  if (!plan.selects_rows() || last.sink != Sink::kTopN || last.distinct || !last.filters.empty() ||
      !std::ranges::all_of(last.order_by, is_from_device)) {
    return nullptr;
  }
  const int state = plan.aggregates[last.order_by[0].expr.index].states.back();
  return &plan.first_stage().states[state].args.front();
}

std::vector<Expr> CutoffFilters(const Plan& plan, const ScanInputs& inputs, const ScanStats& stats,
                                const Cutoff& cutoff) {
  const Expr* key = CutoffKey(plan);
  if (key == nullptr) return {};
  std::optional<Expr> may_be_kept = MayBeKept(plan, Analyze(*key, inputs, stats), cutoff);
  if (!may_be_kept) return {};

  std::vector<Expr> filters;
  for (const State& state : plan.first_stage().states) {
    if (state.kind == StateKind::kCount) continue;
    const Expr& value = state.args.front();
    // The test may be a constant, which evaluates nothing.
    const bool is_in_test = value == *key && ReadsRows(*may_be_kept);
    if (!is_in_test && Analyze(value, inputs, stats).may_fail) {
      filters.push_back(RaiseErrorOf(value));
    }
  }
  filters.push_back(*std::move(may_be_kept));
  return filters;
}

}  // namespace gpuagg::engine
