#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "server/compiler/collections.h"
#include "server/exec/leased_table.h"
#include "server/exec/row_pass.h"

namespace gpuagg::engine {

// The room that CountDistinct() can use, among so many rows.
absl::StatusOr<size_t> WordsToCountDistinct(const Scan& scan, const Collection& collection,
                                            uint64_t rows);

// Counts the distinct values of each group into its entry, and sums them if the collection asks for
// that; or finds their mode. It reads the rows again, into a table of the pairs of a group and a
// value, and then runs the count phase on the pairs. REQUIRES: the table is merged.
absl::Status CountDistinct(const ShareScan& work, const Collection& collection,
                           const LeasedTable& groups);

// Likewise for the one group of a scan without keys, into `entry`.
absl::Status CountDistinct(const ShareScan& work, const Collection& collection, WordRange space,
                           std::span<uint64_t> entry);

}  // namespace gpuagg::engine
