#include "server/compiler/emitter.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "absl/strings/str_cat.h"
#include "kernels/abi/row_error.h"
#include "kernels/functions/row_functions.h"
#include "server/compiler/cost.h"
#include "server/compiler/date_parts.h"
#include "server/scalar/functions.h"

namespace gpuagg::engine {
namespace {

using kernels::Instruction;
using enum kernels::Opcode;
using enum kernels::Source;

constexpr size_t kMaxSharedValues = 8;
constexpr size_t kMaxConstants = std::numeric_limits<uint16_t>::max();

// Whether the accumulator is afterwards still right for every live row.
bool KeepsAccumulator(const Instruction& instruction) {
  if (instruction.source != kNoSource) return false;
  return instruction.opcode == kStore || instruction.opcode == kStoreLive ||
         (instruction.opcode >= kKeep && instruction.opcode != kRestoreLive);
}

// Whether the temporaries are afterwards still right for every live row.
bool KeepsTemporaries(uint8_t opcode) {
  return opcode != kStore && opcode != kStoreLive && opcode != kWideArithmetic &&
         opcode != kCallNumeric && opcode != kRestoreLive && opcode != kEachSet;
}

Instruction FromTemporary(Instruction instruction, int temporary) {
  instruction.source |= kFromTemporary;
  instruction.index = static_cast<uint16_t>(temporary);
  return instruction;
}

}  // namespace

// kCompare tests for one order, so a comparison that two orders satisfy negates the third.
Instruction Emitter::ComparisonOf(Op op) {
  using enum kernels::Comparison;
  if (op == Op::kIsDistinct) return {.opcode = kDiffers};
  const int orders = FunctionOf(op).orders;
  const bool negates = !std::has_single_bit(static_cast<unsigned>(orders));
  const int tested = negates ? ~orders : orders;
  const int test = (tested & kernels::kIsLess) != 0    ? kIfLess
                   : (tested & kernels::kIsEqual) != 0 ? kIfEqual
                                                       : kIfGreater;
  return {.opcode = kCompare, .argument = negates ? test | kNegated : test};
}

void Emitter::Emit(Instruction instruction) {
  if (!KeepsAccumulator(instruction)) in_accumulator_ = nullptr;
  if (!KeepsTemporaries(instruction.opcode)) last_held_ = {};
  code_.push_back(instruction);
}

int Emitter::AddConstant(Constant constant) {
  constants_.push_back(std::move(constant));
  return static_cast<int>(constants_.size()) - 1;
}

int Emitter::TakeTemporary() {
  most_temporaries_ = std::max(most_temporaries_, temporaries_ + 1);
  return temporaries_++;
}

uint16_t Emitter::TakeMask() {
  most_masks_ = std::max(most_masks_, masks_ + 1);
  return static_cast<uint16_t>(masks_++);
}

uint16_t Emitter::SaveLive() {
  const uint16_t mask = TakeMask();
  Emit({.opcode = kSaveLive, .index = mask});
  return mask;
}

void Emitter::Share(const Node& node) {
  if (shared_.size() == kMaxSharedValues || SharedTemporary(node)) return;
  Evaluate(node);
  shared_.emplace_back(node.expr, TakeTemporary());
  Emit({.opcode = kStore, .argument = shared_.back().second});
}

std::optional<int> Emitter::SharedTemporary(const Node& node) const {
  for (const auto& [expr, temporary] : shared_) {
    if (node.kind != Node::Kind::kRescaled && *expr == *node.expr) return temporary;
  }
  return std::nullopt;
}

Instruction Emitter::WithOperand(Instruction instruction, const Node& node) {
  if (const std::optional<int> shared = SharedTemporary(node))
    return FromTemporary(instruction, *shared);
  if (node.kind == Node::Kind::kConstant) {
    instruction.source |= kFromConstant;
    instruction.index = static_cast<uint16_t>(AddConstant(ConstantOf(node)));
  } else {
    instruction.source |= node.kind == Node::Kind::kInput ? kFromInput : kFromPosition;
    instruction.index = static_cast<uint16_t>(node.input);
  }
  return instruction;
}

void Emitter::Evaluate(const Node& node) {
  if (node.kind == Node::Kind::kRescaled) return EvaluateRescaled(node);
  if (in_accumulator_ != nullptr && *in_accumulator_ == *node.expr) return;
  if (SharedTemporary(node)) {
    Emit(WithOperand({.opcode = kLoad}, node));
  } else if (node.is_wide()) {
    const kernels::NumberSlot slot = Hold(node);
    LoadFirstWord(slot);
    Release(slot);
  } else if (node.kind == Node::Kind::kOperator) {
    EvaluateOperator(node);
  } else if (node.kind == Node::Kind::kStringRead) {
    EvaluateStringRead(node);
  } else {
    PrepareToLoad(node);
    Emit(WithOperand({.opcode = kLoad}, node));
    if (node.may_leave_type) CheckType(node.expr->type, kernels::kBadNumericInput);
  }
  // One text constant may have another number in each place that it is used.
  const bool is_text_constant = node.kind == Node::Kind::kConstant && node.expr->type.is_text();
  in_accumulator_ = is_text_constant ? nullptr : node.expr;
}

void Emitter::Apply(Instruction instruction, const Node& left, const Node& right) {
  const bool left_first =
      IsOperand(right) || (!IsOperand(left) && left.temporaries >= right.temporaries);
  if (!left_first) instruction.source = kSwapped;
  Evaluate(left_first ? left : right);
  ApplyToAccumulator(instruction, left_first ? right : left);
}

void Emitter::ApplyToAccumulator(Instruction instruction, const Node& right) {
  if (IsOperand(right)) return Emit(WithOperand(instruction, right));
  const int temporary = TakeTemporary();
  Emit({.opcode = kStore, .argument = temporary});
  Evaluate(right);
  instruction.source ^= kSwapped;  // the two sides have changed places
  Emit(FromTemporary(instruction, temporary));
  --temporaries_;
}

void Emitter::EvaluateOperator(const Node& node) {
  const Op op = node.expr->op;
  if (op == Op::kAnd || op == Op::kOr) return EvaluateConnective(node);
  if (op == Op::kCase || op == Op::kCoalesce) return EvaluateChoice(node);
  if (op == Op::kIn) return node.args[0].is_wide() ? EvaluateWideIn(node) : EvaluateIn(node);
  if (op == Op::kWordOf) return EvaluateWord(node);
  if (IsPlainDifference(node)) return Apply({.opcode = kMinus}, node.args[0], node.args[1]);
  if (node.works_in_slots && op != Op::kIsNull) {
    const kernels::NumberSlot slot = HoldResult(node);
    LoadFirstWord(slot);
    return Release(slot);
  }
  if (IsComparison(op)) return Apply(ComparisonOf(op), node.args[0], node.args[1]);
  if (IsExtreme(op)) {
    return Apply({.opcode = kPickExtreme, .argument = op == Op::kGreatest ? 1 : 0}, node.args[0],
                 node.args[1]);
  }
  if (IsIntegerArithmetic(*node.expr)) return EvaluateIntegerArithmetic(node);
  if (op != Op::kNot && op != Op::kIsNull) return EvaluateFunction(node);
  Evaluate(node.args[0]);
  Emit({.opcode = static_cast<uint8_t>(op == Op::kNot ? kLogicalNot : kTestNull)});
}

// The other side of the comparison has at most 18 digits, so a greater product may stop at 10^18.
void Emitter::EvaluateRescaled(const Node& node) {
  Evaluate(node.args[0]);
  const auto power = [](int digits) { return static_cast<int64_t>(PowerOfTen(digits)); };
  if (node.may_overflow) {
    Emit({.opcode = kClamp, .immediate = power(kMaxNarrowDigits - node.rescale_digits)});
  }
  Emit({.opcode = kScale, .immediate = power(node.rescale_digits)});
}

void Emitter::EvaluateConnective(const Node& node) {
  const bool is_and = node.expr->op == Op::kAnd;
  const Instruction connect{.opcode = static_cast<uint8_t>(is_and ? kLogicalAnd : kLogicalOr)};
  Evaluate(node.args[0]);
  for (const Node& arg : std::span(node.args).subspan(1)) {
    if (!arg.may_fail && arg.string_cost == 0) {
      ApplyToAccumulator(connect, arg);
      continue;
    }
    // Rows whose result is decided must not run an argument that may fail, or read a string.
    // Whatever value it then has in those rows cannot change their result.
    const uint16_t mask = SaveLive();
    Emit({.opcode = kKeep,
          .argument = kernels::kUnknown | (is_and ? kernels::kTrue : kernels::kFalse)});
    ApplyToAccumulator(connect, arg);
    Emit({.opcode = kRestoreLive, .index = mask});
    FreeMask();
  }
}

// Each arm of a CASE or COALESCE runs on the rows that choose it, and stores its value only there.
void Emitter::EvaluateChoice(const Node& node) {
  using enum kernels::Truth;
  const bool is_case = node.expr->op == Op::kCase;
  const int result = TakeTemporary();
  const uint16_t all = SaveLive();
  const uint16_t undecided = TakeMask();
  for (size_t i = 0; i + 1 < node.args.size(); ++i) {
    Evaluate(node.args[i]);
    Emit({.opcode = kSplit, .index = undecided, .argument = is_case ? kTrue : kTrue | kFalse});
    if (is_case) Evaluate(node.args[++i]);
    Emit({.opcode = kStoreLive, .argument = result});
    Emit({.opcode = kRestoreLive, .index = undecided});
  }
  Evaluate(node.args.back());
  Emit({.opcode = kStoreLive, .argument = result});
  Emit({.opcode = kRestoreLive, .index = all});
  Emit(FromTemporary({.opcode = kLoad}, result));
  masks_ -= 2;
  --temporaries_;
}

void Emitter::EvaluateIn(const Node& node) {
  const std::span<const Node> candidates = std::span(node.args).subspan(1);
  Evaluate(node.args[0]);
  if (node.args[0].expr->type.is_text() || candidates[0].expr->op == Op::kParameter) {
    return SearchCells(candidates);
  }
  const size_t start = lists_.size();
  bool has_null = false;
  for (const Node& candidate : candidates) {
    // A member that needs two words has no cell, and cannot equal a value of one word.
    const auto cell = CellOf(candidate.expr->value, candidate.expr->type);
    has_null |= IsNull(candidate.expr->value);
    if (cell.ok() && cell->is_null == 0) lists_.push_back(cell->value);
  }
  std::ranges::sort(std::span(lists_).subspan(start));
  Emit({.opcode = kIsAmong,
        .index = static_cast<uint16_t>(has_null ? kernels::kListHasNull : 0),
        .argument = static_cast<int32_t>(lists_.size() - start),
        .immediate = static_cast<int64_t>(start)});
}

// Parameters, and the numbers of texts, are known only for a call, so its cells are the list.
void Emitter::SearchCells(std::span<const Node> candidates) {
  CellList list{.first = static_cast<int>(constants_.size())};
  uint16_t flags = kernels::kListIsInCells;
  for (const Node& candidate : candidates) {
    if (candidate.expr->op == Op::kConstant && IsNull(candidate.expr->value)) {
      flags |= kernels::kListHasNull;
    } else {
      AddConstant(ConstantOf(candidate));
      ++list.count;
    }
  }
  cell_lists_.push_back(list);
  Emit({.opcode = kIsAmong, .index = flags, .argument = list.count, .immediate = list.first});
}

void Emitter::EvaluateIntegerArithmetic(const Node& node) {
  const Expr& expr = *node.expr;
  const auto error = static_cast<int32_t>(
      IsOfInterval(expr) ? uint32_t{kernels::kIntervalOutOfRange} : OverflowErrorOf(expr.type));
  if (expr.op == Op::kCast) {
    Evaluate(node.args[0]);
    const Int128 factor = PowerOfTen(expr.type.scale - expr.args[0].type.scale);
    if (node.may_overflow) {
      const auto greatest = static_cast<int64_t>(RangeOfType(expr.type).greatest / factor);
      Emit({.opcode = kCheckRange, .argument = error, .immediate = greatest});
    }
    if (factor != 1) Emit({.opcode = kScale, .immediate = static_cast<int64_t>(factor)});
  } else {
    const int which = static_cast<int>(expr.op) - static_cast<int>(Op::kAdd);
    const auto opcode = static_cast<uint8_t>((node.may_overflow ? kPlusChecked : kPlus) + which);
    Apply({.opcode = opcode, .argument = error}, node.args[0], node.args[1]);
  }
  if (node.may_leave_type) CheckType(expr.type, error);
}

void Emitter::EvaluateFunction(const Node& node) {
  if (EmitCyclicDatePart(node, *this) || EvaluateTimeFunction(node)) return;
  const std::optional<RowFunction> function = RowFunctionFor(*node.expr);
  if (!function) return Evaluate(node.args[0]);
  needs_fp64_ |= function->needs_fp64();
  Instruction call{.opcode = kCall,
                   .argument = static_cast<int32_t>(function->function),
                   .immediate = function->argument};
  if (function->function == kernels::kFloatAdd) call.opcode = kFloatPlus;
  if (function->function == kernels::kFloatSubtract) call.opcode = kFloatMinus;
  if (function->function == kernels::kFloatMultiply) call.opcode = kFloatTimes;
  if (call.opcode == kCall) row_function_cost_ += function->cost;
  if (function->is_math()) call.opcode = kCallMath;
  if (node.args.size() == 2) return Apply(call, node.args[0], node.args[1]);
  Evaluate(node.args[0]);
  Emit(call);
}

void Emitter::CheckType(DataType type, int32_t error) {
  const ValueRange range = RangeOfType(type);
  Emit({.opcode = kCheckRange,
        .index = static_cast<uint16_t>(-range.least - range.greatest),
        .argument = error,
        .immediate = static_cast<int64_t>(range.greatest)});
}

absl::Status Emitter::Finish(Program& program) && {
  if (most_temporaries_ > kernels::kMaxTemporaries || most_masks_ > kernels::kMaxSavedMasks) {
    return absl::ResourceExhaustedError(
        "an expression is nested too deeply: it needs more intermediate values than a kernel "
        "holds");
  }
  if (constants_.size() > kMaxConstants) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the query has more than ", kMaxConstants, " constants"));
  }
  if (shift_words_ > kMaxShiftWords) {
    return absl::ResourceExhaustedError(absl::StrCat("the query's time zones have more than ",
                                                     kMaxShiftWords / 2, " transitions in all"));
  }
  code_.push_back({.opcode = kEnd, .argument = most_temporaries_});
  const size_t code_words = code_.size() * sizeof(Instruction) / sizeof(uint64_t);
  for (Instruction& instruction : code_) {
    const bool searches = instruction.opcode == kIsAmong || instruction.opcode == kIsAmongWide;
    if (instruction.opcode == kLookUpShift ||
        (searches && (instruction.index & kernels::kListIsInCells) == 0)) {
      instruction.immediate += static_cast<int64_t>(code_words);
    }
  }
  program.code.resize(code_words);
  std::memcpy(program.code.data(), code_.data(), code_.size() * sizeof(Instruction));
  program.code.insert(program.code.end(), lists_.begin(), lists_.end());
  program.row_cost = RowCostOf(code_) + row_function_cost_;
  program.constants = std::move(constants_);
  program.lists = std::move(cell_lists_);
  program.temporaries = most_temporaries_;
  program.needs_fp64 = needs_fp64_;
  return absl::OkStatus();
}

}  // namespace gpuagg::engine
