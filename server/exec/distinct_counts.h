#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "server/compiler/collections.h"
#include "server/exec/leased_table.h"
#include "server/exec/row_pass.h"

namespace gpuagg::engine {

// The room that CountDistinct() can use, among so many rows.
absl::StatusOr<size_t> WordsToCountDistinct(const Scan& scan, const Collection& collection,
                                            uint64_t rows);

// Counts the distinct values of each group into its entry, and returns the sum of those counts. It
// reads the rows again, into a table of the pairs of a group and a value, and then counts the
// pairs. For a scan without keys, the table has no entries. REQUIRES: the table is merged.
absl::StatusOr<uint64_t> CountDistinct(const ShareScan& work, const Collection& collection,
                                       const LeasedTable& groups);

}  // namespace gpuagg::engine
