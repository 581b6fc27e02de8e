#include "server/compiler/analysis.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "kernels/abi/strings.h"
#include "server/compiler/code_tests.h"
#include "server/compiler/date_parts.h"
#include "server/compiler/time_buckets.h"
#include "server/scalar/unconstrained.h"

namespace gpuagg::engine {
namespace {

constexpr ValueRange kInt64Range;
// The most digits that a row function can round off a word.
constexpr int kMaxDroppedDigits = 19;

ValueRange Union(const ValueRange& a, const ValueRange& b) {
  return {std::min(a.least, b.least), std::max(a.greatest, b.greatest)};
}

ValueRange Clamped(const ValueRange& range, const ValueRange& bounds) {
  return {std::clamp(range.least, bounds.least, bounds.greatest),
          std::clamp(range.greatest, bounds.least, bounds.greatest)};
}

ValueRange RangeOf(DataType type, int domain, const ScanStats& stats) {
  if (!type.is_text()) return RangeOfType(type);
  const bool is_counted = domain != kNoDomain && !stats.text_counts.empty();
  return {0, std::max<int64_t>((is_counted ? stats.text_counts[domain] : kMaxTextCount) - 1, 0)};
}

DigitBounds BoundsOfConstant(const Numeric& numeric) {
  Decimal decimal;
  Unpack(numeric, decimal);
  const int digits = kernels::natural_leading_digits(&decimal.magnitude).total;
  const int whole = digits - decimal.scale;
  return {whole, whole - 1, decimal.display_scale, digits};
}

// Bounds an unconstrained numeric that is computed from parameters, such as $1 / 100.0.
DigitBounds BoundsOfComputed(const Expr& expr) {
  const bool is_arithmetic = expr.op >= Op::kAdd && expr.op <= Op::kModulo;
  const bool is_cast = expr.op == Op::kCast && !expr.args[0].type.is_text();
  if (!is_arithmetic && !is_cast) return {};
  const DigitBounds first = Analyze(expr.args.front(), {}, {}).digit_bounds();
  return DigitBounds::OfResult(expr.op, first,
                               is_cast ? first : Analyze(expr.args.back(), {}, {}).digit_bounds());
}

// For an expression that the host works out.
bool MayFailOnHost(const Expr& expr) {
  if (expr.args.empty()) return false;
  if (expr.op == Op::kKeyCode) return MayFailOnHost(expr.args[0]);
  // The binder has tried a regular expression whose pattern and flags are constants.
  if (expr.op >= Op::kRegexMatch && expr.op <= Op::kRegexSubstring &&
      std::ranges::count(expr.args, Op::kConstant, &Expr::op) + 1 == std::ssize(expr.args) &&
      expr.args[0].op != Op::kConstant) {
    return MayFailOnHost(expr.args[0]);
  }
  const bool is_harmless =
      (expr.type.is_text() || expr.args[0].type.is_text() || expr.type.id == TypeId::kBool) &&
      expr.op != Op::kCast && !FunctionOf(expr.op).can_fail;
  return !is_harmless || std::ranges::any_of(expr.args, MayFailOnHost);
}

void AnalyzeConstant(Node& node) {
  node.kind = Node::Kind::kConstant;
  const Expr& expr = *node.expr;
  if (expr.op != Op::kConstant) {
    node.may_fail = MayFailOnHost(expr);
    if (expr.type.is_unconstrained()) node.digits = BoundsOfComputed(expr);
    return;
  }
  node.may_be_null = IsNull(expr.value);
  if (const auto* number = std::get_if<Int128>(&expr.value)) {
    node.may_fail = !node.range.Contains({*number, *number});
    if (!node.may_fail) node.range = {*number, *number};
  } else if (const auto* numeric = std::get_if<Numeric>(&expr.value)) {
    node.digits = BoundsOfConstant(*numeric);
  } else if (node.may_be_null && WordCountOf(expr.type) > 1) {
    node.range = {0, 0};
    node.digits = {0, 0, 0, 0};
  }
}

void AnalyzeInput(Node& node, const Input& input, const ScanStats& stats) {
  node.kind = Node::Kind::kInput;
  if (node.expr->op != Op::kColumn) {
    node.may_fail = input.is_per_row() || MayFailOnHost(input.expr);
    if (input.expr.op == Op::kLength) node.range.least = 0;
    return;
  }
  const ColumnStats column = stats.columns.empty() ? ColumnStats{} : stats.columns[input.column];
  node.may_be_null = column.has_nulls;
  node.is_stored_column = !input.needs_table && !input.is_joined;
  if (node.expr->type.is_text()) return;
  if (column.range) node.range = *column.range;
  // The host checks the values of a wide column.
  node.may_leave_type = !column.range && node.expr->type.is_numeric() && !node.is_wide();
  node.may_fail = node.may_leave_type;
}

// Gives the side with fewer decimal places the other's scale. Returns false if one word cannot.
bool AlignScales(std::vector<Node>& sides) {
  const int difference = sides[0].expr->type.scale - sides[1].expr->type.scale;
  if (difference == 0) return true;
  Node& side = sides[difference < 0 ? 0 : 1];
  const Node& other = sides[difference < 0 ? 1 : 0];
  Node rescaled{.kind = Node::Kind::kRescaled,
                .expr = side.expr,
                .rescale_digits = std::min(std::abs(difference), kMaxNarrowDigits),
                .may_be_null = side.may_be_null,
                .may_fail = side.may_fail,
                .temporaries = side.temporaries};
  rescaled.may_overflow = std::abs(difference) > kMaxNarrowDigits ||
                          !kInt64Range.Contains(RangeOfRescaled(side.range, std::abs(difference)));
  if (rescaled.may_overflow && other.range.magnitude() >= PowerOfTen(kMaxNarrowDigits))
    return false;
  rescaled.args.push_back(std::move(side));
  side = std::move(rescaled);
  return true;
}

// The decimal places that a cast or a rounding keeps.
int PlacesKept(const Expr& expr) {
  return expr.op == Op::kRound || expr.op == Op::kTrunc ? expr.index : expr.type.scale;
}

ValueRange RangeOfDifference(const Node& node) {
  return RangeOfSum(node.args[0].range, {-node.args[1].range.greatest, -node.args[1].range.least});
}

// Bounds a result that is an exact number, before it is checked against its type.
ValueRange RangeOfResult(const Node& node) {
  const Expr& expr = *node.expr;
  const Node& first = node.args.front();
  const ValueRange& a = first.range;
  const ValueRange& b = node.args.back().range;
  switch (expr.op) {
    case Op::kAdd:
      return RangeOfSum(a, b);
    case Op::kSubtract:
      return RangeOfDifference(node);
    case Op::kMultiply:
      return RangeOfProduct(a, b);
    case Op::kDivide:
      return RangeOfQuotient(a, b);
    case Op::kModulo:
      return RangeOfRemainder(a, b);
    case Op::kNegate:
      return {-a.greatest, -a.least};
    case Op::kAbs:
      return {std::max<Int128>(a.least, 0), a.magnitude()};
    case Op::kSign:
      return {-1, 1};
    case Op::kBucket:
      return expr.index > 0 ? ValueRange{1, Int128{expr.index} + 1} : RangeOfType(expr.type);
    case Op::kBitwiseAnd:
    case Op::kBitwiseOr:
    case Op::kBitwiseXor:
    case Op::kShiftRight:
      return RangeOfBits(expr.op, a, b);
    case Op::kFloor:
    case Op::kCeil:
    case Op::kRound:
    case Op::kTrunc:
    case Op::kCast: {
      const DataType from = first.expr->type;
      if (from.id == TypeId::kBool) return a;
      const int places = PlacesKept(expr);
      const ValueRange kept = from.is_exact_number() ? RangeOfRescaled(a, places - from.scale)
                                                     : first.digit_bounds().AtScale(places);
      return RangeOfRescaled(kept, expr.type.scale - places);
    }
    case Op::kExtract:
      return RangeOfDatePart(node);
    default:
      return RangeOfType(expr.type);
  }
}

// For CASE and COALESCE.
void AnalyzeChoice(Node& node) {
  const bool is_case = node.expr->op == Op::kCase;
  node.range = node.args.back().range;
  node.digits = node.args.back().digits;
  node.may_be_null = node.args.back().may_be_null;
  for (size_t i = is_case ? 1 : 0; i < node.args.size(); i += is_case ? 2 : 1) {
    node.range = Union(node.range, node.args[i].range);
    node.digits = Union(node.digits, node.args[i].digits);
    node.may_be_null |= is_case && node.args[i].may_be_null;
  }
  node.temporaries += node.words();
}

// For GREATEST and LEAST. A side that is never NULL bounds the result from one end.
void AnalyzeExtreme(Node& node) {
  node.range = Union(node.args[0].range, node.args[1].range);
  node.may_be_null = std::ranges::all_of(node.args, &Node::may_be_null);
  for (const Node& arg : node.args) {
    if (arg.may_be_null) continue;
    if (node.expr->op == Op::kGreatest) {
      node.range.least = std::max(node.range.least, arg.range.least);
    } else {
      node.range.greatest = std::min(node.range.greatest, arg.range.greatest);
    }
  }
}

void AnalyzeIntegerArithmetic(Node& node) {
  const ValueRange exact = RangeOfResult(node);
  const ValueRange of_type = node.range;
  node.range = Clamped(exact, of_type);
  node.works_in_slots |= node.is_wide();
  node.may_overflow = !node.works_in_slots && !kInt64Range.Contains(exact);
  node.may_leave_type = !of_type.Contains(node.may_overflow ? Clamped(exact, kInt64Range) : exact);
  node.may_fail |= node.may_overflow || node.may_leave_type;
  AnalyzeMultipleOfQuotient(node);
}

void AnalyzeFunction(Node& node) {
  const Expr& expr = *node.expr;
  if (AnalyzeTimeBucket(node)) return;
  if (IsPlainDifference(node)) {
    node.range = RangeOfDifference(node);
    return;
  }
  if (expr.op == Op::kTimeOfDay && IsOrdinaryTime(node.args[0])) return;
  const Function& function = FunctionOf(expr.op);
  const bool is_total = expr.op == Op::kExtract && IsOrdinaryTime(node.args[0]);
  node.may_fail |= function.can_fail && !is_total;
  node.may_be_null |= function.can_give_null && !is_total;
  // OfResult() knows arithmetic and casts. Any other result keeps the default, which is unbounded.
  if (expr.type.is_unconstrained() && expr.op <= Op::kCast) {
    node.digits = DigitBounds::OfRowResult(expr.op, node.args.front().digit_bounds(),
                                           node.args.back().digit_bounds(), node.args.back().range);
  } else if (expr.type.is_exact_number()) {
    node.range = Clamped(RangeOfResult(node), node.range);
    node.may_leave_type = true;
    node.works_in_slots |= expr.args[0].type.scale - PlacesKept(expr) > kMaxDroppedDigits;
  }
  node.works_in_slots |= node.is_wide();
}

// Puts the constants that a text is compared with into that text's domain.
void PlaceComparedTexts(Node& node) {
  const Op op = node.expr->op;
  const auto is_constant = [](const Node& arg) { return arg.kind == Node::Kind::kConstant; };
  const int domain = std::ranges::find_if_not(node.args, is_constant)->domain;
  for (Node& arg : node.args) {
    if (!is_constant(arg)) continue;
    arg.domain = domain;
    if (op < Op::kLess || op > Op::kGreaterOrEqual) continue;
    // x < c and x >= c keep their meaning if c moves up to the nearest text that x can be.
    const bool is_on_right = &arg != node.args.data();
    const bool moves_up = (op == Op::kLess || op == Op::kGreaterOrEqual) == is_on_right;
    arg.role = moves_up ? Constant::Role::kAtLeast : Constant::Role::kAtMost;
  }
}

// For kWordOf and kJoinWords.
void AnalyzeWords(Node& node) {
  const ValueRange& last = node.args.back().range;
  if (node.expr->op == Op::kJoinWords) {
    node.range = {last.least << 64, last.greatest << 64 | ~uint64_t{0}};
    node.temporaries += node.words();
  } else if (node.expr->index == 1) {
    node.range = {last.least >> 64, last.greatest >> 64};
  } else if (node.args[0].expr->type.id == TypeId::kInterval) {
    node.range.least = 0;
  }
}

void AnalyzeOperator(Node& node) {
  const Expr& expr = *node.expr;
  if (AnalyzeFlooredQuotient(node)) return;
  const bool compares = IsComparison(expr.op) || expr.op == Op::kIn;
  if (compares && expr.args[0].type.is_text()) PlaceComparedTexts(node);
  node.works_in_slots = std::ranges::any_of(node.args, &Node::is_wide);
  if (IsComparison(expr.op) && !node.works_in_slots) node.works_in_slots = !AlignScales(node.args);
  node.may_be_null = std::ranges::any_of(node.args, &Node::may_be_null);
  node.may_fail = std::ranges::any_of(node.args, &Node::may_fail);
  for (size_t i = 0; i < node.args.size(); ++i) {
    const Node& arg = node.args[i];
    node.string_cost = std::max(node.string_cost, arg.string_cost);
    const bool ties = i > 0 && !arg.is_operand() && arg.temporaries == node.temporaries;
    node.temporaries = std::max(node.temporaries, arg.temporaries) + (ties ? arg.words() : 0);
  }

  if (expr.op == Op::kIsNull || expr.op == Op::kIsDistinct) {
    node.may_be_null = false;
  } else if (expr.op == Op::kCase || expr.op == Op::kCoalesce) {
    AnalyzeChoice(node);
  } else if (IsExtreme(expr.op)) {
    AnalyzeExtreme(node);
  } else if (FunctionOf(expr.op).has_bytecode) {
    AnalyzeWords(node);
  } else if (IsIntegerArithmetic(expr)) {
    AnalyzeIntegerArithmetic(node);
  } else if (expr.op >= Op::kAdd &&
             (node.works_in_slots || expr.type.is_unconstrained() || RowFunctionFor(expr))) {
    AnalyzeFunction(node);
  } else if (expr.op >= Op::kAdd) {  // a cast that changes nothing
    node.range = node.args[0].range;
    node.step = node.args[0].step;
  }
  if (node.works_in_slots) node.temporaries = std::max(node.temporaries, 2 * node.words());
}

void AnalyzeJoinedInput(Node& node, const ScanInputs& inputs, const ScanStats& stats) {
  const Input& input = inputs.inputs[node.input];
  const Join& join = *FindJoin(inputs.joins, input.column);
  node.is_row_column = input.expr == join.row;
  if (node.is_row_column) {
    node.args = AnalyzeAll(join.probes, inputs, stats);
  } else if (input.needs_table) {
    const int codes = inputs.Find(CodesOf({.index = input.column})).value();
    node.args = {Analyze(inputs.inputs[codes].expr, inputs, stats)};
  } else {
    node.args = {Analyze(join.row, inputs, stats)};
  }
  for (const Node& arg : node.args) {
    node.may_fail |= arg.may_fail;
    node.string_cost = std::max(node.string_cost, arg.string_cost);
    node.temporaries = std::max(node.temporaries, arg.temporaries);
  }
}

void UseOwnCodes(Node& test, const ScanInputs& inputs, const ScanStats& stats) {
  Node& column = *std::ranges::find(test.args, Node::Kind::kInput, &Node::kind);
  if (column.is_stored_column) return;
  if (const std::optional<int> codes = inputs.Find(OwnCodesOf(*column.expr))) {
    column = Analyze(inputs.inputs[*codes].expr, inputs, stats);
  }
}

// It cannot fail, since a pattern that could is left to the host.
void AnalyzeStringRead(Node& node, const ScanInputs& inputs, const ScanStats& stats) {
  node.kind = Node::Kind::kStringRead;
  for (const Expr& arg : node.expr->args) {
    const Expr& loaded =
        IsTextColumn(arg) ? inputs.inputs[inputs.Find(CodesOf(arg)).value()].expr : arg;
    node.args.push_back(Analyze(loaded, inputs, stats));
  }
  node.may_be_null = std::ranges::any_of(node.args, &Node::may_be_null);
  node.string_cost = inputs.string_costs.Of(*node.expr);
  node.temporaries = IsComparison(node.expr->op) ? 1 : 0;
  if (node.expr->op == Op::kLength) node.range = {0, kernels::kMaxStringBytes};
}

}  // namespace

DigitBounds Node::digit_bounds() const {
  if (expr->type.is_unconstrained()) return digits;
  return expr->type.is_float() ? DigitBounds::OfFloats(range)
                               : DigitBounds::OfExact(range, expr->type.scale);
}

int Node::words() const {
  if (!is_wide()) return 1;
  return expr->type.is_unconstrained() ? (mantissa_bits() + 63) / 64 + 1 : 2;
}

int Node::mantissa_bits() const {
  if (expr->type.is_unconstrained()) {
    return BitsForDigits(std::min<int>(digits.significant, kernels::kMaxSignificantDigits));
  }
  return 65 + std::bit_width(static_cast<uint64_t>(range.magnitude() >> 64));
}

Node Analyze(const Expr& expr, const ScanInputs& inputs, const ScanStats& stats) {
  const int domain = inputs.DomainOf(expr);
  Node node{.expr = &expr, .domain = domain, .range = RangeOf(expr.type, domain, stats)};
  if (!ReadsRows(expr)) {
    AnalyzeConstant(node);
  } else if (const std::optional<int> input = inputs.Find(expr)) {
    node.input = *input;
    AnalyzeInput(node, inputs.inputs[*input], stats);
    if (inputs.inputs[*input].is_joined) AnalyzeJoinedInput(node, inputs, stats);
  } else if (inputs.string_costs.Of(expr) > 0) {
    AnalyzeStringRead(node, inputs, stats);
  } else if (expr.op == Op::kRowPosition) {
    node.kind = Node::Kind::kPosition;
    node.range = stats.positions;
    node.may_be_null = false;
  } else {
    node.args = AnalyzeAll(expr.args, inputs, stats);
    if (IsCodeTest(expr)) UseOwnCodes(node, inputs, stats);
    AnalyzeOperator(node);
  }
  return node;
}

std::vector<Node> AnalyzeAll(std::span<const Expr> exprs, const ScanInputs& inputs,
                             const ScanStats& stats) {
  std::vector<Node> nodes;
  nodes.reserve(exprs.size());
  for (const Expr& expr : exprs) nodes.push_back(Analyze(expr, inputs, stats));
  return nodes;
}

bool IsPlainDifference(const Node& node) {
  return node.expr->op == Op::kMicrosBetween && std::ranges::all_of(node.args, IsOrdinaryTime) &&
         kInt64Range.Contains(RangeOfDifference(node));
}

bool IsIntegerArithmetic(const Expr& expr) {
  if (!expr.type.is_exact_number()) return false;
  if (expr.op != Op::kCast) return expr.op >= Op::kAdd && expr.op <= Op::kMultiply;
  const DataType from = expr.args[0].type;
  const int added_places = expr.type.scale - from.scale;
  return from.is_exact_number() && added_places >= 0 && added_places <= kMaxNarrowDigits;
}

}  // namespace gpuagg::engine
