#pragma once

#include "server/plan/expression.h"

// A *code test* compares a bare column with constants in a way that its codes can answer: by
// equality, by a list or for NULL. Zones and indexes hold a text column's own codes. So where a
// scan gives that column other numbers, to order its texts or to let them meet others, its filters'
// code tests read it through a second input. So does a minimum or a maximum that reads its strings.

namespace gpuagg::engine {

bool IsCodeTest(const Expr& expr);

// The expression of that second input. Its value, which no column has, tells it from the first.
inline Expr OwnCodesOf(Expr column) {
  column.value = Int128{0};
  return column;
}

}  // namespace gpuagg::engine
