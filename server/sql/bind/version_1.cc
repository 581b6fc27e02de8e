#include "server/sql/bind/version_1.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

namespace gpuagg::engine::sql {
namespace {

// A quotient with this many places rounds to the same float8 as the exact one.
constexpr int kQuotientPlaces = 70;

Expr CastTo(TypeId type, Expr arg) { return {Op::kCast, {type}, {std::move(arg)}}; }

// The last bit of a power may differ from today's, and a fingerprint holds the plan's constants.
void FoldByCLibrary(Expr& power) {
  const auto* base = std::get_if<double>(&power.args[0].value);
  const auto* exponent = std::get_if<double>(&power.args[1].value);
  if (base == nullptr || exponent == nullptr) return;
  const double result = std::pow(*base, *exponent);
  if (std::isnormal(result)) power = {.type = power.type, .value = result};
}

}  // namespace

void ReplaceVersion1Operators(Expr& expr) {
  using enum TypeId;
  for (Expr& arg : expr.args) ReplaceVersion1Operators(arg);
  if (expr.op == kShortenFloat) {
    expr = CastTo(kFloat8, CastTo(kUnconstrained, std::move(expr.args[0])));
  } else if (expr.op == Op::kCast && expr.type.is_text() && expr.index == 1) {
    expr = CastTo(kText, CastTo(kUnconstrained, CastTo(kText, std::move(expr.args[0]))));
  } else if (expr.op == Op::kDivide && expr.type.is_float() && !expr.args[0].type.is_float()) {
    const Expr one{.type = {kText}, .value = "1." + std::string(kQuotientPlaces, '0')};
    expr.type = {kUnconstrained};
    expr.args[0] = {Op::kMultiply, expr.type, {expr.args[0], CastTo(kUnconstrained, one)}};
    expr = CastTo(kFloat8, std::move(expr));
  } else if (expr.op == Op::kPower) {
    FoldByCLibrary(expr);
  }
}

void MatchPlans(const Plan& plan, const Placements& placements,
                const Placements& version_1_placements, Version1Plan& version_1) {
  using Source = Version1Plan::StateSource;
  constexpr int kMissing = Version1Plan::kMissing;
  const std::vector<int>& stored_keys = version_1_placements.keys;
  version_1.keys.assign(plan.first_stage().keys.size(), kMissing);
  version_1.states.resize(plan.first_stage().states.size());
  version_1.scans.assign(plan.scan_count, kMissing);
  version_1.scans[0] = 0;
  const auto pair = [](std::vector<int>& sources, int index, int source) {
    if (index != kMissing && source != kMissing) sources[index] = source;
  };
  for (size_t i = 0; i < std::min(placements.keys.size(), stored_keys.size()); ++i) {
    pair(version_1.keys, placements.keys[i], stored_keys[i]);
  }

  // Aggregates share states. A state that version 1 stored is better than one that is made up.
  const auto offer = [&](int state, Source source) {
    if (state == kMissing) return;
    Source& chosen = version_1.states[state];
    if (chosen.index == kMissing || source.kind < chosen.kind) chosen = source;
  };
  for (const auto& [origin, aggregate] : placements.aggregates) {
    if (origin < 0) {
      const int key = ~origin < std::ssize(stored_keys) ? stored_keys[~origin] : kMissing;
      offer(aggregate.states[0], {Source::kCountOfKey, key});
      offer(aggregate.states[1], {Source::kKey, key});
      continue;
    }
    const Placements::OfAggregate& stored = version_1_placements.aggregates.find(origin)->second;
    for (size_t i = 0; i < aggregate.states.size(); ++i) {
      offer(aggregate.states[i], {Source::kState, stored.states[i]});
    }
    if (!stored.states.empty()) offer(aggregate.scale_state, {Source::kScale, stored.states[0]});
    pair(version_1.scans, aggregate.counting_scan, stored.counting_scan);
  }
}

}  // namespace gpuagg::engine::sql
