#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "server/exec/leased_space.h"

namespace gpuagg::engine {

// Asks for the value of a rank, counted from 0, among unsigned words in a leased space.
struct RankedValue {
  WordRange values;
  uint32_t rank;
  uint64_t value = 0;  // the answer
};

// Radix selection by the whole device, for runs of values that are too long for one work-group.
// Each round counts a run's values in bins, with the narrow phase of kernels/stages.cl, and keeps
// the bin that has the rank. The last few are read back. Ranks that lie close share their rounds.
// REQUIRES: every value is from `least` to `greatest`, and no two runs overlap.
absl::Status FindRankedValues(const LeasedSpace& space, uint64_t least, uint64_t greatest,
                              std::span<RankedValue> wanted);

}  // namespace gpuagg::engine
