// The Emitter's work on numerics that need more than one word, and so lie in temporaries.

#include <algorithm>
#include <utility>

#include "kernels/functions/numeric_functions.h"
#include "server/compiler/emitter.h"
#include "server/scalar/row_function.h"
#include "server/scalar/unconstrained.h"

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
  return (type.is_numeric() || type.is_word_pair()) && call.function <= kernels::kNumericMove &&
         (!is_conversion || result.scale >= a.scale);
}

bool IsFixedPoint(const Node& node) {
  return node.expr->type.is_unconstrained() && node.digits.is_fixed_point;
}

// Two fixed-point numerics can be compared in one word if they could be subtracted in one.
bool ComparesFixedPoint(const Node& node) {
  return IsComparison(node.expr->op) && std::ranges::any_of(node.args, IsFixedPoint) &&
         DigitBounds::OfRowResult(Op::kSubtract, node.args[0].digit_bounds(),
                                  node.args[1].digit_bounds(), {})
             .is_fixed_point;
}

}  // namespace

NumberSlot Emitter::TakeSlot(const Node& node) {
  const DataType type = node.expr->type;
  const NumberSlot slot{static_cast<uint32_t>(temporaries_), FormOf(type, node.is_wide()),
                        type.is_unconstrained() ? node.words() - 1 : type.scale};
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
    Choice choice{.node = &node};
    ChooseInto(choice, node);
    slot = choice.result;
  } else if (node.expr->op == Op::kJoinWords) {
    slot = HoldJoinedWords(node);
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
  // Normalising gives each row a scale of its own, which readers of fixed point do not expect.
  if (!IsFixedPoint(node)) last_held_ = {node.expr, slot.temporary};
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
  for (int place = 0; place < node.words(); ++place) {
    // A slot leaves out the high words of a mantissa that cannot need them.
    const int word = place + 1 == node.words() ? WordCountOf(node.expr->type) - 1 : place;
    Instruction load{.opcode = kLoad, .source = kFromInput};
    if (node.kind == Node::Kind::kConstant) {
      Expr part = WordExpr(*node.expr, word);
      if (node.expr->op == Op::kConstant) {
        const Value& value = node.expr->value;
        part = {.type = part.type, .value = IsNull(value) ? Value() : Int128{WordOf(value, word)}};
      }
      load.source = kFromConstant;
      load.index = static_cast<uint16_t>(AddConstant({std::move(part)}));
    } else if (node.expr->op == Op::kColumn && node.args.empty()) {
      load.source = word == 0 ? kFromInput : kFromHighWord;
      load.index = static_cast<uint16_t>(node.input);
    } else {
      PrepareToLoad(node);
      load.index = static_cast<uint16_t>(node.input + word);
    }
    Emit(load);
    Emit({.opcode = kStore, .argument = static_cast<int32_t>(slot.temporary) + place});
  }
  return slot;
}

NumberSlot Emitter::HoldJoinedWords(const Node& node) {
  const NumberSlot slot = TakeSlot(node);
  Evaluate(node.args[1]);
  Emit({.opcode = kStore, .argument = static_cast<int32_t>(slot.temporary) + 1});
  // Adding a zero gives the first word the NULLs of both.
  Emit({.opcode = kScale, .immediate = 0});
  ApplyToAccumulator({.opcode = kPlus}, node.args[0]);
  Emit({.opcode = kStore, .argument = static_cast<int32_t>(slot.temporary)});
  return slot;
}

void Emitter::EvaluateWord(const Node& node) {
  const Node& pair = node.args[0];
  const bool is_high = node.expr->index == 1;
  if (pair.is_stored_column) {
    return Emit({.opcode = kLoad,
                 .source = static_cast<uint8_t>(is_high ? kFromHighWord : kFromInput),
                 .index = static_cast<uint16_t>(pair.input)});
  }
  const NumberSlot slot = Hold(pair);
  is_high ? LoadPart(slot, kernels::kHighWordPart, 64) : LoadFirstWord(slot);
  Release(slot);
}

