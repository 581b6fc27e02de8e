#pragma once

#include "server/sql/bind/builder.h"

// The arms of a CASE share one type, so `CASE WHEN b THEN 1.25 ELSE 1 END` pads the 1 to 1.00. The
// value is the same, but PostgreSQL keeps each arm's own scale, which shows in a cast to text and
// in the scale of a quotient. Those two therefore use the *padded* term's *twin*, Term::unpadded.

namespace gpuagg::engine::sql {

// The same number with PostgreSQL's scale in each row: the twin, or else the term itself.
inline const Term* Unpadded(const Term* term) {
  return term->unpadded != nullptr ? term->unpadded : term;
}

// Like Unpadded(), for a side of a quotient. The common `ELSE 0` keeps the quicker padded term,
// since PostgreSQL gives a quotient of zero at least nine places anyway.
inline const Term* UnpaddedForQuotient(const Term* term) {
  const DataType type = term->type.data;
  return term->pads_only_zero && type.is_numeric() && type.scale <= 9 ? term : Unpadded(term);
}

// The twin's scale in each row where it is not NULL, as an int4, which is far quicker to compute
// than the twin. Null if the term has no fixed scale, or if the expression would be too long.
const Term* UnpaddedScale(Builder& b, const Term* term);

inline bool PadsOnlyZero(const Term* term) {
  return term->unpadded == nullptr || term->pads_only_zero;
}

inline const Term* WithUnpadded(Builder& b, const Term* term, const Term* unpadded,
                                bool pads_only_zero) {
  if (b.is_version_1()) return term;
  Term* copy = b.Copy(term);
  copy->unpadded = unpadded;
  copy->pads_only_zero = pads_only_zero;
  return copy;
}

// Applies an operator that keeps a number's type and scale, such as kNegate.
inline const Term* ApplyKeepingScale(Builder& b, Op op, const Term* x, int at) {
  const Term* result = b.Apply(op, x->type, {x}, at);
  if (x->unpadded == nullptr) return result;
  return WithUnpadded(b, result, b.Apply(op, x->unpadded->type, {x->unpadded}, at),
                      x->pads_only_zero);
}

}  // namespace gpuagg::engine::sql
