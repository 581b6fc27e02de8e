#include "server/exec/group_sample.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/exec/leased_table.h"

namespace gpuagg::engine {
namespace {

constexpr uint64_t kRowsPerSampledRow = 64;
constexpr uint64_t kFewestSampledRows = 4 * kKiB;
constexpr uint64_t kMostSampledRows = 2 * kMiB;
constexpr uint64_t kRuns = 128;
constexpr uint64_t kEntriesPerGroup = 2;
constexpr double kMargin = 1.0625;
constexpr uint64_t kSpareGroups = 64;

uint64_t RowsToSample(uint64_t rows) {
  return std::clamp(rows / kRowsPerSampledRow, kFewestSampledRows, kMostSampledRows);
}

// Two sets of evenly spaced runs, which take turns.
std::array<Share, 2> HalvesOf(const Share& share, const Source& source, uint64_t run_rows) {
  std::array<Share, 2> halves{Share{share.needs}, Share{share.needs}};
  const uint64_t rows = CountOf(share.rows);
  auto range = share.rows.begin();
  uint64_t passed = 0;
  for (uint64_t run = 0; run < kRuns; ++run) {
    const uint64_t wanted = rows * run / kRuns;
    while (wanted >= passed + range->count) passed += range++->count;
    uint64_t first = range->first + (wanted - passed);
    const uint64_t chunk = ChunkOf(source.chunks, first).first_row;
    first = chunk + RoundUp(first - chunk, kernels::kTileAlignmentRows);
    if (first < range->end()) {
      halves[run % 2].rows.push_back({first, std::min(run_rows, range->end() - first)});
    }
  }
  return halves;
}

}  // namespace

size_t WordsToSample(const Program& program, uint64_t rows) {
  return kEntriesPerGroup * MostGroups(program, RowsToSample(rows)) * program.layout.words;
}

absl::StatusOr<uint64_t> SampleGroups(const ShareScan& work, const Program& program,
                                      WordRange space) {
  const uint64_t rows = CountOf(work.share.rows);
  const size_t words = std::min(space.count, WordsToSample(program, rows));
  const LeasedEntries table(work.space, space.first, words / program.layout.words,
                            program.layout.words);
  const uint64_t sampled_rows = words == WordsToSample(program, rows)
                                    ? RowsToSample(rows)
                                    : table.count() / kEntriesPerGroup / program.entries_per_row;
  if (sampled_rows < kRuns) return std::max<uint64_t>(table.count() / kEntriesPerGroup, 1);
  RETURN_IF_ERROR(table.Clear());

  const ScanTask task{.scan = &work.scan,
                      .program = &program,
                      .table = {table.count()},
                      .leased_table = {{space.first, 0}},
                      .leased_lookups = work.space.lookups()};
  const DeviceInfo& device = work.space.device();
  const PreparedScan no_history;
  std::array<double, 2> groups{};
  double rows_read = 0;
  const std::array halves = HalvesOf(work.share, work.scan.query().source, sampled_rows / kRuns);
  for (size_t half = 0; half < halves.size(); ++half) {
    RowPass pass(work, halves[half], no_history);
    const auto write = [&](uint64_t first, size_t lane, Job& job) -> absl::StatusOr<uint64_t> {
      ASSIGN_OR_RETURN(const uint64_t end,
                       pass.Cut(first, task, device.runs_teams ? device.parallel_segments : 1,
                                kMaxRowsPerTable, job));
      job.rows = 0;  // they add to no answer
      RETURN_IF_ERROR(pass.Write(task, lane, job));
      return end;
    };
    // The scan itself will meet any row's error.
    const auto read = [](const Morsel& morsel, const Job& /*job*/) { return morsel.end; };
    RETURN_IF_ERROR(work.space.loop().Run(0, pass.rows(), 1, write, read));
    ASSIGN_OR_RETURN(const uint64_t used, table.CountUsed());
    groups[half] = static_cast<double>(used);
    rows_read += static_cast<double>(pass.rows());
  }
  // Groups grow as some power of the rows, and that power nearly always falls as rows are added.
  const double power = std::min(std::log2((groups[1] + 1) / (groups[0] + 1)), 1.0);
  const double estimate =
      kMargin * groups[1] * std::pow(static_cast<double>(rows) / std::max(rows_read, 1.0), power);
  return std::min(static_cast<uint64_t>(estimate) + kSpareGroups, MostGroups(program, rows));
}

}  // namespace gpuagg::engine
