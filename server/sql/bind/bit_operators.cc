#include <algorithm>

#include "server/scalar/functions.h"
#include "server/sql/bind/coercion.h"
#include "server/sql/bind/operators.h"
#include "server/sql/parse/errors.h"

namespace gpuagg::engine::sql {

std::optional<Op> BitOperatorNamed(absl::string_view symbol) {
  using enum Op;
  for (const Op op : {kBitwiseAnd, kBitwiseOr, kBitwiseXor, kShiftLeft, kShiftRight}) {
    if (FunctionOf(op).symbol == symbol) return op;
  }
  return std::nullopt;
}

absl::StatusOr<const Term*> BitOperator(Builder& b, Op op, Operands operands, int at) {
  using enum SqlType;
  const char* symbol = FunctionOf(op).symbol;
  const bool shifts = op == Op::kShiftLeft || op == Op::kShiftRight;
  const SqlType left = operands.left->sql();
  const SqlType right = operands.right->sql();
  if (!CastsImplicitly(left, kInt8) || !CastsImplicitly(right, shifts ? kInt4 : kInt8)) {
    return NoSuchOperator(symbol, operands, at);
  }
  // An unknown side takes the other's type, if there is an operator for two of those.
  if (left == kUnknown && (shifts ? right != kInt4 : right == kUnknown)) {
    return Invalid(sql_state::kAmbiguousFunction, at, "operator is not unique: unknown ", symbol,
                   " ", NameOf(right));
  }
  const SqlType type = shifts && left != kUnknown ? left : std::max(left, right);
  ASSIGN_OR_RETURN(const Term* value, Coerce(b, operands.left, type));
  ASSIGN_OR_RETURN(const Term* other, Coerce(b, operands.right, shifts ? kInt4 : type));
  return b.Apply(op, type, {value, other}, at);
}

absl::StatusOr<const Term*> Complement(Builder& b, const Term* operand, int at) {
  if (operand->sql() == SqlType::kUnknown) {
    return Invalid(sql_state::kAmbiguousFunction, at, "operator is not unique: ~ unknown");
  }
  if (!IsInteger(operand->sql())) {
    return Invalid(sql_state::kUndefinedFunction, at, "operator does not exist: ~ ",
                   NameOf(operand->sql()));
  }
  const Term* ones = b.Constant(operand->type, Int128{-1}, at);
  return b.Apply(Op::kBitwiseXor, operand->type, {operand, ones}, at);
}

}  // namespace gpuagg::engine::sql
