#pragma once

#include "absl/status/statusor.h"
#include "server/data/value.h"
#include "server/plan/expression.h"

namespace gpuagg::engine {

// Applies an arithmetic operator or a cast between numbers whose result or argument is wide.
// Neither value is NULL; an operator of one argument ignores `b`.
absl::StatusOr<Value> ApplyWide(const Expr& expr, const Value& a, const Value& b);

// Orders two exact numbers of any scales: negative, zero or positive.
int CompareScaled(Int128 a, int a_scale, Int128 b, int b_scale);

}  // namespace gpuagg::engine
