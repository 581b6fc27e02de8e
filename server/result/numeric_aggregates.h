#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "server/data/value.h"
#include "server/plan/plan.h"
#include "server/result/exact.h"

namespace gpuagg::engine::result {

// The sum, the average, a variance or a standard deviation of numbers of type `summed`, with
// PostgreSQL's digits. It is NULL where there are too few rows. `squares` is needed only for the
// last two kinds, `count` is not zero, and `sum` has its display scale, whatever the type.
absl::StatusOr<Value> NumericAggregate(AggregateKind kind, DataType summed, uint64_t count,
                                       const Total& sum, const Exact& squares);

}  // namespace gpuagg::engine::result
