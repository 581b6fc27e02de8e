#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/status.h"
#include "server/core/expression.h"

namespace gpuagg::engine {

// A call of apply_function() in kernels/functions.h.
struct RowFunction {
  uint32_t function = 0;
  int32_t argument = 0;
  bool needs_fp64 = false;
};

// The function that applies `expr`'s operator to its one or two arguments, none of them text.
// Covers Op::kAdd to Op::kExtract, but for kSqrt and kPower; nullopt for a cast that changes
// nothing.
std::optional<RowFunction> RowFunctionFor(const Expr& expr);

// The status for a non-empty set of kernels::RowError bits: that of the lowest.
absl::Status RowErrorStatus(uint32_t errors);

}  // namespace gpuagg::engine
