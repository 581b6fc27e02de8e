#pragma once

#include "server/sql/bind/builder.h"

// The arms of a CASE share one type, so `CASE WHEN b THEN 1.25 ELSE 1 END` pads the 1 to 1.00. The
// value is the same, and PostgreSQL's scale is not. That shows in two places: as text, and in the
// scale of a quotient. So a padded term keeps an unpadded twin, which those two use instead.

namespace gpuagg::engine::sql {

// The same number with PostgreSQL's scale in each row: the twin, or else the term itself.
inline const Term* Unpadded(const Term* term) {
  return term->unpadded != nullptr ? term->unpadded : term;
}

// As Unpadded(), for a side of a quotient. `ELSE 0` is too common to take the slower way, and need
// not: PostgreSQL gives zero at least nine places, whatever it is divided by.
inline const Term* UnpaddedForQuotient(const Term* term) {
  const DataType type = term->type.data;
  return term->pads_only_zero && type.is_numeric() && type.scale <= 9 ? term : Unpadded(term);
}

// An int4 that is the twin's scale, in each row where it is not NULL. That is far quicker to
// compute than the twin. Null if the term has no fixed scale, or the int4 would be too long an
// expression.
const Term* UnpaddedScale(Builder& b, const Term* term);

inline bool PadsOnlyZero(const Term* term) {
  return term->unpadded == nullptr || term->pads_only_zero;
}

inline const Term* WithUnpadded(Builder& b, const Term* term, const Term* unpadded,
                                bool pads_only_zero) {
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
