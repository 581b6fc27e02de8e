#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

#include "kernels/layout.h"
#include "server/core/program/facts.h"
#include "server/core/program/program.h"
#include "server/scheduler/query.h"

// Puts what a source has measured of its columns to use.

namespace gpuagg::engine {

// What holds for any call of the query that reads no other rows than these, which are not none.
Facts FactsOf(const Query& query, size_t scan, RowRange rows);

// Whether a row of the chunk may pass the program's filters, given its cells for one call.
bool MayPass(const SourceChunk& chunk, const Plan& plan, const Program& program,
             std::span<const kernels::Cell> cells);

// The parts of `rows` that lie in chunks for which `is_wanted` holds.
template <typename Predicate>
std::vector<RowRange> WantedRows(const Source& source, RowRange rows, Predicate is_wanted) {
  std::vector<RowRange> wanted;
  for (const SourceChunk& chunk : source.chunks) {
    const uint64_t first = std::max(rows.first, chunk.first_row);
    const uint64_t end = std::min(rows.end(), chunk.first_row + chunk.rows);
    if (first >= end || !is_wanted(chunk)) continue;
    if (wanted.empty() || wanted.back().end() != first) wanted.push_back({first, 0});
    wanted.back().count += end - first;
  }
  return wanted;
}

}  // namespace gpuagg::engine
