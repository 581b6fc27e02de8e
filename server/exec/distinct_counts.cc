#include "server/exec/distinct_counts.h"

#include <algorithm>

#include "kernels/abi/stages.h"
#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/exec/group_scan.h"

namespace gpuagg::engine {
namespace {

// For the table, its overflow list, and the margin of an estimate.
constexpr uint64_t kEntriesPerPair = 4;
constexpr uint64_t kSpareWords = 64 * kKiB;
constexpr uint64_t kCostOfPair = 32;  // see server/compiler/cost.h
constexpr uint64_t kFewestSlotsPerPart = 16 * kKiB;

absl::StatusOr<CollectingProgram> CompilePairs(const Scan& scan, const Collection& collection,
                                               kernels::Partition groups) {
  return CompileCollecting(scan.plan().first_stage(), collection, groups, scan.inputs(),
                           scan.stats());
}

absl::StatusOr<uint64_t> CountIntoGroups(const ShareScan& work, const LeasedEntries& pairs,
                                         kernels::CountStep step, const kernels::Task& groups) {
  const LeasedSpace& space = work.space;
  const uint64_t slot_cost = kCostOfPair + kWordCost * pairs.entry_words();
  const uint64_t most_parts = std::min(space.device().parallel_segments,
                                       space.max_block_bytes() / 2 / sizeof(kernels::Unit));
  const auto write = [&](uint64_t first, Job& job) {
    const LeasedEntries slice =
        pairs.Slice(first, std::max(2 * space.job_cost() / slot_cost, kFewestSlotsPerPart));
    step.scan = job.block.Append<kernels::Task>({&groups, 1});
    step.pairs = static_cast<uint32_t>(slice.first_word());
    step.pair_words = static_cast<uint32_t>(slice.entry_words());
    step.capacity = static_cast<uint32_t>(slice.count());
    step.output = job.block.ReserveOutput(1);
    const uint64_t parts = std::clamp<uint64_t>(slice.count() / kFewestSlotsPerPart, 1, most_parts);
    job.block.AddStep({kernels::kCountPhase, job.block.Append<kernels::CountStep>({&step, 1}),
                       static_cast<uint32_t>(parts)});
    job.cost = slot_cost * slice.count();
    return first + slice.count();
  };
  uint64_t count = 0;
  RETURN_IF_ERROR(space.RunJobs(pairs.count(), write, [&](const Morsel&, const Block& block) {
    count += block.output()[0];
    return absl::OkStatus();
  }));
  return count;
}

}  // namespace

absl::StatusOr<size_t> WordsToCountDistinct(const Scan& scan, const Collection& collection,
                                            uint64_t rows) {
  ASSIGN_OR_RETURN(const CollectingProgram pairs, CompilePairs(scan, collection, {}));
  return kEntriesPerPair * rows * pairs.program.layout.words + kSpareWords;
}

absl::StatusOr<uint64_t> CountDistinct(const ShareScan& work, const Collection& collection,
                                       const LeasedTable& groups) {
  ASSIGN_OR_RETURN(const CollectingProgram pairs,
                   CompilePairs(work.scan, collection, groups.partition));
  const EntryLayout& layout = work.scan.program().layout;
  const kernels::CountStep step{
      .key_mask = pairs.key_mask,
      .count_word = static_cast<uint32_t>(layout.states[collection.state].word)};
  uint64_t total = 0;
  const auto count = [&](const LeasedTable& table,
                         std::span<const uint64_t> /*outliers*/) -> absl::StatusOr<uint64_t> {
    ASSIGN_OR_RETURN(const uint64_t found,
                     layout.key_words == 0
                         ? table.entries.CountUsed()
                         : CountIntoGroups(work, table.entries, step, groups.Describe(layout)));
    total += found;
    return found;
  };
  GroupScan scan(work, {.program = pairs.program,
                        .history = work.scan.query().prepared->scans[collection.counting_scan],
                        .within = groups.work,
                        .merges_from = 0});
  RETURN_IF_ERROR(scan.Run(count));
  return total;
}

}  // namespace gpuagg::engine
