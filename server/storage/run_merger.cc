#include "server/storage/run_merger.h"

#include <algorithm>
#include <atomic>
#include <utility>
#include <vector>

#include "server/base/request_scope.h"
#include "server/base/status.h"
#include "server/storage/row_sort.h"

namespace gpuagg::engine::table {
namespace {

// A put merges up to this part of a chunk, which takes a few milliseconds.
constexpr size_t kPutMergesPerChunk = 16;
// With more runs than this behind the background, puts merge them whatever their size. That slows
// the puts to the rate at which their rows can be merged.
constexpr size_t kMaxWaitingRuns = 16;
// The background takes one core in this many.
constexpr size_t kCoresPerMergeThread = 4;

size_t HostBytesOf(std::span<const Chunk> chunks) {
  size_t bytes = 0;
  for (const Chunk& chunk : chunks) {
    for (const auto& column : chunk.columns) bytes += column->host_bytes();
  }
  return bytes;
}

std::vector<Chunk> CopyChunks(const Contents& table, std::span<const SortedRun> runs) {
  return {table.chunks.data() + runs.front().first_chunk,
          table.chunks.data() + runs.back().end_chunk};
}

// The sort is stable and takes linear time, so it serves as a merge.
absl::StatusOr<std::vector<Chunk>> MergeRuns(HostMemory& memory, std::vector<Chunk> chunks,
                                             const SortOptions& options) {
  ASSIGN_OR_RETURN(std::vector<Chunk> merged, SortRows(memory, std::move(chunks), options));
  MakeOneRun(merged);
  return merged;
}

}  // namespace

struct RunMerger::Merge {
  const std::vector<SortedRun> runs;
  const std::vector<size_t> order_by;
  const size_t chunk_rows;
  // The runs' chunks, until the merge starts. Their merge, once `is_finished`.
  std::vector<Chunk> chunks;
  std::atomic<bool> is_finished = false;
  std::atomic<bool> is_cancelled = false;
};

RunMerger::RunMerger(HostMemory& memory, Pools& pools,
                     std::function<void(const TableKey&)> on_finished)
    : memory_(memory), pools_(pools), on_finished_(std::move(on_finished)) {}

RunMerger::~RunMerger() {
  const absl::MutexLock lock(&mutex_);
  is_stopping_ = true;
  for (const auto& [key, merge] : merges_) merge->is_cancelled = true;
}

std::shared_ptr<RunMerger::Merge> RunMerger::MergeOf(const TableKey& key) const {
  const absl::MutexLock lock(&mutex_);
  const auto found = merges_.find(key);
  return found == merges_.end() ? nullptr : found->second;
}

// Half of the free memory is left for puts.
size_t RunMerger::AffordableRows(const Contents& table) const {
  // Any row may land in a chunk that needs the column's widest encoding, and a bit for NULL.
  size_t row_bits = 8 * kSortBytesPerRow;
  for (size_t column = 0; column < table.schema().size(); ++column) {
    size_t widest = 0;
    for (const Chunk& chunk : table.chunks) {
      widest = std::max(widest, BitsPerValue(chunk.columns[column]->view().encoding));
    }
    row_bits += widest + 1;
  }
  return memory_.available() / 2 / BitmapBytes(row_bits);
}

bool RunMerger::ApplyFinished(const TableKey& key, Contents& table) const {
  const std::shared_ptr<const Merge> merge = MergeOf(key);
  if (merge == nullptr || !merge->is_finished) return false;
  const std::vector<SortedRun> runs = RunsOf(table.chunks);
  const std::span<const SortedRun> merged = FindRuns(runs, merge->runs);
  if (!merged.empty()) ReplaceRuns(table.chunks, merged, merge->chunks);
  return !merged.empty();
}

std::span<const SortedRun> RunMerger::WaitingRuns(const TableKey& key,
                                                  std::span<const SortedRun> runs) const {
  const std::shared_ptr<const Merge> merge = MergeOf(key);
  if (merge == nullptr) return runs;
  const std::span<const SortedRun> taken = FindRuns(runs, merge->runs);
  return taken.empty() ? runs : std::span(taken.end(), runs.end());
}

// It leaves alone the runs that the background has taken, since to change one would waste that
// work.
void RunMerger::MergeForPut(const TableKey& key, Contents& table) const {
  if (table.order_by.empty()) return;
  std::vector<SortedRun> runs = RunsOf(table.chunks);
  std::span<const SortedRun> waiting = WaitingRuns(key, runs);
  if (waiting.size() < 2) return;
  JoinRunsInOrder(ChunksOf(table.chunks, waiting), table.order_by);
  JoinSmallChunks(memory_, table.chunks, table.chunk_rows);

  runs = RunsOf(table.chunks);
  waiting = WaitingRuns(key, runs);
  const std::span<const SortedRun> chosen = RunsToMerge(
      waiting, waiting.size() > kMaxWaitingRuns ? AffordableRows(table)
                                                : table.chunk_rows / kPutMergesPerChunk);
  if (chosen.empty()) return;
  const absl::StatusOr<std::vector<Chunk>> merged = CatchOutOfMemory([&] {
    return MergeRuns(memory_, CopyChunks(table, chosen),
                     {table.order_by, table.chunk_rows, CoreCount()});
  });
  if (merged.ok()) ReplaceRuns(table.chunks, chosen, *merged);
}

void RunMerger::Track(const TableKey& key, const Version* version) {
  std::vector<SortedRun> runs;
  if (version != nullptr && !version->contents().order_by.empty()) {
    runs = RunsOf(version->contents().chunks);
  }
  if (const std::shared_ptr<Merge> merge = MergeOf(key)) {
    if (!merge->is_cancelled && !FindRuns(runs, merge->runs).empty()) return;
    merge->is_cancelled = true;
    const absl::MutexLock lock(&mutex_);
    merges_.erase(key);
  }
  if (runs.size() < 2) return;
  const Contents& table = version->contents();
  const std::span<const SortedRun> chosen = RunsToMerge(runs, AffordableRows(table));
  if (chosen.empty()) return;
  const std::shared_ptr<Merge> merge(new Merge{
      {chosen.begin(), chosen.end()}, table.order_by, table.chunk_rows, CopyChunks(table, chosen)});
  const auto run = [this, key, weak = std::weak_ptr(merge)] { Run(key, weak); };
  const absl::MutexLock lock(&mutex_);
  if (!is_stopping_ && worker_.Run(run).ok()) merges_[key] = merge;
}

void RunMerger::Run(const TableKey& key, const std::weak_ptr<Merge>& waiting) {
  if (const std::shared_ptr<Merge> merge = waiting.lock()) {
    if (!CatchOutOfMemory([&] { return MergeAndPlace(*merge); }).ok()) {
      merge->is_cancelled = true;  // so that the next put tries again
      return;
    }
    merge->is_finished = true;
  }
  CatchOutOfMemory([&] { on_finished_(key); }).IgnoreError();
}

absl::Status RunMerger::MergeAndPlace(Merge& merge) {
  const RequestScope::Interruption interruption = [&merge] {
    return merge.is_cancelled ? absl::CancelledError() : absl::OkStatus();
  };
  std::vector<Chunk> chunks = std::move(merge.chunks);
  RETURN_IF_ERROR(interruption());
  {
    const RequestScope scope(&interruption, nullptr);
    const size_t threads = std::max<size_t>(CoreCount() / kCoresPerMergeThread, 1);
    ASSIGN_OR_RETURN(
        chunks, MergeRuns(memory_, std::move(chunks), {merge.order_by, merge.chunk_rows, threads}));
  }
  // A merge may wait long to be published, so it must not take room that a table needs. Without
  // room to spare it goes to the pool later, into the room that its runs leave.
  if (pools_.held() + 2 * HostBytesOf(chunks) <= pools_.capacity()) {
    for (Chunk& chunk : chunks) {
      RETURN_IF_ERROR(interruption());
      pools_.Place({&chunk, 1});
    }
  }
  merge.chunks = std::move(chunks);
  return absl::OkStatus();
}

}  // namespace gpuagg::engine::table
