#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "server/storage/chunk.h"

// Rows are ordered by their stored values, column after column: text by its code, NaN above every
// number, and NULL last.

namespace gpuagg::engine::table {

// What a sort takes besides the rows themselves.
inline constexpr size_t kSortBytesPerRow = 2 * sizeof(uint64_t);

struct SortOptions {
  std::span<const size_t> order_by;  // indexes of columns
  size_t chunk_rows = 0;             // of the result
  size_t threads = 1;
};

// The number of threads that the machine runs at once.
size_t CoreCount();

// Returns the rows in order, with equal ones as they were. It lets go of each column of `chunks`
// once that is rewritten. It stops if the RequestScope is interrupted. REQUIRES: there is a chunk.
absl::StatusOr<std::vector<Chunk>> SortRows(HostMemory& memory, std::vector<Chunk> chunks,
                                            const SortOptions& options);

// Whether the first row of `later` may follow the last row of `earlier`.
bool AreInOrder(const Chunk& earlier, const Chunk& later, std::span<const size_t> order_by);

}  // namespace gpuagg::engine::table
