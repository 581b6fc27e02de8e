#pragma once

#include <cstddef>
#include <vector>

#include "server/storage/put.h"

namespace gpuagg::engine::table {

// For each of the table's columns, its place in the put. Fails unless they have the same columns.
absl::StatusOr<std::vector<size_t>> MatchColumns(const Schema& table, const PutHeader& put);

// Returns `table` without the put's range, if it has one, and with the put's rows at its end.
// Success adds to dictionaries that `table` shares, so only the result may be extended again. A
// failure changes nothing.
absl::StatusOr<Contents> Extend(HostMemory& memory, Contents table, Put& put);

}  // namespace gpuagg::engine::table
