#pragma once

#include "server/sql/bind/builder.h"

// A key's *stand-in* is a term that puts the rows into the same groups, and suits a device better.
// The rows are grouped by it, and the host computes the key from it once for each group. So
// `GROUP BY day::text` groups by the day, and `GROUP BY to_char(day, 'Mon')` by the month's number.

namespace gpuagg::engine::sql {

// The term itself, if it has no other.
const Term* StandInFor(const Term* term);

// Computes `term` from a value of its stand-in.
const Term* FromStandIn(Builder& b, const Term* term, const Term* value);

// Whether the stand-in may sort differently from the term.
inline bool StandInChangesOrder(const Term* term) {
  return term->sql() == SqlType::kText && StandInFor(term) != term;
}

}  // namespace gpuagg::engine::sql
