#pragma once

#include <cstdint>

#include "server/core/plan.h"
#include "server/result/cell.h"
#include "server/result/exact.h"

// Float results from exact sums, each rounded once. Counts are not zero.

namespace gpuagg::engine::result {

Cell FloatSum(const Total& sum);

// `scale` is that of the numbers that were summed.
Cell Average(uint64_t count, const Total& sum, int scale, Workspace& workspace);

// The sums that an aggregate has no state for stay zero.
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

}  // namespace gpuagg::engine::result
