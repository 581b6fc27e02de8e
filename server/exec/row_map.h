#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/abi/layout.h"
#include "server/data/source.h"

namespace gpuagg::engine {

// The bytes that it takes to bring rows into a block.
struct RowBytes {
  size_t bytes_per_slice = 0;
  size_t bits_per_row = 0;
  size_t bits_per_pooled_row = 0;  // instead, if its chunk is read in the pool
};

// The parts of a source that a task reads. Ranges that touch or overlap share theirs, so calls on
// neighbouring rows bring them in once. It keeps its memory over Reset().
class RowMap {
 public:
  // A run of rows in one chunk, which starts at a tile boundary.
  struct Slice {
    const SourceChunk* chunk;
    uint32_t begin;
    uint32_t end;
    // If only the rows of a list are read: see kernels::Chunk. The slice is then the whole chunk.
    uint32_t row_list = 0;
    uint32_t list_size = 0;

    uint32_t rows() const { return end - begin; }
    uint32_t listed_rows() const { return row_list != 0 ? list_size : rows(); }
    uint64_t first_row() const { return chunk->first_row + begin; }
  };

  // Chunks in `pool` are read there, and all others are brought along.
  void Reset(const Source& source, RowBytes cost, int pool);

  bool IsPooled(const SourceChunk& chunk) const { return pool_ != kNoPool && chunk.pool == pool_; }

  bool IsCovered(RowRange range) const {
    return range.count == 0 || (run_.first <= range.first && range.end() <= run_.end());
  }
  // What Cover() would add to bytes().
  size_t BytesToCover(RowRange range) const {
    return IsCovered(range) ? 0 : BytesFor(Missing(range));
  }
  // The longest start of `range` that an empty map could cover with `bytes`.
  RowRange Affordable(RowRange range, size_t bytes) const;
  void Cover(RowRange range) {
    if (!IsCovered(range)) Extend(range);
  }

  // Gives the range slices of its own.
  void CoverApart(RowRange range) {
    run_ = {};
    Cover(range);
  }

  // Covers the rows apart from any range, and returns them as a segment.
  // REQUIRES: if they are in a list, their chunk is read in the pool.
  kernels::Segment Cover(const ChunkRows& rows);

  // REQUIRES: the range is within those that were last covered together.
  kernels::Segment SegmentOf(RowRange range) const;

  size_t bytes() const { return bytes_; }
  std::span<const Slice> slices() const { return slices_; }

 private:
  bool Continues(RowRange range) const;
  RowRange Missing(RowRange range) const;

  size_t BitsPerRow(const SourceChunk& chunk) const {
    return IsPooled(chunk) ? cost_.bits_per_pooled_row : cost_.bits_per_row;
  }
  size_t BytesFor(RowRange range) const;
  void Extend(RowRange range);

  std::span<const SourceChunk> chunks_;
  RowBytes cost_;
  int pool_ = kNoPool;
  std::vector<Slice> slices_;
  // The rows of the latest run of adjoining slices, and the first of those.
  RowRange run_;
  size_t run_slice_ = 0;
  size_t bytes_ = 0;
};

}  // namespace gpuagg::engine
