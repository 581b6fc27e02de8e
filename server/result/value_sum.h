#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "server/data/value.h"
#include "server/plan/plan.h"
#include "server/result/cell.h"
#include "server/result/exact.h"

namespace gpuagg::engine::result {

// The exact sum of numbers that the host holds one by one, as it does a group's distinct values.
class ValueSum {
 public:
  explicit ValueSum(DataType type) : type_(type) {}

  // Fails if an unconstrained numeric has more digits than a term may. REQUIRES: it is not NULL.
  absl::Status Add(const Cell& value);
  // Gives a kSum or a kAvg, as states of the same numbers would.
  absl::StatusOr<Value> Finish(const Aggregate& aggregate) const;

 private:
  Total total(Workspace& workspace) const;
  void AddWide(const Exact& term, Workspace& workspace);

  const DataType type_;
  uint64_t count_ = 0;
  LongSum integers_;  // for exact numbers
  Total wide_;        // for the others. It views `limbs_`.
  uint64_t limbs_[4 * kMaxSumExponent] = {};
};

}  // namespace gpuagg::engine::result
