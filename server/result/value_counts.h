#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "server/plan/plan.h"
#include "server/result/cell.h"
#include "server/result/group_table.h"
#include "server/result/memory.h"

namespace gpuagg::engine::result {

// Runs a stage that reads the values which a scan has counted: DISTINCT aggregates, percentiles
// or modes.
class ValueCounts {
 public:
  explicit ValueCounts(MemoryBudget& budget) : owners_(budget), starts_(budget), values_(budget) {}

  void Clear();
  // Sorts the values in `counted` by their group in `groups`. All but a count need `keep_values`.
  // REQUIRES: nothing has been gathered since Clear().
  [[nodiscard]] bool Gather(const GroupTable& counted, GroupTable& groups, bool keep_values);

  Cell CountDistinct(GroupId group) const {
    return Cell::Number(starts_[group + 1] - starts_[group]);
  }
  // These three take time in proportion to the group's distinct values.
  // REQUIRES: CheckFraction() passed.
  Cell Percentile(const Aggregate& aggregate, double fraction, GroupId group);
  Cell Mode(const Aggregate& aggregate, GroupId group) const;
  absl::StatusOr<Value> SumOrAverage(const Aggregate& aggregate, GroupId group) const;

 private:
  struct Counted {
    uint64_t value;  // as in a record; or for a numeric of several words, its group in counted_
    uint64_t count;
  };

  std::span<Counted> ValuesOf(GroupId group) const {
    return values_.span().subspan(starts_[group], starts_[group + 1] - starts_[group]);
  }
  bool FindOwners(const GroupTable& counted, GroupTable& groups);
  // The value of the row with this rank, counted from 0 in ascending order. Reorders `values`.
  Cell Select(std::span<Counted> values, uint64_t rank) const;

  Cell ValueOf(const Counted& value) const;

  const GroupTable* counted_ = nullptr;
  size_t value_key_ = 0;
  Buffer<GroupId> owners_;   // the group of each of `counted`, while gathering
  Buffer<uint32_t> starts_;  // of each group's values, and the end of the last
  Buffer<Counted> values_;
};

// A continuous percentile, from the floats, in ordered form, at the ranks around `position`.
Cell Interpolate(const Aggregate& aggregate, double position, Int128 before, Int128 after);

// Fails as PostgreSQL does unless a percentile's fraction is from 0 to 1.
absl::Status CheckFraction(double fraction);

}  // namespace gpuagg::engine::result
