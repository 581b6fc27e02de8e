#include "server/compiler/group_bounds.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "kernels/functions/row_functions.h"
#include "server/scalar/functions.h"

namespace gpuagg::engine {
namespace {

using enum kernels::BoundOpcode;
using kernels::BoundInstruction;
using kernels::GroupField;

constexpr size_t kMaxInstructions = 64;
// Below the greatest float4, and the greatest sum of numerics.
constexpr float kGreatestBound = 1e37F;
constexpr int kAllOrders = kernels::kIsLess | kernels::kIsEqual | kernels::kIsGreater;

bool ReadsGroup(const Expr& expr) {
  return expr.op == Op::kKey || expr.op == Op::kAggregate ||
         std::ranges::any_of(expr.args, ReadsGroup);
}

bool IsNumber(DataType type) {
  return type.is_exact_number() || type.is_float() || type.is_unconstrained();
}

// A magnitude below which a value surely fits the type.
float LimitOf(DataType type) {
  if (!type.is_exact_number()) return kGreatestBound;
  const double greatest =
      static_cast<double>(RangeOfType(type).greatest) / std::pow(10, type.scale);
  return std::clamp(static_cast<float>(std::min<double>(0.999 * greatest, kGreatestBound)),
                    std::numeric_limits<float>::min(), kGreatestBound);
}

BoundInstruction Giving(DataType type, kernels::BoundOpcode opcode, float factor = 0) {
  return {.opcode = static_cast<uint16_t>(opcode), .factor = factor, .limit = LimitOf(type)};
}

BoundInstruction Test(kernels::BoundOpcode opcode) {
  return {.opcode = static_cast<uint16_t>(opcode)};
}

float TenToThe(int exponent) {
  return static_cast<float>(std::pow(10, std::clamp(exponent, -37, 37)));
}

int Mirrored(int orders) {
  return (orders & kernels::kIsEqual) |
         ((orders & kernels::kIsLess) != 0 ? kernels::kIsGreater : 0) |
         ((orders & kernels::kIsGreater) != 0 ? kernels::kIsLess : 0);
}

}  // namespace

int32_t GroupBounds::CountWord(const Aggregate& aggregate) const {
  return program_.layout.states[aggregate.states[0]].word;
}

GroupField GroupBounds::StateWord(const Aggregate& aggregate, size_t position) const {
  const int state = aggregate.states[position];
  return {.offset = static_cast<int64_t>(StateMask(plan_.first_stage().states[state].kind)),
          .null_at = position == 0 ? -1 : CountWord(aggregate),
          .at = static_cast<uint16_t>(program_.layout.states[state].word),
          .kind = kernels::kWordField};
}

std::optional<GroupField> GroupBounds::ExactField(const Expr& expr) const {
  if (expr.type.is_unconstrained()) return std::nullopt;
  if (expr.op == Op::kKey) {
    const KeyField& key = program_.layout.keys[expr.index];
    if (key.is_in_parts) return std::nullopt;
    return GroupField{key.base, key.null_bit, static_cast<uint16_t>(key.first_bit),
                      kernels::kKeyField, static_cast<uint8_t>(key.bits)};
  }
  if (expr.op != Op::kAggregate) return std::nullopt;
  const Aggregate& aggregate = plan_.aggregates[expr.index];
  if (aggregate.kind == AggregateKind::kCount) return StateWord(aggregate, 0);
  const StateField& state = program_.layout.states[aggregate.states[1]];
  if (aggregate.kind == AggregateKind::kState && state.parts == 0) return StateWord(aggregate, 1);
  const DataType summed = plan_.first_stage().states[aggregate.states[1]].args[0].type;
  const bool is_short_sum = aggregate.kind == AggregateKind::kSum && state.digits <= 2 &&
                            !state.has_display_scale && !state.linear && summed.is_exact_number() &&
                            expr.type.is_exact_number() && expr.type.scale == summed.scale;
  if (!is_short_sum) return std::nullopt;
  return GroupField{0, CountWord(aggregate), static_cast<uint16_t>(state.word), kernels::kSumField,
                    static_cast<uint8_t>(state.digits)};
}

std::optional<GroupBounds::Code> GroupBounds::OfNumber(const Expr& expr) {
  return Finish(Number(expr));
}

std::optional<GroupBounds::Code> GroupBounds::OfCondition(const Expr& expr) {
  return Finish(Condition(expr, /*negates=*/false));
}

std::optional<GroupBounds::Code> GroupBounds::Finish(bool succeeded) {
  Code code = std::exchange(code_, {});
  depth_ = 0;
  return succeeded ? std::optional(std::move(code)) : std::nullopt;
}

bool GroupBounds::Emit(BoundInstruction instruction) {
  const int opcode = instruction.opcode;
  depth_ += opcode < kBoundNegate ? 1 : opcode < kBoundAdd ? 0 : opcode < kBoundChoose ? -1 : -2;
  code_.push_back(instruction);
  // The stack starts with one value.
  return depth_ < kernels::kMaxBoundsDepth && code_.size() <= kMaxInstructions;
}

bool GroupBounds::Number(const Expr& expr) {
  const DataType type = expr.type;
  if (!IsNumber(type)) return false;
  if (!ReadsGroup(expr)) {
    const DataType float8{TypeId::kFloat8};
    BoundInstruction constant = Giving(float8, kBoundConstant);
    constant.argument =
        AddConstant({type.is_float() ? expr : Expr{Op::kCast, float8, {expr}}}, program_);
    return Emit(constant);
  }
  const auto both = [&] { return Number(expr.args[0]) && Number(expr.args[1]); };
  const auto may_underflow = [&](BoundInstruction instruction) {
    instruction.may_underflow = type.is_float() ? 1 : 0;
    return instruction;
  };
  switch (expr.op) {
    case Op::kKey:
    case Op::kAggregate:
      return Leaf(expr);
    case Op::kAdd:
      return both() && Emit(Giving(type, kBoundAdd));
    case Op::kSubtract:
      return both() && Emit(Test(kBoundNegate)) && Emit(Giving(type, kBoundAdd));
    case Op::kMultiply:
      return both() && Emit(may_underflow(Giving(type, kBoundMultiply)));
    case Op::kDivide:
      return both() && Emit(may_underflow(Giving(type, kBoundDivide))) &&
             (!type.is_integer() || Emit(Giving(type, kBoundRound, 1)));
    case Op::kNegate:
      return Number(expr.args[0]) && Emit(Giving(type, kBoundNegate));
    case Op::kFloor:
    case Op::kCeil:
    case Op::kRoundToEven:
      return Number(expr.args[0]) && Emit(Giving(type, kBoundRound, 1));
    case Op::kRound:
    case Op::kTrunc:
      return Number(expr.args[0]) && Emit(Giving(type, kBoundRound, TenToThe(-expr.index)));
    case Op::kCast: {
      const DataType from = expr.args[0].type;
      const bool rounds =
          type.is_exact_number() && !(from.is_exact_number() && from.scale <= type.scale);
      BoundInstruction cast = Giving(type, kBoundRound, rounds ? TenToThe(-type.scale) : 0);
      // Only these can meet a number that is too small for them.
      cast.may_underflow =
          type.id == TypeId::kFloat4 || (from.is_float() && type.is_unconstrained());
      // A float4 keeps only six digits as a numeric.
      const bool drops_digits = from.id == TypeId::kFloat4 && !type.is_float();
      return !drops_digits && Number(expr.args[0]) && Emit(cast);
    }
    case Op::kCoalesce:
      return Number(expr.args[0]) &&
             std::ranges::all_of(std::span(expr.args).subspan(1), [&](const Expr& arg) {
               return Number(arg) && Emit(Test(kBoundCoalesce));
             });
    case Op::kCase:
      return Choice(expr.args);
    default:
      return false;
  }
}

bool GroupBounds::Choice(std::span<const Expr> arms) {
  if (arms.size() == 1) return Number(arms[0]);
  return Condition(arms[0], /*negates=*/false) && Number(arms[1]) && Choice(arms.subspan(2)) &&
         Emit(Test(kBoundChoose));
}

bool GroupBounds::Leaf(const Expr& expr) {
  const auto load = [&](GroupField field) {
    BoundInstruction leaf = expr.type.is_float()
                                ? Giving(expr.type, kBoundFloat)
                                : Giving(expr.type, kBoundInteger, TenToThe(-expr.type.scale));
    leaf.field = field;
    return expr.type.scale < kMaxDigits && Emit(leaf);
  };
  if (expr.op == Op::kKey && program_.layout.keys[expr.index].step != 1) return false;
  const std::optional<GroupField> field = ExactField(expr);
  if (field && field->kind != kernels::kSumField) return load(*field);
  if (expr.op == Op::kKey) return false;

  const Aggregate& aggregate = plan_.aggregates[expr.index];
  switch (aggregate.kind) {
    case AggregateKind::kSum:
      return Sum(aggregate);
    case AggregateKind::kAvg: {
      BoundInstruction count = Giving({TypeId::kInt8}, kBoundInteger, 1);
      count.field = StateWord(aggregate, 0);
      return Sum(aggregate) && Emit(count) && Emit(Giving(expr.type, kBoundDivide));
    }
    case AggregateKind::kPercentileCont:
      return load(StateWord(aggregate, 1)) && load(StateWord(aggregate, 2)) &&
             Emit(Giving(expr.type, kBoundBetween));
    default:
      return false;
  }
}

bool GroupBounds::Sum(const Aggregate& aggregate) {
  const StateField& state = program_.layout.states[aggregate.states[1]];
  const DataType summed = plan_.first_stage().states[aggregate.states[1]].args[0].type;
  // The power of ten may be beyond a float's range, so its exponent joins that of the digits.
  int exponent = 0;
  const double factor =
      std::frexp(std::pow(10, state.missing_zeros - SumScaleOf(summed)), &exponent);
  BoundInstruction sum = Giving(aggregate.type, kBoundSum, static_cast<float>(factor));
  sum.field = {state.low_exponent + exponent, CountWord(aggregate),
               static_cast<uint16_t>(state.word), kernels::kSumField,
               static_cast<uint8_t>(state.digits)};
  sum.argument = state.has_flags ? 1 : 0;
  if (state.linear) {
    sum.limit = kGreatestBound;
    return Emit(sum) && ApplyLinear(*state.linear, summed.scale, aggregate.type);
  }
  return state.digits <= std::numeric_limits<uint8_t>::max() && Emit(sum);
}

// Turns the sum on the stack into the one that shares its digits.
bool GroupBounds::ApplyLinear(const LinearSum& linear, int scale, DataType type) {
  const DataType float8{TypeId::kFloat8};
  BoundInstruction offsets =
      Giving(float8, kBoundInteger, static_cast<float>(linear.offset) * TenToThe(-scale));
  offsets.field = {
      .null_at = -1, .at = static_cast<uint16_t>(linear.count_word), .kind = kernels::kWordField};
  return scale < kMaxDigits &&
         Number({.type = float8, .value = static_cast<double>(linear.factor)}) &&
         Emit(Giving(float8, kBoundMultiply)) && Emit(offsets) && Emit(Giving(type, kBoundAdd));
}

bool GroupBounds::Condition(const Expr& expr, bool negates) {
  const auto join = [&](std::span<const Expr> items, bool is_and, const auto& test) {
    return test(items[0]) && std::ranges::all_of(items.subspan(1), [&](const Expr& item) {
             return test(item) && Emit(Test(is_and != negates ? kBoundAnd : kBoundOr));
           });
  };
  const auto compare = [&](const Expr& right, int orders) {
    return Comparison(expr.args[0], right, negates ? kAllOrders & ~orders : orders);
  };
  if (expr.op == Op::kNot) return Condition(expr.args[0], !negates);
  if (expr.op == Op::kIsNull) return NullTest(expr.args[0], negates);
  if (expr.op == Op::kAnd || expr.op == Op::kOr) {
    return join(expr.args, expr.op == Op::kAnd,
                [&](const Expr& arg) { return Condition(arg, negates); });
  }
  if (expr.op == Op::kIn) {
    return join(std::span(expr.args).subspan(1), /*is_and=*/false,
                [&](const Expr& member) { return compare(member, kernels::kIsEqual); });
  }
  if (IsComparison(expr.op)) {
    return expr.op != Op::kIsDistinct && compare(expr.args[1], FunctionOf(expr.op).orders);
  }
  return Comparison(expr, {.type = expr.type, .value = Int128{negates ? 0 : 1}}, kernels::kIsEqual);
}

bool GroupBounds::NullTest(const Expr& expr, bool negates) {
  BoundInstruction test = Test(kBoundIsNull);
  test.argument = negates ? 1 : 0;
  const std::optional<GroupField> field = ExactField(expr);
  if (!field || field->kind == kernels::kSumField) return Number(expr) && Emit(test);
  return Emit({.field = *field, .opcode = kBoundInteger}) && Emit(test);
}

// Every comparison is one test from below, one from above, or both.
bool GroupBounds::Comparison(const Expr& left, const Expr& right, int orders) {
  if (!ReadsGroup(left) && ReadsGroup(right)) return Comparison(right, left, Mirrored(orders));
  const bool holds_value =
      !left.type.is_text() && (left.op != Op::kKey || program_.layout.keys[left.index].step == 1);
  const std::optional<GroupField> field =
      holds_value && !ReadsGroup(right) ? ExactField(left) : std::nullopt;
  const bool allows_equal = (orders & kernels::kIsEqual) != 0;
  const auto test = [&](bool is_above) {
    if (!field) {
      return Number(is_above ? right : left) && Number(is_above ? left : right) &&
             Emit(Test(kBoundIsLess));
    }
    using enum Constant::Role;
    const Constant::Role role =
        is_above ? (allows_equal ? kAtLeast : kAbove) : (allows_equal ? kAtMost : kBelow);
    return Emit({.field = *field,
                 .opcode = static_cast<uint16_t>(is_above ? kFieldAtLeast : kFieldAtMost),
                 .argument = AddConstant({right, role, left.type.scale}, program_)});
  };
  const bool allows_less = (orders & kernels::kIsLess) != 0;
  if (allows_less != ((orders & kernels::kIsGreater) != 0)) return test(!allows_less);
  return test(true) && test(false) && Emit(Test(allows_equal ? kBoundAnd : kBoundOr));
}

}  // namespace gpuagg::engine
