#include "server/compiler/filters.h"

#include <optional>
#include <vector>

namespace gpuagg::engine {
namespace {

using Role = Constant::Role;

// `value` against a constant on one side or both; or, without a value, any other filter.
struct Step {
  const Node* filter = nullptr;
  const Node* value = nullptr;
  std::optional<Constant> lower;
  std::optional<Constant> upper;
};

const Node& Unscaled(const Node& node) {
  return node.kind == Node::Kind::kRescaled ? node.args[0] : node;
}

Step StepFor(const Node& filter) {
  Step step{.filter = &filter};
  const Op op = filter.expr->op;
  const bool is_range = op == Op::kEqual || (op >= Op::kLess && op <= Op::kGreaterOrEqual);
  if (filter.kind != Node::Kind::kOperator || !is_range) return step;
  const bool is_mirrored = Unscaled(filter.args[0]).kind == Node::Kind::kConstant;
  const Node& value = Unscaled(filter.args[is_mirrored ? 1 : 0]);
  const Node& bound = Unscaled(filter.args[is_mirrored ? 0 : 1]);
  if (bound.kind != Node::Kind::kConstant || value.expr->type.is_text() || value.is_wide()) {
    return step;
  }

  const auto constant = [&](Role role) {
    return Constant{*bound.expr, role, value.expr->type.scale, value.range};
  };
  const bool is_strict = op == Op::kLess || op == Op::kGreater;
  const bool is_upper = (op == Op::kLess || op == Op::kLessOrEqual) != is_mirrored;
  step.value = &value;
  if (op == Op::kEqual || is_upper) step.upper = constant(is_strict ? Role::kBelow : Role::kAtMost);
  if (op == Op::kEqual || !is_upper)
    step.lower = constant(is_strict ? Role::kAbove : Role::kAtLeast);
  return step;
}

// A filter may only move ahead of others if it cannot fail on the rows that they drop.
bool Join(Step& earlier, const Step& later) {
  if (earlier.value == nullptr || later.value == nullptr) return false;
  if ((earlier.lower && later.lower) || (earlier.upper && later.upper)) return false;
  const Expr& bound = (later.lower ? later.lower : later.upper)->expr;
  if (!bound.args.empty() || *earlier.value->expr != *later.value->expr) return false;
  (later.lower ? earlier.lower : earlier.upper) = later.lower ? later.lower : later.upper;
  return true;
}

void Flatten(std::span<const Node> filters, std::vector<Step>& steps) {
  constexpr size_t kJoinDistance = 8;
  for (const Node& filter : filters) {
    if (filter.kind == Node::Kind::kOperator && filter.expr->op == Op::kAnd) {
      Flatten(filter.args, steps);
      continue;
    }
    Step step = StepFor(filter);
    bool is_joined = false;
    for (size_t back = 1; back <= std::min(steps.size(), kJoinDistance) && !is_joined; ++back) {
      Step& earlier = steps[steps.size() - back];
      is_joined = Join(earlier, step);
      // A filter that may fail must still see the rows that later ones drop.
      if (earlier.filter->may_fail) break;
    }
    if (!is_joined) steps.push_back(std::move(step));
  }
}

Constant OpenEnd(Int128 end) { return {Expr{.type = {TypeId::kInt8}, .value = end}}; }

}  // namespace

std::vector<ColumnBounds> EmitFilters(std::span<const Node> filters, Emitter& emitter) {
  std::vector<Step> steps;
  Flatten(filters, steps);
  std::vector<ColumnBounds> bounds;
  bool may_have_failed = false;
  for (const Step& step : steps) {
    if (step.value == nullptr) {
      may_have_failed |= step.filter->may_fail;
      emitter.Evaluate(*step.filter);
      emitter.Emit({.opcode = kernels::kKeep, .argument = kernels::kTrue});
      continue;
    }
    const ValueRange& range = step.value->range;
    const int least = emitter.AddConstant(step.lower.value_or(OpenEnd(range.least)));
    const int greatest = emitter.AddConstant(step.upper.value_or(OpenEnd(range.greatest)));
    emitter.Evaluate(*step.value);
    emitter.Emit({.opcode = kernels::kKeepBetween,
                  .index = static_cast<uint16_t>(RangeOfType({TypeId::kInt4}).Contains(range)),
                  .argument = least,
                  .immediate = greatest});
    if (!may_have_failed && step.value->expr->op == Op::kColumn) {
      bounds.push_back({step.value->expr->index, least, greatest});
    }
    may_have_failed |= step.filter->may_fail;
  }
  return bounds;
}

}  // namespace gpuagg::engine
