#include <algorithm>

#include "kernels/abi/pattern.h"
#include "kernels/abi/strings.h"
#include "server/compiler/emitter.h"

// The Emitter's part for string reads: see string_reads.h.

namespace gpuagg::engine {
namespace {

using enum kernels::Opcode;
using Role = Constant::Role;

// The cost (see cost.h) of reading as much of a string as a compared text can have.
constexpr uint64_t kComparedTextCost = 64;

// The same comparison, once its sides have changed places.
int32_t Mirrored(int32_t comparison) {
  static_assert((kernels::kIfLess ^ kernels::kIfGreater) == 1);
  return (comparison & ~kernels::kNegated) == kernels::kIfEqual ? comparison : comparison ^ 1;
}

}  // namespace

int Emitter::AddCells(Constant first, int count) {
  const int index = AddConstant(std::move(first));
  for (int i = 1; i < count; ++i) AddConstant({Expr{.type = {TypeId::kInt8}}, Role::kContinuation});
  return index;
}

void Emitter::ReferToStrings(const Node& codes, uint64_t cost) {
  Evaluate(codes);
  Emit({.opcode = kReferToStrings,
        .index = static_cast<uint16_t>(codes.input),
        .argument = AddConstant({*codes.expr, Role::kStringTable}),
        .immediate = static_cast<int64_t>(cost)});
}

void Emitter::EvaluateStringRead(const Node& node) {
  const Op op = node.expr->op;
  if (op == Op::kLength) {
    ReferToStrings(node.args[0], node.string_cost);
    return Emit({.opcode = kCountCharacters});
  }
  if (IsComparison(op)) return CompareStrings(node);
  const int pattern = AddCells({*node.expr, Role::kPattern}, kernels::kPatternCells);
  Evaluate(node.args[0]);
  Emit({.opcode = kMatch,
        .index = static_cast<uint16_t>(node.args[0].input),
        .argument = pattern,
        .immediate = static_cast<int64_t>(node.string_cost)});
}

void Emitter::CompareStrings(const Node& node) {
  const int32_t comparison = ComparisonOf(node.expr->op).argument;
  const auto given = std::ranges::find(node.args, Node::Kind::kConstant, &Node::kind);
  if (given != node.args.end()) {
    const bool is_first = given == node.args.begin();
    ReferToStrings(node.args[is_first ? 1 : 0], std::min(node.string_cost, kComparedTextCost));
    return Emit({.opcode = kCompareWithText,
                 .index = static_cast<uint16_t>(is_first ? Mirrored(comparison) : comparison),
                 .argument = AddCells({*given->expr, Role::kComparedText}, kernels::kTextCells)});
  }
  const int right = TakeTemporary();
  ReferToStrings(node.args[1], node.string_cost);
  Emit({.opcode = kStore, .argument = right});
  ReferToStrings(node.args[0], node.string_cost);
  Emit({.opcode = kCompareStrings,
        .source = kernels::kFromTemporary,
        .index = static_cast<uint16_t>(right),
        .argument = comparison});
  --temporaries_;
}

}  // namespace gpuagg::engine
