#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "kernels/abi/stages.h"
#include "server/compiler/collections.h"
#include "server/exec/leased_table.h"
#include "server/exec/row_pass.h"

// A dedicated scan's percentiles. Its table has the count of each group's values, so each group is
// given its run of one array. The rows are read again, and each morsel lists its values and
// scatters them there. A work-group then selects in each run, or the whole device in a long one.

namespace gpuagg::engine {

// The room that they need beside the table, for so many rows, and the room that they can use.
size_t LeastWordsForPercentiles(const Scan& scan, uint64_t rows);
size_t WordsForPercentiles(const Scan& scan, uint64_t rows, const DeviceInfo& device);

// Writes the values at the quantiles' ranks into each group's entry. REQUIRES: the table is merged.
absl::Status SelectPercentiles(const ShareScan& work, const Collection& collection,
                               std::span<const kernels::Quantile> quantiles,
                               const LeasedTable& groups);

// Likewise for the one group of a scan without keys, which has `count` values, into `entry`.
absl::Status SelectPercentiles(const ShareScan& work, const Collection& collection,
                               std::span<const kernels::Quantile> quantiles, WordRange space,
                               uint64_t count, std::span<uint64_t> entry);

}  // namespace gpuagg::engine
