#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "server/data/value.h"
#include "server/plan/plan.h"
#include "server/result/exact.h"

namespace gpuagg::engine::result {

// The sum, the average, a variance or a standard deviation of numbers of type `summed`, with
// PostgreSQL's digits. It is NULL where there are too few rows. Only the last two need `squares`.
// REQUIRES: count > 0, and `sum` has its display scale, whatever the type.
absl::StatusOr<Value> NumericAggregate(AggregateKind kind, DataType summed, uint64_t count,
                                       const Total& sum, const Exact& squares);

}  // namespace gpuagg::engine::result
