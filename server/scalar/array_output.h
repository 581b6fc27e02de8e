#pragma once

#include "absl/status/statusor.h"
#include "server/scalar/evaluate.h"

namespace gpuagg::engine {

// Evaluates an Op::kArrayText.
absl::StatusOr<Value> EvaluateArrayText(const Expr& expr, const Bindings& bindings);

}  // namespace gpuagg::engine
