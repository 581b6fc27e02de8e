#include "server/exec/table_pruning.h"

#include <algorithm>
#include <cstring>

#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/scheduler/launch_budget.h"

namespace gpuagg::engine {
namespace {

// Each part returns its own first groups, so it should have many more than that.
constexpr uint64_t kSlotsPerKeptGroup = 256;
constexpr uint64_t kFewestSlotsPerPart = 16 * kKiB;
constexpr uint64_t kUsualSlotsPerPart = 64 * kKiB;
constexpr uint64_t kFewestSlotsPerKeptGroup = 4;
constexpr uint64_t kCostOfBound = 12;  // for each instruction: see server/compiler/cost.h
constexpr uint64_t kCostOfSortWord = 24;
constexpr uint64_t kFirstRoom = 1024;
// Small requests wait for a job's output to be read.
constexpr size_t kMostOutputBytes = 4 * kMiB;

}  // namespace

TablePruning::TablePruning(const ShareScan& work, const StagedProgram& program,
                           const StageConstants& constants)
    : work_(work),
      program_(program),
      constants_(constants),
      slot_cost_(kWordCost * program.scan.layout.words + kCostOfSortWord +
                 kCostOfBound * (program.group_code.size() - 1)) {
  const uint64_t affordable = LaunchBudget(work.space.device()).MaxSegmentRows(slot_cost_);
  selects_ = constants.SelectsIn(work.share.needs.pool) &&
             constants.keep() * kFewestSlotsPerKeptGroup <= affordable;
  most_slots_per_part_ =
      std::min(affordable,
               std::max(kUsualSlotsPerPart, selects_ ? kSlotsPerKeptGroup * constants.keep() : 0));
}

uint64_t TablePruning::MostSlotsPerJob() const {
  const DeviceInfo& device = work_.space.device();
  const uint64_t parts =
      std::clamp<uint64_t>(LaunchBudget(device).total() / slot_cost_ / most_slots_per_part_, 1,
                           device.parallel_segments);
  return parts * most_slots_per_part_;
}

size_t TablePruning::WorkWords(uint64_t entries) const {
  return selects_ ? kernels::candidate_words(std::min(entries, MostSlotsPerJob())) : 0;
}

absl::StatusOr<TablePruning::Counts> TablePruning::Run(const LeasedEntries& entries, WordRange work,
                                                       LeasedEntries::Sink sink) const {
  const LeasedSpace& space = work_.space;
  const size_t words = entries.entry_words();
  const uint64_t slots_with_room = work.count < 2 ? 0 : (work.count - 1) * 2 / 3;
  const bool selects = selects_ && slots_with_room > 0;
  const uint64_t keep = selects ? constants_.keep() : 0;
  const uint64_t most_room = std::max<uint64_t>(
      std::min(kMostOutputBytes, space.max_block_bytes() / 2) / kWordBytes / words, 1);
  const uint64_t most_parts = std::min(space.device().parallel_segments,
                                       space.max_block_bytes() / 4 / sizeof(kernels::Unit));
  const uint64_t slots_per_part =
      std::min(std::max(kFewestSlotsPerPart, kSlotsPerKeptGroup * keep), most_slots_per_part_);
  const uint64_t most_slots =
      selects ? std::min(MostSlotsPerJob(), slots_with_room) : MostSlotsPerJob();

  // How many slots there were for each survivor, in the last slice.
  double slots_per_survivor = static_cast<double>(most_slots);
  uint64_t room = 0;
  const auto write = [&](uint64_t first, size_t /*lane*/, Job& job) {
    const auto fitting =
        static_cast<uint64_t>(slots_per_survivor * static_cast<double>(most_room) * 0.75);
    const LeasedEntries slice =
        entries.Slice(first, std::min(most_slots, std::max(fitting, most_room)));
    const uint64_t parts = std::clamp<uint64_t>(slice.count() / slots_per_part, 1, most_parts);
    const auto likely =
        static_cast<uint64_t>(1.25 * static_cast<double>(slice.count()) / slots_per_survivor);
    room = std::min({std::max(likely, parts * (keep + kernels::kSpareGroups)) + kFirstRoom,
                     most_room, slice.count()});

    Block& block = job.block;
    kernels::Task table = slice.Describe(program_.scan.layout);
    table.constants = block.Append(work_.scan.CellsOf(work_.call, program_.scan));
    kernels::PruneStep step = constants_.StartPruneStep(work_.scan.plan(), selects, block);
    step.scan = block.Append<kernels::Task>({&table, 1});
    step.output = block.ReserveOutput(kWordsOf<kernels::Survivors> + room * words);
    step.room = static_cast<uint32_t>(room);
    step.candidates = static_cast<uint32_t>(work.first);
    block.AddStep({kernels::kPrunePhase, block.Append<kernels::PruneStep>({&step, 1}),
                   static_cast<uint32_t>(parts)});
    space.Address(job);
    job.cost = slot_cost_ * slice.count();
    return first + slice.count();
  };
  Counts counts;
  const auto read = [&](const Morsel& morsel, const Job& job) -> absl::StatusOr<uint64_t> {
    kernels::Survivors survivors{};
    std::memcpy(&survivors, job.block.output(), sizeof survivors);
    slots_per_survivor =
        static_cast<double>(morsel.end - morsel.first) / std::max(survivors.count, 1U);
    if (survivors.count > room) return morsel.first;
    counts.groups += survivors.groups;
    counts.rows += survivors.rows;
    RETURN_IF_ERROR(sink(job.block.output() + kWordsOf<kernels::Survivors>, survivors.count));
    return morsel.end;
  };
  // A slice that is pruned again, with more room, reads no row again.
  uint32_t& retries = space.loop().execution.retries;
  const uint32_t retries_of_rows = retries;
  RETURN_IF_ERROR(space.loop().Run(0, entries.count(), 1, write, read));
  retries = retries_of_rows;
  return counts;
}

}  // namespace gpuagg::engine
