#include "server/result/version_1.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "server/compiler/inputs.h"
#include "server/compiler/ranges.h"
#include "server/plan/entries.h"
#include "server/scalar/evaluate.h"

namespace gpuagg::engine::result {
namespace {

constexpr DataType kFloat8{TypeId::kFloat8};
// Version 1's operator for a float cast to numeric.
constexpr auto kShorten = static_cast<Op>(48);
// A sum of floats has no display scale. This one keeps all that a float8 result could show.
constexpr int kDisplayScaleOfFloats = 40;
// A constant with this many places is taken to be a quotient.
constexpr int kLeastQuotientScale = 16;

bool IsNumeric(DataType type) { return type.is_numeric() || type.is_unconstrained(); }

Expr Cast(Expr expr, DataType to) {
  if (expr.type == to) return expr;
  Expr cast{.op = Op::kCast, .type = to, .args = {std::move(expr)}};
  if (cast.args[0].op != Op::kConstant) return cast;
  return {.type = to, .value = Evaluate(cast, {}).value_or(Value())};
}

// Whether a cast only makes room, as those do that the planner puts around operands.
bool Widens(const Expr& expr) {
  if (expr.op != Op::kCast || !expr.type.is_numeric()) return false;
  const DataType from = expr.args[0].type;
  return from.is_integer() ||
         (from.is_numeric() && expr.type.scale >= from.scale &&
          expr.type.precision >=
              std::min(from.precision + expr.type.scale - from.scale, kMaxDigits));
}

Expr Narrowed(Expr expr) {
  if (!expr.type.is_wide()) return expr;
  const DataType narrow = DataType::Numeric(kMaxNarrowDigits, expr.type.scale);
  return Cast(std::move(expr), narrow);
}

Expr Downgraded(const Expr& expr);
std::optional<Expr> Padded(Expr choice);

Expr AsFloat(const Expr& expr) {
  return Widens(expr) ? AsFloat(expr.args[0]) : Cast(Downgraded(expr), kFloat8);
}

// What the operator was, where version 1 worked on floats.
Expr OnFloats(const Expr& expr, Expr old) {
  const auto rounded = [](Op op, Expr arg) { return Expr{op, kFloat8, {std::move(arg)}}; };
  if (expr.op == Op::kCast && !expr.type.is_unconstrained() && !Widens(expr)) {
    if (expr.type.is_integer()) old.args[0] = rounded(Op::kRound, std::move(old.args[0]));
    old.index = expr.type.is_text() ? 1 : 0;
    return expr.type == kFloat8 ? std::move(old.args[0]) : std::move(old);
  }
  if (expr.op == Op::kCast) return std::move(old.args[0]);
  for (size_t i = 0; i < expr.args.size(); ++i) {
    const DataType type = expr.args[i].type;
    const bool is_float = old.args[i].type == kFloat8;
    if (!is_float && (IsNumeric(type) || type.is_integer())) old.args[i] = AsFloat(expr.args[i]);
  }
  if (IsNumeric(expr.type)) old.type = kFloat8;
  return expr.op == Op::kRound && expr.index == 0 ? rounded(Op::kRoundToEven, std::move(old)) : old;
}

// The arm of a choice with the fixed scale that it had before it became unconstrained, if it had
// one.
std::optional<Expr> FixedScaleArm(const Expr& arm) {
  if (arm.op == Op::kCast && arm.args[0].type.is_exact_number()) return arm.args[0];
  if (arm.op != Op::kConstant) return Padded(arm);
  const auto* number = std::get_if<Numeric>(&arm.value);
  const int scale = number == nullptr ? 0 : kernels::display_scale_in(number->scales);
  if (scale >= kLeastQuotientScale) return std::nullopt;
  return Cast(arm, DataType::Numeric(kMaxDigits, scale));
}

// The digits before the point, which for a constant are those of its value.
int WholeDigitsOf(const Expr& exact) {
  const auto* number = std::get_if<Int128>(&exact.value);
  if (exact.op == Op::kConstant && number == nullptr) return 0;
  const ValueRange range =
      number != nullptr ? ValueRange{*number, *number} : RangeOfType(exact.type);
  return std::max(DigitBounds::OfExact(range, exact.type.scale).max_exponent, 0);
}

// A choice between fixed scales keeps each arm's own when it is divided. Version 1 padded them all.
std::optional<Expr> Padded(Expr choice) {
  if (choice.op != Op::kCase && choice.op != Op::kCoalesce) return std::nullopt;
  int whole_digits = 1;
  int scale = 0;
  std::vector<Expr*> arms;
  for (Expr& arm : choice.args) {
    if (!arm.type.is_unconstrained()) continue;
    std::optional<Expr> fixed = FixedScaleArm(arm);
    if (!fixed) return std::nullopt;
    arms.push_back(&(arm = *std::move(fixed)));
    whole_digits = std::max(whole_digits, WholeDigitsOf(arm));
    scale = std::max<int>(scale, arm.type.scale);
  }
  choice.type = DataType::Numeric(std::min(whole_digits + scale, kMaxDigits), scale);
  for (Expr* arm : arms) *arm = Cast(std::move(*arm), choice.type);
  return choice;
}

Expr Downgraded(const Expr& expr) {
  if (expr.type.is_unconstrained()) {
    if (const std::optional<Expr> padded = Padded(expr)) return Downgraded(*padded);
  }
  if (expr.args.empty()) return expr.type.is_unconstrained() ? Cast(expr, kFloat8) : expr;
  Expr old{.op = expr.op, .type = expr.type, .index = expr.index};
  bool has_float_numeric = false;
  for (const Expr& arg : expr.args) {
    old.args.push_back(Downgraded(arg));
    has_float_numeric |= IsNumeric(arg.type) && old.args.back().type == kFloat8;
  }
  if (ReadsRows(expr)) {
    old.type.precision = std::min<uint8_t>(old.type.precision, kMaxNarrowDigits);
    for (Expr& arg : old.args) arg = Narrowed(std::move(arg));
  }
  if (has_float_numeric) return OnFloats(expr, std::move(old));
  if (expr.type.is_unconstrained() && expr.op == Op::kMultiply) {
    // Its factors are exact, so one is a padded choice.
    const int scale = old.args[0].type.scale + old.args[1].type.scale;
    const int digits = WholeDigitsOf(old.args[0]) + WholeDigitsOf(old.args[1]) + scale;
    old.type = DataType::Numeric(std::clamp(digits, 1, kMaxNarrowDigits), scale);
  } else if (expr.type.is_unconstrained() && (expr.op == Op::kNegate || expr.op == Op::kAbs)) {
    old.type = old.args[0].type;
  } else if (expr.type.is_unconstrained()) {
    old.type = kFloat8;
    if (expr.op == Op::kCast && expr.args[0].type.is_float()) old.op = kShorten;
    if (expr.op == Op::kCast && old.args[0].type.is_exact_number()) return AsFloat(expr.args[0]);
  }
  return old.op == Op::kCast && old.args[0].type == old.type ? std::move(old.args[0]) : old;
}

std::vector<Expr> AllDowngraded(const std::vector<Expr>& exprs) {
  std::vector<Expr> old;
  old.reserve(exprs.size());
  for (const Expr& expr : exprs) old.push_back(Narrowed(Downgraded(expr)));
  return old;
}

}  // namespace

std::vector<Stage> Version1Scans(const Plan& plan) {
  std::vector<Stage> scans;
  for (const Stage& scan : plan.scans()) {
    Stage& old = scans.emplace_back(Stage{.keys = AllDowngraded(scan.keys)});
    for (const State& state : scan.states) {
      old.states.push_back({state.kind, AllDowngraded(state.args)});
      if (state.filter) old.states.back().filter = Downgraded(*state.filter);
    }
  }
  for (const Aggregate& aggregate : plan.aggregates) {
    if (aggregate.scale_state < 0) continue;
    const int padded_scale = plan.first_stage().states[aggregate.states[1]].args[0].type.scale;
    scans[0].states[aggregate.scale_state].args = {
        {.type = {TypeId::kInt4}, .value = Int128{padded_scale}}};
  }
  return scans;
}

Total MigratedSum(const Exact& sum, DataType stored, DataType type, int factors,
                  Workspace& workspace) {
  Exact units = workspace.TimesPowerOfTen(sum, factors * (SumScaleOf(type) - stored.scale));
  if (units.exponent < 0) {
    constexpr uint64_t kHalf = uint64_t{1} << (kLimbBits - 1);
    units = workspace.Add(units, {&kHalf, 1, -1, units.negative});
    const int fraction = std::clamp(-units.exponent, 0, units.size);
    units = Exact::Trimmed(units.limbs + fraction, units.size - fraction, units.exponent + fraction,
                           units.negative);
  }
  return {.finite = units,
          .display_scale = stored.is_float() ? kDisplayScaleOfFloats : stored.scale};
}

}  // namespace gpuagg::engine::result
