#include "server/compiler/cost.h"

#include <algorithm>
#include <bit>

#include "kernels/abi/numeric.h"

namespace gpuagg::engine {
namespace {

// Costs assume the worst operands, and need only be right within a factor of two or three.

uint64_t NumericFunctionCost(const kernels::Instruction& instruction) {
  if (instruction.index != 0) return 8;  // its operands are fixed-point
  const kernels::NumericOperands operands = kernels::unpack_operands(instruction.immediate);
  const bool divides = instruction.argument == kernels::kNumericDivide ||
                       instruction.argument == kernels::kNumericModulo ||
                       std::max(operands.a.form, operands.result.form) >= kernels::kFloat8Form;
  return divides ? 512 : 128;
}

uint64_t InstructionCost(const kernels::Instruction& instruction) {
  switch (instruction.opcode) {
    case kernels::kCall:
    case kernels::kCallMath:
      return 0;  // the Emitter adds its RowFunction::cost
    case kernels::kCallNumeric:
      return NumericFunctionCost(instruction);
    case kernels::kSumNumerics:
    case kernels::kMergeNumericExtreme:
      return 256;
    case kernels::kProbe:
    case kernels::kFindRegion:
    case kernels::kWideArithmetic:
    case kernels::kSumWideNumerics:
      return 8;
    case kernels::kLookUpShift:
    case kernels::kIsAmongWide:
    case kernels::kIsAmong:
      return 4 + 4 * std::bit_width(static_cast<uint32_t>(instruction.argument));
    case kernels::kMatch:
    case kernels::kReferToStrings:
      return instruction.immediate;
    case kernels::kKeepPartition:
    case kernels::kTimesChecked:
    case kernels::kScaleDown:
    case kernels::kSumNarrow:
    case kernels::kSumWide:
    case kernels::kMergeWord:
    case kernels::kPlaceRows:
    case kernels::kWriteValues:
      return 4;
    case kernels::kFindGroups:
    case kernels::kListValues:
    case kernels::kCutOff:
    case kernels::kSumProducts:
    case kernels::kSumFloats:
      return 16;
    case kernels::kSumFloatProducts:
    case kernels::kKeepNew:
      return 32;
    default:
      return 1;
  }
}

}  // namespace

uint64_t RowCostOf(std::span<const kernels::Instruction> code) {
  uint64_t cost = 0;
  for (const kernels::Instruction& instruction : code) cost += InstructionCost(instruction);
  return cost;
}

}  // namespace gpuagg::engine
