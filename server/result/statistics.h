#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "kernels/abi/entry.h"
#include "server/plan/plan.h"
#include "server/result/cell.h"
#include "server/result/exact.h"

// Aggregates from exact sums, each rounded once. REQUIRES: counts are not zero.

namespace gpuagg::engine::result {

inline Cell NonFiniteSum(uint32_t flags) {
  if (flags == kernels::kSawInfinity) return Cell::Number(kernels::kOrderedInfinity);
  if (flags == kernels::kSawMinusInfinity) return Cell::Number(-kernels::kOrderedInfinity);
  return Cell::Number(kernels::kOrderedNan);
}

inline Cell FloatSum(const Total& sum) {
  return sum.non_finite != 0 ? NonFiniteSum(sum.non_finite) : Cell::Rounded(Round(sum.finite));
}

// `scale` is that of the numbers that were summed.
inline Cell Average(uint64_t count, const Total& sum, int scale, Workspace& workspace) {
  if (sum.non_finite != 0) return NonFiniteSum(sum.non_finite);
  // As a rule the count times the power of ten fits 128 bits.
  constexpr int kMaxQuickScale = 18;
  const Exact divisor = scale <= kMaxQuickScale ? workspace.FromInteger(count * PowerOfTen(scale))
                                                : workspace.TimesPowerOfTen({&count, 1}, scale);
  return Cell::Rounded(RoundQuotient(sum.finite, divisor));
}

// The count and the sums that a statistic is computed from. Those that it does not need are zero.
struct Moments {
  uint64_t count = 0;
  Total x;
  Total y;
  Exact xx;
  Exact xy;
  Exact yy;
  int x_scale = 0;
  int y_scale = 0;
};

// For the variance family and the two-argument statistics.
Cell Statistic(AggregateKind kind, const Moments& moments, Workspace& workspace);

// The sum, the average, a variance or a standard deviation of numbers of type `summed`, with
// PostgreSQL's digits. It is NULL where there are too few rows. Only the last two need `squares`.
// REQUIRES: `sum` has its display scale, whatever the type.
absl::StatusOr<Value> NumericAggregate(AggregateKind kind, DataType summed, uint64_t count,
                                       const Total& sum, const Exact& squares);

}  // namespace gpuagg::engine::result
