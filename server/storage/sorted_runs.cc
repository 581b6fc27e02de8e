#include "server/storage/sorted_runs.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "server/storage/row_sort.h"

namespace gpuagg::engine::table {
namespace {

// A larger ratio leaves a query fewer runs to read, and rewrites each row more often.
constexpr size_t kSizeRatio = 3;

}  // namespace

std::vector<SortedRun> RunsOf(std::span<const Chunk> chunks) {
  std::vector<SortedRun> runs;
  for (size_t i = 0; i < chunks.size(); ++i) {
    if (runs.empty() || runs.back().id != chunks[i].run) {
      runs.push_back({.id = chunks[i].run, .first_chunk = i});
    }
    runs.back().rows += chunks[i].rows();
    runs.back().end_chunk = i + 1;
  }
  return runs;
}

void MakeOneRun(std::span<Chunk> chunks) {
  static std::atomic<uint64_t> last_id = 0;
  const uint64_t id = ++last_id;
  for (Chunk& chunk : chunks) chunk.run = id;
}

void JoinRunsInOrder(std::span<Chunk> chunks, std::span<const size_t> order_by) {
  size_t first = 0;
  for (const SortedRun& run : RunsOf(chunks)) {
    if (run.first_chunk > 0 &&
        AreInOrder(chunks[run.first_chunk - 1], chunks[run.first_chunk], order_by)) {
      MakeOneRun(chunks.subspan(first, run.end_chunk - first));
    } else {
      first = run.first_chunk;
    }
  }
}

std::span<const SortedRun> RunsToMerge(std::span<const SortedRun> runs, size_t max_rows) {
  size_t first = runs.size();
  size_t later_rows = 0;
  for (size_t i = runs.size(); i-- > 0 && later_rows + runs[i].rows <= max_rows;) {
    if (runs[i].rows <= kSizeRatio * later_rows) first = i;
    later_rows += runs[i].rows;
  }
  return runs.subspan(first);
}

std::span<const SortedRun> FindRuns(std::span<const SortedRun> runs,
                                    std::span<const SortedRun> wanted) {
  return std::ranges::search(runs, wanted, [](const SortedRun& a, const SortedRun& b) {
    return a.id == b.id && a.rows == b.rows;
  });
}

void ReplaceRuns(std::vector<Chunk>& chunks, std::span<const SortedRun> runs,
                 std::span<const Chunk> merged) {
  const std::span<const Chunk> after = std::span(chunks).subspan(runs.back().end_chunk);
  std::vector<Chunk> result(chunks.data(), chunks.data() + runs.front().first_chunk);
  result.insert(result.end(), merged.begin(), merged.end());
  result.insert(result.end(), after.begin(), after.end());
  chunks = std::move(result);
}

}  // namespace gpuagg::engine::table
