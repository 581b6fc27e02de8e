#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "server/storage/chunk.h"

// A table with `order_by` is a list of *sorted runs*, oldest first. A run is the neighbouring
// chunks that have one `Chunk::run`, and its rows are in the order of row_sort.h. Each put adds a
// run. Merging neighbours keeps them few, and keeps equal rows in the order in which they were put.

namespace gpuagg::engine::table {

struct SortedRun {
  // Two runs with the same id and as many rows have the same rows, with the same codes. So whatever
  // changes a run, other than by removing rows, must call MakeOneRun().
  uint64_t id = 0;
  size_t rows = 0;
  size_t first_chunk = 0;
  size_t end_chunk = 0;
};

std::vector<SortedRun> RunsOf(std::span<const Chunk> chunks);

// The chunks of neighbouring runs. REQUIRES: there is a run.
inline std::span<Chunk> ChunksOf(std::span<Chunk> chunks, std::span<const SortedRun> runs) {
  return chunks.subspan(runs.front().first_chunk, runs.back().end_chunk - runs.front().first_chunk);
}

// Marks the chunks as a run, with a new id. REQUIRES: their rows are in order.
void MakeOneRun(std::span<Chunk> chunks);

// Makes one run of neighbours whose rows are already in order, which moves no row.
void JoinRunsInOrder(std::span<Chunk> chunks, std::span<const size_t> order_by);

// Returns the last runs, of `max_rows` at most, that should be merged: none, or at least two. With
// every such merge done, each run has over three times the rows of all that follow it. A table of n
// rows then has at most 1 + log4(n) runs, and has rewritten each row O(log n) times.
std::span<const SortedRun> RunsToMerge(std::span<const SortedRun> runs, size_t max_rows);

// Returns the runs of `runs` that have the rows of `wanted`, or none if those have changed.
std::span<const SortedRun> FindRuns(std::span<const SortedRun> runs,
                                    std::span<const SortedRun> wanted);

// Puts `merged` in place of some neighbouring runs of `chunks`.
void ReplaceRuns(std::vector<Chunk>& chunks, std::span<const SortedRun> runs,
                 std::span<const Chunk> merged);

}  // namespace gpuagg::engine::table
