#include "server/exec/fused_calls.h"

#include <algorithm>
#include <utility>

#include "server/exec/scan_report.h"

namespace gpuagg::engine {
namespace {

// Without an index, a task's tables should leave a team's cache room for several copies of each.
constexpr size_t kMaxFusedWords = 640;
constexpr size_t kMaxFusedCalls = 32;
// With more sets in a task, few of a core's reports lie next to another core's.
constexpr size_t kMaxSetsWithGaps = 8;

}  // namespace

ScanTask FusedCalls::Task(bool runs_teams) const {
  const SharedScanQuery& query = *calls[0]->query;
  const size_t sets = indexed ? 1 : calls.size();
  const Program& unindexed = sets > 1 ? query.fused : query.scan.program();
  return {.scan = &query.scan,
          .program = indexed ? &indexed->program() : &unindexed,
          .table = indexed ? indexed->table()
                           : TableShape{query.capacity(), unindexed.layout.key_words > 0},
          .fused_calls = sets,
          .segments_share_report = runs_teams,
          .gap_words = sets <= kMaxSetsWithGaps ? kGapWords : 0};
}

std::span<const kernels::Cell> FusedCalls::CellsOf(size_t set) const {
  if (indexed) return indexed->program().cells;
  return calls.size() > 1 ? calls[set]->fused_cells : calls[set]->cells;
}

void FusedCalls::Read(const Block& block, const kernels::Task& task, size_t reports) {
  for (size_t at = 0; at < reports * task.set_count; ++at) {
    SharedScanCall& call = *calls[at % task.set_count];
    const Scan& scan = call.query->scan;
    const ScanReports report(block, task, at);
    const bool has_fault = report.CountPlain() == 0;
    const uint64_t* table = report.entries(scan.program().layout, scan.values()).words;
    if (indexed && has_fault) {
      for (SharedScanCall* suspect : calls) suspect->shares_fault = true;
    } else if (indexed) {
      indexed->Merge(table, regions);
    } else if (has_fault) {
      call.status.Update(report.RowErrors(scan.values()));
      call.has_outliers |= report.lost_outliers();
    } else {
      call.Merge(table);
    }
  }
}

void FusedCalls::Finish() {
  if (indexed) indexed->Distribute(std::move(regions), calls);
}

std::vector<FusedCalls> Fuse(std::span<SharedScanCall* const> calls, size_t max_block_bytes) {
  std::vector<SharedScanCall*> others(calls.begin(), calls.end());
  std::vector<FusedCalls> tasks;
  for (auto& scan : IndexedScan::Take(others, max_block_bytes)) {
    tasks.push_back({{scan->calls().begin(), scan->calls().end()}, scan});
  }
  for (SharedScanCall* call : others) {
    const size_t bytes =
        call->fused_cells.size() * sizeof(kernels::Cell) + call->table.size() * kWordBytes;
    const size_t most = std::min(
        {kMaxFusedCalls, kMaxFusedWords / call->table.size(), max_block_bytes / 8 / bytes});
    const auto task = std::find_if(tasks.rbegin(), tasks.rend(), [&](const FusedCalls& fused) {
      return !fused.indexed && fused.calls.size() < most && fused.calls[0]->CanFuseWith(*call);
    });
    (task == tasks.rend() ? tasks.emplace_back() : *task).calls.push_back(call);
  }
  return tasks;
}

}  // namespace gpuagg::engine
