#include "server/sql/bind/stand_ins.h"

#include "server/sql/bind/coercion.h"

namespace gpuagg::engine::sql {
namespace {

// No device casts to text, and a value has one text. That is not so for an unconstrained numeric,
// where 1.5 equals 1.50.
bool IsCastToText(const Term* term) {
  return term->op == Op::kCast && term->sql() == SqlType::kText &&
         term->args[0]->type != kUnconstrained && !term->runs_on_device();
}

}  // namespace

const Term* StandInFor(const Term* term) {
  if (IsCastToText(term)) return StandInFor(term->args[0]);
  return term->stand_in != nullptr ? term->stand_in : term;
}

const Term* FromStandIn(Builder& b, const Term* term, const Term* value) {
  if (IsCastToText(term)) return Cast(b, FromStandIn(b, term->args[0], value), term->type);
  if (term->stand_in == nullptr) return Cast(b, value, term->type);
  Terms args = term->args;
  args[0] = term->op == Op::kToTimestamp ? Cast(b, value, SqlType::kFloat8) : value;
  return b.Apply(term->op, term->type, std::move(args), term->at, term->index);
}

}  // namespace gpuagg::engine::sql
