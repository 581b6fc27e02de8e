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

// Where a collection's states are in an entry.
struct StateWords {
  uint32_t count = 0;
  uint32_t value = 0;
};

StateWords WordsOf(const Collection& collection, const EntryLayout& layout) {
  const auto word = [&](int state) { return static_cast<uint32_t>(layout.states[state].word); };
  return {word(collection.state), word(collection.value_state.value_or(collection.state))};
}

// Returns how many pairs there are. A table with no entries gets nothing.
absl::StatusOr<uint64_t> RunPairs(const ShareScan& work, const Collection& collection,
                                  const LeasedTable& groups, StateWords words) {
  ASSIGN_OR_RETURN(const CollectingProgram pairs,
                   CompilePairs(work.scan, collection, groups.partition));
  const bool finds_mode = collection.kind == Collection::Kind::kCountedValues;
  const KeyField& value = pairs.program.layout.keys.back();
  const std::vector<State>& states = work.scan.plan().first_stage().states;
  const kernels::CountStep step{
      .key_mask = pairs.key_mask,
      .count_word = words.count,
      .action = finds_mode               ? kernels::kFindMostRows
                : collection.value_state ? kernels::kSumPair
                                         : kernels::kCountPair,
      .state_word = words.value,
      .first_bit = static_cast<uint32_t>(value.first_bit),
      .bits = static_cast<uint32_t>(value.bits),
      .base = value.base,
      .step = value.step,
      .flip = finds_mode ? StateMask(states[*collection.value_state].kind) : 0};
  const kernels::Task described = groups.Describe(work.scan.program().layout);
  uint64_t total = 0;
  const auto count = [&](const LeasedTable& table,
                         std::span<const uint64_t> /*outliers*/) -> absl::StatusOr<uint64_t> {
    ASSIGN_OR_RETURN(const uint64_t found,
                     groups.entries.count() == 0
                         ? table.entries.CountUsed()
                         : CountIntoGroups(work, table.entries, step, described));
    total += found;
    if (finds_mode) {
      kernels::CountStep offer = step;
      offer.action = kernels::kOfferMode;
      RETURN_IF_ERROR(CountIntoGroups(work, table.entries, offer, described).status());
    }
    return found;
  };
  GroupScan scan(work, {.program = pairs.program,
                        .history = work.scan.query().prepared->scans[collection.counting_scan],
                        .within = groups.work,
                        .merges_from = 0});
  RETURN_IF_ERROR(scan.Run(count));
  return total;
}

}  // namespace

absl::StatusOr<size_t> WordsToCountDistinct(const Scan& scan, const Collection& collection,
                                            uint64_t rows) {
  ASSIGN_OR_RETURN(const CollectingProgram pairs, CompilePairs(scan, collection, {}));
  const Program& program = pairs.program;
  return kEntriesPerPair * rows * program.entries_per_row * program.layout.words + kSpareWords;
}

absl::Status CountDistinct(const ShareScan& work, const Collection& collection,
                           const LeasedTable& groups) {
  return RunPairs(work, collection, groups, WordsOf(collection, work.scan.program().layout))
      .status();
}

absl::Status CountDistinct(const ShareScan& work, const Collection& collection, WordRange space,
                           std::span<uint64_t> entry) {
  const EntryLayout& layout = work.scan.program().layout;
  const StateWords words = WordsOf(collection, layout);
  // The device has an entry of its own, whose count comes first since that says if it is used.
  constexpr size_t kOwnWords = 3;
  const LeasedEntries own(work.space, space.first, collection.value_state ? 1 : 0, kOwnWords);
  RETURN_IF_ERROR(own.Clear());
  ASSIGN_OR_RETURN(
      entry[words.count],
      RunPairs(work, collection,
               {.entries = own, .overflow = own.Slice(0, 0), .work = space.After(own.words())},
               {.count = 0, .value = 1}));
  return own.Drain([&](const uint64_t* found, size_t count) {
    if (count == 0) return absl::OkStatus();
    entry[words.count] = found[0];
    std::copy_n(found + 1, layout.states[*collection.value_state].digits, &entry[words.value]);
    return absl::OkStatus();
  });
}

}  // namespace gpuagg::engine
