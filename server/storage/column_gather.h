#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "server/storage/chunk.h"

namespace gpuagg::engine::table {

// How a word names a row of some chunks. Its low `bits` are the row's *address*: the chunk's index,
// followed by `row_bits` for the row within it. Addresses grow in the order of the rows.
struct AddressFormat {
  explicit AddressFormat(std::span<const Chunk> chunks);

  uint64_t Address(size_t chunk, size_t row) const { return chunk << row_bits | row; }
  uint64_t AddressIn(uint64_t word) const { return word & ((uint64_t{1} << bits) - 1); }
  size_t ChunkIn(uint64_t word) const { return AddressIn(word) >> row_bits; }
  size_t RowIn(uint64_t word) const { return word & ((uint64_t{1} << row_bits) - 1); }

  int row_bits = 1;
  int bits = 1;
};

// Reads one column of some chunks in any order of rows, and keeps that column alive. Thread-safe.
class ColumnGather {
 public:
  // REQUIRES: there is a chunk.
  ColumnGather(std::span<const Chunk> chunks, size_t column);

  // Loads the rows whose addresses the words hold. REQUIRES: they fit a slice.
  void Load(std::span<const uint64_t> words, ColumnSlice& slice) const;

  DataType type() const { return columns_[0]->type(); }
  bool has_nulls() const { return has_nulls_; }
  const ValueRange& range() const { return range_; }

 private:
  struct Part {
    kernels::Encoding encoding;
    size_t value_bits;
    absl::string_view values;
    absl::string_view validity;
  };

  AddressFormat format_;
  Columns columns_;
  std::vector<Part> parts_;
  bool has_nulls_ = false;
  ValueRange range_ = kEmptyRange;
};

}  // namespace gpuagg::engine::table
