#include "kernels/functions/row_functions.h"
#include "server/compiler/emitter.h"
#include "server/compiler/time_buckets.h"
#include "server/scalar/time_functions.h"

// The Emitter's part for time buckets and time zones: see time_buckets.h.

namespace gpuagg::engine {

namespace {

using enum kernels::Opcode;

// Its digits are the timestamp's own.
bool IsEpochOfTimestamp(const Expr& expr) {
  return expr.op == Op::kExtract && static_cast<DatePart>(expr.index) == DatePart::kEpoch &&
         expr.args[0].type.id != TypeId::kDate;
}

}  // namespace

void Emitter::EmitWithLiteral(kernels::Instruction instruction, int64_t literal) {
  instruction.source = kernels::kFromConstant;
  instruction.index =
      static_cast<uint16_t>(AddConstant({Expr{.type = {TypeId::kInt8}, .value = Int128{literal}}}));
  Emit(instruction);
}

bool Emitter::EvaluateTimeFunction(const Node& node) {
  const Op op = node.expr->op;
  if (node.divisor != 0) {
    EmitStepCount({node.args.data(), node.origin, node.divisor}, *this);
    if (node.step != 1) Emit({.opcode = kScale, .immediate = node.step});
    EmitWithLiteral({.opcode = kPlus}, static_cast<int64_t>(node.range.least));
  } else if (LooksUpShift(op)) {
    EvaluateInZone(node);
  } else if (op == Op::kAddMicros && AddsWithinRange(node)) {
    Apply({.opcode = kPlus}, node.args[0], node.args[1]);
  } else if ((op == Op::kIfFinite || IsEpochOfTimestamp(*node.expr)) &&
             IsOrdinaryTime(node.args[0])) {
    Evaluate(node.args[0]);
  } else {
    return false;
  }
  return true;
}

void Emitter::EvaluateInZone(const Node& node) {
  const Shifts shifts = ShiftsOf(node);
  const bool only_adds = node.expr->op != Op::kTruncateInZone && IsOrdinaryTime(node.args[0]);
  kernels::Instruction finish{.opcode = kPlus};
  if (!only_adds) {
    const RowFunction function = CallWithShift(*node.expr);
    finish = {.opcode = kCall,
              .argument = static_cast<int32_t>(function.function),
              .immediate = function.argument};
    row_function_cost_ += function.cost;
  }
  Evaluate(node.args[0]);
  if (shifts.starts.empty()) return EmitWithLiteral(finish, shifts.least);
  if (only_adds && !shifts.fold_at) return EmitShiftLookUp(shifts, /*adds=*/true);

  const int time = TakeTemporary();
  Emit({.opcode = kStore, .argument = time});
  if (shifts.fold_at) {
    EmitWithLiteral({.opcode = kCall, .argument = kernels::kTimestampFold}, *shifts.fold_at);
    row_function_cost_ += kPlainCost;
  }
  EmitShiftLookUp(shifts, /*adds=*/false);
  finish.source = kernels::kFromTemporary | kernels::kSwapped;
  finish.index = static_cast<uint16_t>(time);
  Emit(finish);
  --temporaries_;
}

void Emitter::EmitShiftLookUp(const Shifts& shifts, bool adds) {
  const auto [known, is_new] =
      shift_tables_.try_emplace({shifts.starts.data(), shifts.starts.size()}, lists_.size());
  if (is_new) shift_words_ += 2 * shifts.starts.size();
  if (is_new && shift_words_ <= kMaxShiftWords) {
    lists_.insert(lists_.end(), shifts.starts.begin(), shifts.starts.end());
    lists_.insert(lists_.end(), shifts.shifts.begin(), shifts.shifts.end());
  }
  Emit({.opcode = kLookUpShift,
        .index = static_cast<uint16_t>(adds),
        .argument = static_cast<int32_t>(shifts.starts.size()),
        .immediate = static_cast<int64_t>(known->second)});
}

}  // namespace gpuagg::engine
