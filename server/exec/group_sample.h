#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "server/exec/row_pass.h"

namespace gpuagg::engine {

// The words that SampleGroups() would like, for a share of so many rows.
size_t WordsToSample(const Program& program, uint64_t rows);

// Estimates the program's groups among the share's rows, and errs toward too many. It groups short
// runs from all over the share in `space`, and sees how much the second half of them adds.
absl::StatusOr<uint64_t> SampleGroups(const ShareScan& work, const Program& program,
                                      WordRange space);

}  // namespace gpuagg::engine
