#pragma once

#include <span>

#include "absl/status/statusor.h"
#include "server/data/value.h"
#include "server/plan/expression.h"

namespace gpuagg::engine {

class Dictionary;

// The values of an expression's leaves. A kind of leaf that it does not have can be left empty.
struct Bindings {
  std::span<const Value> parameters;
  std::span<const Value> columns;
  std::span<const Value> keys;
  std::span<const Value> aggregates;
  std::span<const Dictionary* const> key_texts;  // for Op::kKeyCode
};

// Evaluates what is not per-row work: constants, dictionary entries and groups. It agrees with the
// kernels to the bit. Arithmetic fails with OUT_OF_RANGE, in PostgreSQL's words. It also fails,
// and at once from then on, if the RequestScope is interrupted.
absl::StatusOr<Value> Evaluate(const Expr& expr, const Bindings& bindings);

// Orders two values of one type that are not NULL, as PostgreSQL does: negative, zero or positive.
int Compare(const Value& a, const Value& b);

}  // namespace gpuagg::engine
