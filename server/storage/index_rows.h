#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "server/data/source.h"
#include "server/data/value_index.h"
#include "server/storage/stored_column.h"

namespace gpuagg::engine::table {

// The most memory that IndexRows() takes for each row, with its result.
inline constexpr size_t kIndexingBytesPerRow = 32;

// Whether a typical zone of the column has so many different values that an index would spare a
// search for one of them most of its rows.
bool SuitsIndex(const StoredColumn& column);

// Sets the index's buckets, and returns its rows. REQUIRES: SuitsIndex().
std::vector<uint32_t> IndexRows(const StoredColumn& column, ValueIndex& index);

}  // namespace gpuagg::engine::table