// The result takes the place of the arguments.
NumberSlot Emitter::HoldResult(const Node& node) {
  const auto [a, b] = HoldBoth(node.args.front(), node.args.back());
  Release(a);
  Release(b);
  const NumberSlot result = TakeSlot(node);
  NumericCall call = NumericCallFor(*node.expr, a, b, result);
  if (IsFixedPoint(node) || ComparesFixedPoint(node)) {
    if (IsFixedPoint(node)) call.operands.option = node.digits.scale;
    Emit({.opcode = kCallNumeric,
          .index = 1,
          .argument = static_cast<int32_t>(call.function),
          .immediate = kernels::pack_operands(call.operands)});
    return result;
  }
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
void Emitter::ChooseInto(Choice& choice, const Node& node) {
  using enum kernels::Truth;
  const auto move = [&](NumberSlot from) {
    Release(from);
    // The result takes the first arm's place, so that it need not be held while that is worked out.
    if (!std::exchange(choice.has_result, true)) choice.result = TakeSlot(*choice.node);
    EmitNumericCall({kernels::kNumericMove, {from, from, choice.result}}, node.expr->type);
  };
  const auto write_arm = [&](const Node& arm) {
    const bool is_choice = arm.expr->op == Op::kCase || arm.expr->op == Op::kCoalesce;
    if (is_choice && arm.kind == Node::Kind::kOperator) return ChooseInto(choice, arm);
    move(Hold(arm));
  };
  const bool is_case = node.expr->op == Op::kCase;
  const bool else_goes_first =
      is_case && node.args.size() == 3 && node.args[2].temporaries > node.args[1].temporaries;
  const uint16_t all = SaveLive();
  const uint16_t undecided = TakeMask();
  for (size_t i = 0; i + 1 < node.args.size(); ++i) {
    if (is_case) {
      Evaluate(node.args[i++]);
      Emit({.opcode = kSplit,
            .index = undecided,
            .argument = else_goes_first ? kFalse | kUnknown : kTrue});
      write_arm(else_goes_first ? node.args[2] : node.args[i]);
    } else {
      const NumberSlot value = Hold(node.args[i]);
      LoadFirstWord(value);
      Emit({.opcode = kSplit, .index = undecided, .argument = kTrue | kFalse});
      move(value);
    }
    Emit({.opcode = kRestoreLive, .index = undecided});
  }
  write_arm(else_goes_first ? node.args[1] : node.args.back());
  Emit({.opcode = kRestoreLive, .index = all});
  masks_ -= 2;
}

// As SearchCells(), for parameters of two words.
void Emitter::SearchCellPairs(const Node& node) {
  const NumberSlot tested = Hold(node.args[0]);
  const std::span members = std::span(node.args).subspan(1);
  const CellList list{static_cast<int>(constants_.size()), 2 * static_cast<int>(members.size()),
                      /*has_pairs=*/true};
  for (const Node& member : members) {
    for (const int word : {0, 1}) AddConstant({WordExpr(*member.expr, word)});
  }
  cell_lists_.push_back(list);
  Emit({.opcode = kIsAmongWide,
        .index = kernels::kListIsInCells,
        .argument = list.count / 2,
        .immediate = static_cast<int64_t>(kernels::pack_slot(tested) << 32 | list.first)});
  Release(tested);
}

void Emitter::EvaluateWideIn(const Node& node) {
  if (node.args.back().expr->op == Op::kParameter) return SearchCellPairs(node);
  std::vector<Int128> members;
  for (const Node& member : std::span(node.args).subspan(1)) {
    const Value& value = member.expr->value;
    if (const auto* numeric = std::get_if<Numeric>(&value)) members.push_back(ListKeyOf(*numeric));
    if (const auto* digits = std::get_if<Int128>(&value)) members.push_back(*digits);
  }
  std::ranges::sort(members);
  NumberSlot tested = Hold(node.args[0]);
  const size_t start = lists_.size();
  Instruction search{.opcode = kIsAmongWide,
                     .index = static_cast<uint16_t>(members.size() + 1 < node.args.size()),
                     .argument = static_cast<int32_t>(members.size()),
                     .immediate = static_cast<int64_t>(start)};
  if (IsFixedPoint(node.args[0])) {
    // A member with more decimal places than the tested value, or more than one word, equals none.
    const Int128 unit = PowerOfTen(kernels::kListScale - node.args[0].digits.scale);
    for (const Int128 member : members) {
      const auto word = static_cast<int64_t>(member / unit);
      if (word * unit == member) lists_.push_back(word);
    }
    LoadFirstWord(tested);
    search.opcode = kIsAmong;
    search.argument = static_cast<int32_t>(lists_.size() - start);
  } else {
    if (tested.form == kernels::kUnconstrainedForm) {
      const NumberSlot key{tested.temporary, kernels::kWideForm, kernels::kListScale};
      EmitNumericCall({kernels::kNumericListKey, {tested, tested, key, kMaxDigits}},
                      node.expr->type);
      tested = key;
    }
    for (const Int128 member : members) {
      lists_.insert(lists_.end(), {WordOf(member, 0), WordOf(member, 1)});
    }
    search.immediate |= static_cast<int64_t>(kernels::pack_slot(tested) << 32);
  }
  Emit(search);
  Release(tested);
}

}  // namespace gpuagg::engine
