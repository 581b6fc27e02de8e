#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "server/exec/query.h"
#include "server/result/accumulator.h"

// A resident table knows how many rows and NULLs each chunk has, and each column's least and
// greatest value there. A query that asks for no more than that reads no row.

namespace gpuagg::engine {

// A word for each state of the query's scan, as a device would return it for these rows. None if
// the statistics do not have them all.
std::optional<std::vector<uint64_t>> StatesFromStatistics(const Query& query, RowRange rows);

// Adds such words to the accumulator, as the call's only group.
absl::Status AddStatistics(const std::vector<uint64_t>& states, Accumulator& accumulator);

}  // namespace gpuagg::engine
