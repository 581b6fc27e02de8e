#include <span>

#include "server/sql/bind/coercion.h"
#include "server/sql/bind/logic.h"
#include "server/sql/bind/operators.h"
#include "server/sql/bind/padding.h"

namespace gpuagg::engine::sql {
namespace {

// As in PostgreSQL, the first of two equal values wins. That shows in 1.5 and 1.50.
absl::StatusOr<const Term*> AsCase(Builder& b, Op op, Operands operands, int at) {
  const auto [first, second] = operands;
  ASSIGN_OR_RETURN(const Term* loses,
                   Comparison(b, op == Op::kGreatest ? Op::kLess : Op::kGreater, operands, at));
  return Case(b, {Junction(b, Op::kOr, {loses, IsNullTerm(b, first, at)}, at)}, {second, first},
              at);
}

absl::StatusOr<const Term*> OfTwo(Builder& b, Op op, Operands operands, int at) {
  const auto [first, second] = operands;
  const DataType type = first->type.data;
  if (type.is_text() || type.is_wide() || type.is_unconstrained()) {
    return AsCase(b, op, operands, at);
  }
  const Term* extreme = b.Apply(op, first->type, {first, second}, at);
  if (first->unpadded == nullptr && second->unpadded == nullptr) return extreme;
  ASSIGN_OR_RETURN(const Term* choice, AsCase(b, op, operands, at));
  return WithUnpadded(b, extreme, choice->unpadded, choice->pads_only_zero);
}

// A CASE repeats its operands, so a chain of them would grow exponentially. A balanced tree does
// not, and is also shallow.
absl::StatusOr<const Term*> OfAll(Builder& b, Op op, std::span<const Term* const> args, int at) {
  if (args.size() == 1) return args[0];
  ASSIGN_OR_RETURN(const Term* first, OfAll(b, op, args.first(args.size() / 2), at));
  ASSIGN_OR_RETURN(const Term* second, OfAll(b, op, args.subspan(args.size() / 2), at));
  RETURN_IF_ERROR(b.Spend(0, at));
  ASSIGN_OR_RETURN(const Term* extreme, OfTwo(b, op, {first, second}, at));
  return b.WithCost(extreme, first->cost + second->cost);
}

}  // namespace

absl::StatusOr<const Term*> Extreme(Builder& b, Op op, Terms args, int at) {
  RETURN_IF_ERROR(Unify(b, args, op == Op::kGreatest ? "GREATEST" : "LEAST"));
  const Term* first = args[0];
  std::erase_if(args, [](const Term* arg) { return arg->is_null(); });
  if (args.empty()) return first;
  ASSIGN_OR_RETURN(const Term* extreme, OfAll(b, op, args, at));
  return b.WithCost(extreme, extreme->cost + kCallCost);
}

}  // namespace gpuagg::engine::sql
