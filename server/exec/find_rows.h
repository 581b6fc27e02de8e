#pragma once

#include <span>
#include <vector>

#include "kernels/abi/layout.h"
#include "server/compiler/zone_filter.h"
#include "server/data/source.h"
#include "server/data/value_index.h"

namespace gpuagg::engine {

// Sets `found` to the rows of `within` that a call must read: all that can pass its filters or
// raise an error in them, and some others. They are in order, with neighbours joined. `columns` is
// Plan::columns, and `cells` are the call's constants for the program that has the filter.
// With `indexes`, a chunk's rows may be parts of an index's list, and it is set to those indexes.
void FindRows(const ZoneFilter& filter, std::span<const int> columns, const Source& source,
              std::span<const kernels::Cell> cells, RowRange within, std::vector<ChunkRows>& found,
              std::vector<IndexPointer>* indexes);

// Gathers the rows that a large scan reads, for one call or for many.
class RowUnion {
 public:
  // REQUIRES: none is a list.
  void Add(std::span<const ChunkRows> rows);
  // Ranges that cover the rows, in order. If they are many, the gaps that are cheaper to read than
  // to skip are closed.
  std::vector<RowRange> Ranges() &&;

 private:
  // Sorts the ranges, and joins those that have no more than `gap` rows between them.
  void Join(uint64_t gap);

  std::vector<RowRange> ranges_;
  size_t joined_count_ = 0;  // as Join() last left it
};

}  // namespace gpuagg::engine
