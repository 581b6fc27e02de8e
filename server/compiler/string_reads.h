#pragma once

#include <cstdint>

#include "server/plan/expression.h"
#include "server/plan/plan.h"

// A *string read* is an operation on a bare text column that a kernel can do on each row's string,
// if the column's strings are in the pool. Its cost then follows the rows, and the host prepares
// nothing. There are two kinds:
//
//   functions  A match (see pattern.h), or length().
//   order      A comparison by order with a constant or a parameter, any comparison with another
//              column, a minimum or a maximum.

namespace gpuagg::engine {

// The cost (see cost.h) of each read of a kind, or 0 if the kernel does not do that kind.
struct StringCosts {
  uint64_t functions = 0;
  uint64_t order = 0;

  // The cost of the expression's own operator, or 0 if the kernel reads no string for it.
  uint64_t Of(const Expr& expr) const;
  // Whether the kernel reads strings for any part of the expression.
  bool IsReadIn(const Expr& expr) const;
  // Whether the state is a minimum or a maximum that the kernel keeps by comparing strings.
  bool IsReadFor(const Stage& scan, const State& state) const;
};

inline bool IsTextColumn(const Expr& expr) { return expr.op == Op::kColumn && expr.type.is_text(); }

// What a kernel loads to read a text column's strings: its codes, as plain integers.
inline Expr CodesOf(const Expr& column) {
  return {.op = Op::kColumn, .type = {TypeId::kInt4}, .index = column.index};
}

}  // namespace gpuagg::engine
