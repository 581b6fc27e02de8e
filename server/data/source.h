#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>

#include "absl/strings/string_view.h"
#include "kernels/abi/layout.h"
#include "kernels/abi/strings.h"
#include "server/data/column.h"
#include "server/data/dictionary.h"
#include "server/data/types.h"

// Rows as a scan reads them, wherever they came from. Columns are indexed as in the schema.

namespace gpuagg::engine {

class IndexSlot;  // value_index.h
struct ValueIndex;
struct ZoneGroup;  // zones.h

inline constexpr int kNoPool = -1;

// A device's room for the chunks of resident tables. The parts of a split device share one.
struct PoolInfo {
  int number = kNoPool;
  // The most that it may grow to.
  size_t bytes = 0;
  // It starts at this size, or at `bytes` if that is less.
  size_t first_bytes = std::numeric_limits<size_t>::max();
  // Set if the device reads the host's memory in place. What is written there needs no other copy,
  // and outlives a failure of the device.
  char* host_memory = nullptr;
  // No driver has pinned that memory, so its unused pages may go back to the system.
  bool is_pageable = false;
};

constexpr size_t BitsPerValue(kernels::Encoding encoding) {
  switch (encoding) {
    case kernels::kBits:
      return 1;
    case kernels::kInt8s:
      return 8;
    case kernels::kInt16s:
      return 16;
    case kernels::kInt32s:
    case kernels::kFloat32s:
      return 32;
    case kernels::kInt128s:
      return 128;
    default:
      return 64;
  }
}

// Text is held as codes into its column's dictionary. Any integer encoding that holds the values
// will do, for any type; floats are then in ordered form.
struct ChunkColumn {
  kernels::Encoding encoding = kernels::kInt64s;
  absl::string_view values;
  absl::string_view validity;  // empty if no row is NULL
  // Of this chunk's values, if measured, and empty (least > greatest) if all are NULL. Not for
  // text.
  std::optional<ValueRange> range;
  // Where the two buffers are, if the chunk is in the pool.
  uint64_t pool_values_byte = 0;
  uint64_t pool_validity_byte = 0;
  // The tree over its zones, if it is of a resident table and has more than one zone.
  const ZoneGroup* zones = nullptr;
  // Set whenever `zones` is.
  IndexSlot* index_slot = nullptr;
  std::optional<uint32_t> null_rows;  // if they have been counted
};

inline int32_t CodeAt(const ChunkColumn& column, size_t row) {
  if (column.encoding == kernels::kInt8s) return ElementAt<int8_t>(column.values, row);
  if (column.encoding == kernels::kInt16s) return ElementAt<int16_t>(column.values, row);
  return ElementAt<int32_t>(column.values, row);
}

struct SourceChunk {
  uint64_t first_row = 0;
  uint32_t rows = 0;
  std::span<const ChunkColumn> columns;
  int pool = kNoPool;  // the device pool that has a copy of it
};

// Where a kernel finds every string of a column's dictionary. They are in a pool only if all the
// source's chunks are in that pool too.
struct PooledStrings {
  int pool = kNoPool;
  uint32_t longest = 0;  // in bytes
  kernels::StringTable table{};
};

struct SourceColumn {
  ColumnStats stats;      // of all chunks; a range here is never empty
  size_t value_bits = 0;  // in its widest chunk
  const Dictionary* dictionary = nullptr;
  PooledStrings strings;
  // In a resident table, a token that all versions share in which each code has the same string.
  const std::shared_ptr<const void>* lineage = nullptr;
  // In a resident table, the tree whose leaves are the chunks.
  const ZoneGroup* zones = nullptr;
};

// Views memory that someone else owns.
struct Source {
  uint64_t rows = 0;
  // The position of its first row, if it continues an earlier source.
  int64_t first_position = 0;
  std::span<const SourceColumn> columns;
  std::span<const SourceChunk> chunks;  // in order, none empty
  // In a resident table, what to call when an IndexSlot has become wanted.
  const std::function<void()>* on_index_wanted = nullptr;
};

// The chunk that has the row, or else the last chunk. REQUIRES: `chunks` is not empty.
inline const SourceChunk& ChunkOf(std::span<const SourceChunk> chunks, uint64_t row) {
  const auto later = chunks.subspan(1);
  return chunks[std::ranges::upper_bound(later, row, {}, &SourceChunk::first_row) - later.begin()];
}

struct RowRange {
  uint64_t first = 0;
  uint64_t count = 0;

  uint64_t end() const { return first + count; }
  bool operator==(const RowRange&) const = default;
};

// Some rows of a chunk: `count` of them from row `first` on. With an `index`, they are instead the
// `count` items of its list of rows from item `first` on.
struct ChunkRows {
  const SourceChunk* chunk;
  uint32_t first;
  uint32_t count;
  const ValueIndex* index = nullptr;
};

}  // namespace gpuagg::engine
