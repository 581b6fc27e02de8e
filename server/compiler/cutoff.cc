#include "server/compiler/cutoff.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "server/compiler/analysis.h"

namespace gpuagg::engine {
namespace {

Expr Test(Op op, std::vector<Expr> args) {
  return {.op = op, .type = {TypeId::kBool}, .args = std::move(args)};
}

Op ComparisonFor(bool descending, bool ties_lose) {
  if (descending) return ties_lose ? Op::kGreater : Op::kGreaterOrEqual;
  return ties_lose ? Op::kLess : Op::kLessOrEqual;
}

// A kernel knows only the texts of its domain, and the cutoff may be from another batch. The
// nearest text that sorts no earlier lets through all that it would.
bool MoveIntoDomain(std::span<const absl::string_view> texts, bool descending, std::string& text) {
  const absl::string_view sought = text;
  const auto place = descending ? std::ranges::upper_bound(texts, sought)
                                : std::ranges::lower_bound(texts, sought);
  if (place == (descending ? texts.begin() : texts.end())) return false;
  text = std::string(descending ? place[-1] : *place);
  return true;
}

std::optional<Expr> MayWin(const Plan& plan, const Node& key, const Cutoff& cutoff) {
  const SortKey& order = plan.last_stage().order_by[0];
  const bool ties_lose = cutoff.rows_come_later && plan.last_stage().order_by.size() == 1;
  Expr is_null = Test(Op::kIsNull, {*key.expr});
  if (IsNull(cutoff.value)) {
    if (!ties_lose) return order.nulls_first ? std::optional(is_null) : std::nullopt;
    if (order.nulls_first) return Expr{.type = {TypeId::kBool}, .value = Int128{0}};
    return Test(Op::kNot, {std::move(is_null)});
  }
  Expr comes_before = Test(ComparisonFor(order.descending, ties_lose),
                           {*key.expr, {.type = key.expr->type, .value = cutoff.value}});
  // Alone, the comparison also lets whole chunks be skipped.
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
  // What the host evaluates for every row may fail, and so must see them all.
  const auto is_from_device = [](const SortKey& key) { return key.expr.op == Op::kAggregate; };
  if (!plan.selects_rows() || last.sink != Sink::kTopN || last.distinct || !last.filters.empty() ||
      !std::ranges::all_of(last.order_by, is_from_device)) {
    return nullptr;
  }
  const int state = plan.aggregates[last.order_by[0].expr.index].states.back();
  return &plan.first_stage().states[state].args.front();
}

std::vector<Expr> CutoffFilters(const Plan& plan, const ScanInputs& inputs, const ScanStats& stats,
                                std::span<const absl::string_view> texts, Cutoff cutoff) {
  const Expr* key = CutoffKey(plan);
  if (key == nullptr) return {};
  auto* text = std::get_if<std::string>(&cutoff.value);
  if (text != nullptr && !MoveIntoDomain(texts, plan.last_stage().order_by[0].descending, *text))
    return {};
  std::optional<Expr> may_win = MayWin(plan, Analyze(*key, inputs, stats), cutoff);
  if (!may_win) return {};

  std::vector<Expr> filters;
  for (const State& state : plan.first_stage().states) {
    if (state.kind == StateKind::kCount) continue;
    const Expr& value = state.args.front();
    // The test may be a constant, which evaluates nothing.
    const bool is_in_test = value == *key && ReadsRows(*may_win);
    if (!is_in_test && Analyze(value, inputs, stats).may_fail) {
      filters.push_back(RaiseErrorOf(value));
    }
  }
  filters.push_back(*std::move(may_win));
  return filters;
}

}  // namespace gpuagg::engine
