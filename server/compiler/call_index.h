#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "kernels/abi/layout.h"

namespace gpuagg::engine {

// The values that a call wants, inclusive. By default it wants them all.
struct Interval {
  int64_t least = std::numeric_limits<int64_t>::min();
  int64_t greatest = std::numeric_limits<int64_t>::max();

  bool empty() const { return least > greatest; }
  auto operator<=>(const Interval&) const = default;
};

// Divides rows into regions, so that each call wants exactly the rows of some of them. See
// kernels/abi/call_index.h. If only the last level has intervals that overlap in part, there are at
// most two regions for each call.
struct CallIndex {
  // Consecutive regions that a call wants. One call's runs do not overlap.
  struct Run {
    uint32_t call;
    uint32_t first;
    uint32_t end;
  };
  using IntervalOf = absl::FunctionRef<Interval(size_t call, size_t level)>;

  // Returns nothing if no call wants any row, or the index would exceed a limit. The limits bound
  // the time that this takes. With no levels, all rows are in one region.
  static std::optional<CallIndex> Build(size_t calls, size_t levels, IntervalOf interval_of,
                                        size_t max_regions, size_t max_places);
  // The index of one call that wants every row.
  static CallIndex OfAllRows(size_t levels);

  std::vector<kernels::Cell> places;
  uint32_t regions = 0;
  std::vector<Run> runs;
};

}  // namespace gpuagg::engine
