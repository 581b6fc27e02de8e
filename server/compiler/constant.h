#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "kernels/abi/layout.h"
#include "server/compiler/scan_stats.h"
#include "server/data/value.h"
#include "server/plan/expression.h"

namespace gpuagg::engine {

// A value that a program takes as data, so that its code is the same for every call.
struct Constant {
  enum class Role : uint8_t {
    kValue,
    // An inclusive bound for a filter: the value nearest to `expr`, at `scale` and within `range`,
    // that compares with it in this way.
    kAtLeast,
    kAbove,
    kAtMost,
    kBelow,
  };

  Expr expr;  // reads no row
  Role role = Role::kValue;
  int scale = 0;
  ValueRange range;

  bool operator==(const Constant&) const = default;
};

// The cell for a value. Fails if it does not fit its type, or one word. REQUIRES: it is not text.
absl::StatusOr<kernels::Cell> CellOf(const Value& value, DataType type);

// The cell of a constant that is not text, given the value of its expression. A bound that nothing
// satisfies is NULL.
absl::StatusOr<kernels::Cell> CellOf(const Value& value, const Constant& constant);

}  // namespace gpuagg::engine
