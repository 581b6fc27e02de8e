#include "server/compiler/set_values.h"

#include <deque>
#include <limits>

namespace gpuagg::engine {
namespace {

constexpr DataType kWord{TypeId::kInt8};

// A literal tells no rows apart.
bool IsLiteral(const Node& field) { return field.expr->op == Op::kConstant; }

Int128 BaseOf(const Node& field) {
  return field.range.greatest - field.range.least + (field.may_be_null ? 2 : 1);
}

}  // namespace

std::optional<ValueRange> RangeInSet(std::span<const Node> fields) {
  if (fields.size() == 1) return fields[0].range;
  Int128 count = 1;
  // It wraps as the kernel's arithmetic does, which leaves the differences right.
  uint64_t least = 0;
  for (const Node& field : fields) {
    if (IsLiteral(field)) continue;
    if (BaseOf(field) > std::numeric_limits<int64_t>::max() / count) return std::nullopt;
    count *= BaseOf(field);
    least = least * static_cast<uint64_t>(BaseOf(field)) + static_cast<uint64_t>(field.range.least);
  }
  return ValueRange{least, least + count - 1};
}

void EvaluateForSet(std::span<const Node> fields, Emitter& emitter) {
  if (fields.size() == 1) return emitter.Evaluate(fields[0]);
  std::deque<Expr> exprs;  // the emitter forgets these at each kPlus
  const auto constant = [&exprs](int64_t value) {
    const Expr& expr = exprs.emplace_back(Expr{.type = kWord, .value = Int128{value}});
    return Node{.kind = Node::Kind::kConstant, .expr = &expr};
  };
  emitter.Evaluate(constant(0));
  for (const Node& field : fields) {
    if (IsLiteral(field)) continue;
    emitter.Emit({.opcode = kernels::kScale, .immediate = static_cast<int64_t>(BaseOf(field))});
    Node digit = field;
    if (field.may_be_null) {
      const Node spare = constant(static_cast<int64_t>(field.range.greatest + 1));
      digit = {.expr = &exprs.emplace_back(Expr{Op::kCoalesce, kWord, {*field.expr, *spare.expr}}),
               .args = {field, spare}};
    }
    emitter.ApplyToAccumulator({.opcode = kernels::kPlus}, digit);
  }
  // Likewise if every field is a literal.
  emitter.Emit({.opcode = kernels::kScale, .immediate = 1});
}

}  // namespace gpuagg::engine
