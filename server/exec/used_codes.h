#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "server/data/source.h"
#include "server/data/value_index.h"
#include "server/exec/row_values.h"

namespace gpuagg::engine {

inline uint64_t CountOf(std::span<const ChunkRows> rows) {
  uint64_t count = 0;
  for (const ChunkRows& part : rows) count += part.count;
  return count;
}
// The number in its chunk of one of the rows.
inline uint32_t RowOf(const ChunkRows& rows, uint32_t item) {
  return rows.index == nullptr ? rows.first + item : rows.index->rows[rows.first + item];
}

// The most memory that FindUsedCodes() takes for each row.
inline constexpr size_t kUsedCodeBytesPerRow = 36;

// Sets `codes` to the different codes that the rows have in one of Plan::columns, in ascending
// order. The cost follows the rows, however large the dictionary is. Fails if the request is
// interrupted.
absl::Status FindUsedCodes(const RowReader& reader, int column, std::span<const ChunkRows> rows,
                           std::vector<uint32_t>& codes);

}  // namespace gpuagg::engine
