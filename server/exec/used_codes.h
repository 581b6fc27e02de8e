#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "server/data/source.h"

namespace gpuagg::engine {

// The rows that the host reads for `rows`. A list is only in the pool, so it stands for its chunk.
inline uint32_t CountOnHost(const ChunkRows& rows) {
  return rows.list_byte == kNoList ? rows.count : rows.chunk->rows;
}
inline uint64_t CountOnHost(std::span<const ChunkRows> rows) {
  uint64_t count = 0;
  for (const ChunkRows& part : rows) count += CountOnHost(part);
  return count;
}
inline uint32_t RowOnHost(const ChunkRows& rows, uint32_t index) {
  return rows.list_byte == kNoList ? rows.first + index : index;
}

// The most memory that FindUsedCodes() takes for each row.
inline constexpr size_t kUsedCodeBytesPerRow = 36;

// Sets `codes` to the different codes that the rows have in a text column, in ascending order. The
// cost follows the rows, however large the dictionary is. Fails if the request is interrupted.
absl::Status FindUsedCodes(std::span<const ChunkRows> rows, size_t column, size_t dictionary_size,
                           std::vector<uint32_t>& codes);

}  // namespace gpuagg::engine
