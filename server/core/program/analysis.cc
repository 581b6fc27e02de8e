#include "server/core/program/analysis.h"

#include <algorithm>
#include <utility>

#include "server/core/scalar/row_function.h"

namespace gpuagg::engine {
namespace {

constexpr ValueRange kInt64Range;

ValueRange Union(const ValueRange& a, const ValueRange& b) {
  return {std::min(a.least, b.least), std::max(a.greatest, b.greatest)};
}

ValueRange Clamped(const ValueRange& range, const ValueRange& bounds) {
  return {std::clamp(range.least, bounds.least, bounds.greatest),
          std::clamp(range.greatest, bounds.least, bounds.greatest)};
}

ValueRange RangeOf(DataType type, const Facts& facts) {
  return type.is_text() ? ValueRange{0, std::max<int64_t>(facts.text_count - 1, 0)}
                        : RangeOfType(type);
}

void AnalyzeConstant(Node& node) {
  node.kind = Node::Kind::kConstant;
  const Expr& expr = *node.expr;
  if (expr.op != Op::kConstant) {
    node.may_fail = expr.op != Op::kParameter || expr.type.precision > kMaxRowDigits;
    return;
  }
  node.may_be_null = IsNull(expr.value);
  if (const auto* number = std::get_if<Int128>(&expr.value)) {
    node.may_fail = !node.range.Contains({*number, *number});
    if (!node.may_fail) node.range = {*number, *number};
  }
}

void AnalyzeInput(Node& node, const Input& input, const Facts& facts) {
  node.kind = Node::Kind::kInput;
  if (!input.is_bare_column()) {
    node.may_fail = true;
    return;
  }
  const ColumnFacts column = facts.columns.empty() ? ColumnFacts{} : facts.columns[input.column];
  node.may_be_null = column.has_nulls;
  if (node.expr->type.is_text()) return;
  if (column.range) node.range = *column.range;
  node.may_leave_type = !column.range && node.expr->type.is_numeric();
  node.may_fail = node.may_leave_type;
}

// Gives the side with fewer decimal places the other's scale.
void AlignScales(std::vector<Node>& sides) {
  const int difference = sides[0].expr->type.scale - sides[1].expr->type.scale;
  if (difference == 0) return;
  Node& side = sides[difference < 0 ? 0 : 1];
  Node rescaled{.kind = Node::Kind::kRescaled,
                .expr = side.expr,
                .rescale_digits = std::min(std::abs(difference), kMaxRowDigits),
                .may_be_null = side.may_be_null,
                .may_fail = side.may_fail,
                .temporaries = side.temporaries};
  rescaled.may_overflow =
      difference > kMaxRowDigits || difference < -kMaxRowDigits ||
      !kInt64Range.Contains(RangeOfProduct(side.range, {1, PowerOfTen(rescaled.rescale_digits)}));
  rescaled.args.push_back(std::move(side));
  side = std::move(rescaled);
}

ValueRange RangeOfArithmetic(const Node& node) {
  const ValueRange& a = node.args[0].range;
  if (node.expr->op == Op::kCast) {
    const Int128 factor = PowerOfTen(node.expr->type.scale - node.args[0].expr->type.scale);
    return RangeOfProduct(a, {factor, factor});
  }
  const ValueRange& b = node.args[1].range;
  if (node.expr->op == Op::kAdd) return {a.least + b.least, a.greatest + b.greatest};
  if (node.expr->op == Op::kSubtract) return {a.least - b.greatest, a.greatest - b.least};
  return RangeOfProduct(a, b);
}

void AnalyzeChoice(Node& node) {
  const bool is_case = node.expr->op == Op::kCase;
  node.range = node.args.back().range;
  node.may_be_null = node.args.back().may_be_null;
  for (size_t i = is_case ? 1 : 0; i < node.args.size(); i += is_case ? 2 : 1) {
    node.range = Union(node.range, node.args[i].range);
    node.may_be_null |= is_case && node.args[i].may_be_null;
  }
  ++node.temporaries;
}

void AnalyzeOperator(Node& node) {
  const Expr& expr = *node.expr;
  if (IsComparison(expr.op)) AlignScales(node.args);
  node.may_be_null = std::ranges::any_of(node.args, &Node::may_be_null);
  node.may_fail = std::ranges::any_of(node.args, &Node::may_fail);
  for (size_t i = 0; i < node.args.size(); ++i) {
    const Node& arg = node.args[i];
    const bool ties = i > 0 && !arg.is_operand() && arg.temporaries == node.temporaries;
    node.temporaries = std::max(node.temporaries, arg.temporaries) + (ties ? 1 : 0);
  }

  if (expr.op == Op::kIsNull || expr.op == Op::kIsDistinct) {
    node.may_be_null = false;
  } else if (expr.op == Op::kCase || expr.op == Op::kCoalesce) {
    AnalyzeChoice(node);
  } else if (IsIntegerArithmetic(expr)) {
    const ValueRange exact = RangeOfArithmetic(node);
    node.may_overflow = !kInt64Range.Contains(exact);
    node.may_leave_type = !node.range.Contains(Clamped(exact, kInt64Range));
    node.may_fail |= node.may_overflow || node.may_leave_type;
    node.range = Clamped(exact, node.range);
  } else if (expr.op >= Op::kAdd && RowFunctionFor(expr)) {
    node.may_fail = true;
    node.may_be_null |= expr.op == Op::kExtract;
    if (expr.type.is_numeric()) node.range = kInt64Range;
  } else if (expr.op >= Op::kAdd) {
    node.range = node.args[0].range;
  }
}

}  // namespace

Node Analyze(const Expr& expr, const ScanInputs& inputs, const Facts& facts) {
  Node node{.expr = &expr, .range = RangeOf(expr.type, facts)};
  if (!ReadsRows(expr)) {
    AnalyzeConstant(node);
  } else if (const std::optional<int> input = inputs.Find(expr)) {
    node.input = *input;
    AnalyzeInput(node, inputs.inputs[*input], facts);
  } else if (expr.op == Op::kRowPosition) {
    node.kind = Node::Kind::kPosition;
    node.range = facts.positions;
    node.may_be_null = false;
  } else {
    node.args.reserve(expr.args.size());
    for (const Expr& arg : expr.args) node.args.push_back(Analyze(arg, inputs, facts));
    AnalyzeOperator(node);
  }
  return node;
}

bool IsIntegerArithmetic(const Expr& expr) {
  if (!expr.type.is_exact_number()) return false;
  if (expr.op != Op::kCast) return expr.op >= Op::kAdd && expr.op <= Op::kMultiply;
  const DataType from = expr.args[0].type;
  const int added_places = expr.type.scale - from.scale;
  return from.is_exact_number() && added_places >= 0 && added_places <= kMaxRowDigits;
}

bool IsComparison(Op op) { return op >= Op::kEqual && op <= Op::kIsDistinct; }

ValueRange RangeOfProduct(const ValueRange& a, const ValueRange& b) {
  const auto [least, greatest] = std::minmax(
      {a.least * b.least, a.least * b.greatest, a.greatest * b.least, a.greatest * b.greatest});
  return {least, greatest};
}

}  // namespace gpuagg::engine
