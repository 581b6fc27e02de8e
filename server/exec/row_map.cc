#include "server/exec/row_map.h"

#include <algorithm>

#include "server/base/integers.h"
#include "server/data/value_index.h"

namespace gpuagg::engine {
namespace {

// A gap this short costs about as much as starting a new slice.
constexpr uint64_t kMaxGapRows = 32;

}  // namespace

void RowMap::Reset(const Source& source, RowBytes cost, int pool) {
  chunks_ = source.chunks;
  cost_ = cost;
  pool_ = pool;
  slices_.clear();
  run_ = {};
  run_slice_ = bytes_ = 0;
}

bool RowMap::Continues(RowRange range) const {
  return run_.count > 0 && run_.first <= range.first && range.first <= run_.end() + kMaxGapRows;
}

RowRange RowMap::Missing(RowRange range) const {
  return Continues(range) ? RowRange{run_.end(), range.end() - run_.end()} : range;
}

size_t RowMap::BytesFor(RowRange range) const {
  const bool extends_slice = run_.count > 0 && range.first == run_.end() &&
                             slices_.back().end < slices_.back().chunk->rows;
  size_t bytes = 0;
  uint64_t row = range.first;
  for (const SourceChunk* chunk = &ChunkOf(chunks_, row); row < range.end(); ++chunk) {
    const uint64_t end = std::min(range.end(), chunk->first_row + chunk->rows);
    bytes += cost_.bytes_per_slice + DivideUp((end - row) * BitsPerRow(*chunk), 8);
    row = end;
  }
  return bytes - (extends_slice ? cost_.bytes_per_slice : 0);
}

RowRange RowMap::Affordable(RowRange range, size_t bytes) const {
  uint64_t end = range.first;
  while (end < range.end() && bytes > cost_.bytes_per_slice) {
    bytes -= cost_.bytes_per_slice;
    const SourceChunk& chunk = ChunkOf(chunks_, end);
    const uint64_t wanted = std::min(range.end(), chunk.first_row + chunk.rows) - end;
    const size_t bits = BitsPerRow(chunk);
    const uint64_t rows = bits == 0 ? wanted : std::min(wanted, bytes * 8 / bits);
    end += rows;
    bytes = rows < wanted ? 0 : bytes - DivideUp(rows * bits, 8);
  }
  return {range.first, end - range.first};
}

void RowMap::Extend(RowRange range) {
  const RowRange missing = Missing(range);
  bytes_ += BytesFor(missing);
  if (!Continues(range)) {
    run_ = range;
    run_slice_ = slices_.size();
  }
  run_.count = range.end() - run_.first;
  for (uint64_t row = missing.first; row < missing.end();) {
    const SourceChunk* chunk = &ChunkOf(chunks_, row);
    const auto begin = static_cast<uint32_t>(row - chunk->first_row);
    if (slices_.size() == run_slice_ || slices_.back().chunk != chunk) {
      slices_.push_back({chunk, begin - begin % kernels::kTileAlignmentRows, 0});
    }
    row = std::min(missing.end(), chunk->first_row + chunk->rows);
    slices_.back().end = static_cast<uint32_t>(row - chunk->first_row);
  }
}

kernels::Segment RowMap::Cover(const ChunkRows& rows) {
  if (rows.index == nullptr) {
    const RowRange range{rows.chunk->first_row + rows.first, rows.count};
    CoverApart(range);
    return SegmentOf(range);
  }
  const auto row_list =
      static_cast<uint32_t>(rows.index->pool_byte / kernels::kColumnAlignmentBytes + 1);
  if (slices_.empty() || slices_.back().row_list != row_list) {
    run_ = {};
    bytes_ += cost_.bytes_per_slice;
    slices_.push_back({rows.chunk, 0, rows.chunk->rows, row_list,
                       static_cast<uint32_t>(rows.index->rows.size())});
  }
  return {static_cast<uint32_t>(slices_.size() - 1), rows.first, rows.count};
}

kernels::Segment RowMap::SegmentOf(RowRange range) const {
  if (range.count == 0) return {};
  const auto later = std::span(slices_).subspan(run_slice_ + 1);
  const size_t slice =
      run_slice_ +
      (std::ranges::upper_bound(later, range.first, {}, &Slice::first_row) - later.begin());
  return {static_cast<uint32_t>(slice),
          static_cast<uint32_t>(range.first - slices_[slice].first_row()),
          static_cast<uint32_t>(range.count)};
}

}  // namespace gpuagg::engine
