// The Emitter's work on numerics that need more than one word, and so lie in temporaries.

#include <algorithm>
#include <utility>

#include "kernels/numeric_functions.h"
#include "server/core/program/emitter.h"
#include "server/core/scalar/row_function.h"
#include "server/core/scalar/unconstrained.h"

namespace gpuagg::engine {
namespace {

using kernels::Instruction;
using kernels::NumberSlot;
using enum kernels::Opcode;
using enum kernels::Source;

// Whether 128-bit arithmetic can do it, which is many times faster than the general functions.
bool IsWideArithmetic(const NumericCall& call, DataType type) {
  const auto& [a, b, result, bound, option] = call.operands;
  const bool is_conversion =
      call.function == kernels::kNumericConvert || call.function == kernels::kNumericMove;
  if (std::max({a.form, b.form, result.form}) > kernels::kWideForm) return false;
  if (call.function == kernels::kNumericCompare) return true;
  return type.is_numeric() && call.function <= kernels::kNumericMove &&
         (!is_conversion || result.scale >= a.scale);
}

}  // namespace

NumberSlot Emitter::TakeSlot(const Node& node) {
  const NumberSlot slot{static_cast<uint32_t>(temporaries_),
                        FormOf(node.expr->type, node.is_wide()), node.expr->type.scale};
  for (int word = 0; word < node.words(); ++word) TakeTemporary();
  return slot;
}

NumberSlot Emitter::Hold(const Node& node) {
  if (last_held_.expr != nullptr && std::cmp_equal(last_held_.temporary, temporaries_) &&
      *last_held_.expr == *node.expr) {
    return TakeSlot(node);
  }
  NumberSlot slot{};
  if (!node.is_wide()) {
    Evaluate(node);
    slot = TakeSlot(node);
    Emit({.opcode = kStore, .argument = static_cast<int32_t>(slot.temporary)});
  } else if (node.kind != Node::Kind::kOperator) {
    slot = HoldLeaf(node);
  } else if (node.expr->op == Op::kCase || node.expr->op == Op::kCoalesce) {
    slot = TakeSlot(node);
    ChooseInto(slot, node);
  } else {
    slot = HoldResult(node);
  }
  last_held_ = {node.expr, slot.temporary};
  return slot;
}

NumberSlot Emitter::HoldNormalized(const Node& node) {
  const NumberSlot slot = Hold(node);
  if (slot.form != kernels::kUnconstrainedForm) return slot;
  EmitNumericCall({kernels::kNumericNormalize, {slot, slot, slot}}, node.expr->type);
  last_held_ = {node.expr, slot.temporary};
  return slot;
}

std::pair<NumberSlot, NumberSlot> Emitter::HoldBoth(const Node& left, const Node& right) {
  if (left.temporaries < right.temporaries) {
    const NumberSlot second = Hold(right);
    return {Hold(left), second};
  }
  const NumberSlot first = Hold(left);
  return {first, *left.expr == *right.expr ? first : Hold(right)};
}

void Emitter::Release(NumberSlot slot) {
  temporaries_ = std::min(temporaries_, static_cast<int>(slot.temporary));
}

NumberSlot Emitter::HoldLeaf(const Node& node) {
  const NumberSlot slot = TakeSlot(node);
  for (int word = 0; word < node.words(); ++word) {
    Instruction load{.opcode = kLoad, .source = kFromInput};
    if (node.kind == Node::Kind::kConstant) {
      Expr part = WordExpr(*node.expr, word);
      if (node.expr->op == Op::kConstant) {
        const Value& value = node.expr->value;
        part = {.type = part.type, .value = IsNull(value) ? Value() : Int128{WordOf(value, word)}};
      }
      load.source = kFromConstant;
      load.index = static_cast<uint16_t>(AddConstant({std::move(part)}));
    } else if (node.expr->op == Op::kColumn) {
      load.source = word == 0 ? kFromInput : kFromHighWord;
      load.index = static_cast<uint16_t>(node.input);
    } else {
      load.index = static_cast<uint16_t>(node.input + word);
    }
    Emit(load);
    Emit({.opcode = kStore, .argument = static_cast<int32_t>(slot.temporary) + word});
  }
  return slot;
}

// The result takes the place of the arguments.
NumberSlot Emitter::HoldResult(const Node& node) {
  const auto [a, b] = HoldBoth(node.args.front(), node.args.back());
  Release(a);
  Release(b);
  const NumberSlot result = TakeSlot(node);
  NumericCall call = NumericCallFor(*node.expr, a, b, result);
  if (IsWideArithmetic(call, node.expr->type)) {
    call.operands.bound = node.may_leave_type ? node.expr->type.precision : 0;
  }
  EmitNumericCall(call, node.expr->type);
  return result;
}

void Emitter::EmitNumericCall(const NumericCall& call, DataType type) {
  const bool is_wide = IsWideArithmetic(call, type);
  Emit({.opcode = static_cast<uint8_t>(is_wide ? kWideArithmetic : kCallNumeric),
        .argument = static_cast<int32_t>(call.function),
        .immediate = kernels::pack_operands(call.operands)});
}

void Emitter::LoadFirstWord(NumberSlot slot) {
  Emit({.opcode = kLoad, .source = kFromTemporary, .index = static_cast<uint16_t>(slot.temporary)});
}

void Emitter::LoadPart(NumberSlot slot, int part, int bits) {
  Emit({.opcode = kLoadPart,
        .index = static_cast<uint16_t>(bits),
        .argument = part,
        .immediate = static_cast<int64_t>(kernels::pack_slot(slot))});
}

// As EvaluateChoice(). A choice that is an arm of another writes straight into the same result.
void Emitter::ChooseInto(NumberSlot result, const Node& node) {
  using enum kernels::Truth;
  const auto move = [&](NumberSlot from) {
    EmitNumericCall({kernels::kNumericMove, {from, from, result}}, node.expr->type);
    Release(from);
  };
  const auto write_arm = [&](const Node& arm) {
    const bool is_choice = arm.expr->op == Op::kCase || arm.expr->op == Op::kCoalesce;
    if (is_choice && arm.kind == Node::Kind::kOperator) return ChooseInto(result, arm);
    move(Hold(arm));
  };
  const uint16_t all = SaveLive();
  const uint16_t undecided = TakeMask();
  for (size_t i = 0; i + 1 < node.args.size(); ++i) {
    if (node.expr->op == Op::kCase) {
      Evaluate(node.args[i]);
      Emit({.opcode = kSplit, .index = undecided, .argument = kTrue});
      write_arm(node.args[++i]);
    } else {
      const NumberSlot value = Hold(node.args[i]);
      LoadFirstWord(value);
      Emit({.opcode = kSplit, .index = undecided, .argument = kTrue | kFalse});
      move(value);
    }
    Emit({.opcode = kRestoreLive, .index = undecided});
  }
  write_arm(node.args.back());
  Emit({.opcode = kRestoreLive, .index = all});
  masks_ -= 2;
}

void Emitter::EvaluateWideIn(const Node& node) {
  const NumberSlot tested = Hold(node.args[0]);
  const size_t start = lists_.size();
  std::vector<Int128> members;
  for (const Node& member : std::span(node.args).subspan(1)) {
    if (!IsNull(member.expr->value)) members.push_back(std::get<Int128>(member.expr->value));
  }
  std::ranges::sort(members);
  for (const Int128 member : members) {
    lists_.insert(lists_.end(), {WordOf(member, 0), WordOf(member, 1)});
  }
  Emit({.opcode = kIsAmongWide,
        .index = static_cast<uint16_t>(members.size() + 1 < node.args.size()),
        .argument = static_cast<int32_t>(members.size()),
        .immediate = static_cast<int64_t>(kernels::pack_slot(tested) << 32 | start)});
  Release(tested);
}

}  // namespace gpuagg::engine
