#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "server/storage/stored_column.h"

namespace gpuagg::engine::table {

class PoolCopy;

using Columns = std::vector<std::shared_ptr<const StoredColumn>>;

// Rows that are stored, skipped and copied to the device together. Copying one shares its memory.
struct Chunk {
  static constexpr uint64_t kNoRun = 0;

  Columns columns;                            // at least one
  std::shared_ptr<const PoolCopy> pool_copy;  // null if it is on the host alone
  uint64_t run = kNoRun;  // the id of its sorted run (sorted_runs.h), in a table with `order_by`

  size_t rows() const { return columns[0]->rows(); }
};

// Returns the rows where `keep` is 1. REQUIRES: there is at least one.
absl::StatusOr<Chunk> Filtered(HostMemory& memory, const Chunk& chunk,
                               std::span<const uint8_t> keep);

// Replaces each code of a text column by `new_codes[code]`, in every chunk.
absl::Status Recode(HostMemory& memory, std::span<Chunk> chunks, size_t column,
                    std::span<const int32_t> new_codes);

// Joins neighbours within each run, so that it has O(rows / max_rows + log max_rows) chunks, while
// a series of appends rewrites each row O(log max_rows) times. Where memory is short it leaves them
// apart.
void JoinSmallChunks(HostMemory& memory, std::vector<Chunk>& chunks, size_t max_rows);

}  // namespace gpuagg::engine::table
