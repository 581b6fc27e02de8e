#include "server/exec/table_plan.h"

#include <algorithm>

#include "server/base/limits.h"
#include "server/exec/scan_task.h"

namespace gpuagg::engine {
namespace {

constexpr uint64_t kFewestGroups = 64;
// With fewer rows, a table that has room for all costs less than a sample does.
constexpr uint64_t kFewestSampledRows = 32 * kKiB;
constexpr uint64_t kRowsPerPossibleKey = 32;
constexpr uint64_t kDenseKeysPerGroup = 4;
constexpr uint64_t kDenseEntriesPerRow = 4;  // in all copies

// Spare entries make probes shorter on a CPU, but each must still be cleared and counted.
constexpr uint64_t kMostSpareGroups = 8192;
constexpr uint64_t kRowsPerSpareGroup = 1024;
constexpr uint64_t kSpareGroupsPerGroup = 8;
// No cache holds a table of more words, so it is better fuller.
constexpr uint64_t kCachedWords = 32 * kMiB / kWordBytes;

// Merging an entry of a copy costs about as much as reading and hashing this many rows again.
constexpr uint64_t kRowsPerMergedEntry = 32;
constexpr uint64_t kFewestGroupsToSplit = 4096;

uint64_t CapacityFor(uint64_t groups, size_t entry_words) {
  return groups * entry_words > kCachedWords / 2 ? groups + groups * 5 / 8 : 2 * groups;
}

}  // namespace

uint64_t MostGroups(const Program& program, uint64_t rows) {
  const uint64_t most = rows * program.entries_per_row;
  return program.key_space > 0 ? std::min(most, program.key_space) : most;
}

uint64_t KnownGroups(const Program& program, uint64_t found_before, uint64_t rows,
                     const DeviceInfo& device) {
  const uint64_t most = std::max<uint64_t>(MostGroups(program, rows), 1);
  if (found_before > 0) return std::min(std::max(found_before, kFewestGroups), most);
  // A table with room for every possible key is chosen if clearing it costs little beside the scan.
  const uint64_t rows_per_key = device.runs_teams
                                    ? kRowsPerPossibleKey
                                    : std::max(kRowsPerPossibleKey, device.parallel_segments);
  return rows < kFewestSampledRows || most <= rows / rows_per_key ? most : 0;
}

TablePlan PlanTable(const TableDemand& demand, const DeviceInfo& device) {
  const size_t words = demand.program.layout.words;
  const uint64_t most_entries = demand.room / words;
  const uint64_t workers = device.runs_teams
                               ? 1
                               : std::clamp<uint64_t>(demand.rows / device.min_segment_rows, 1,
                                                      device.parallel_segments);
  // Entries that stay unused keep two cores' subtables apart.
  const uint64_t gap = workers > 1 ? DivideUp(kGapWords, words) : 0;
  const auto copies_of = [&](TableShape shape, uint64_t most) {
    const uint64_t stride = shape.capacity + gap;
    const uint64_t copies = std::min(demand.may_have_copies ? most : 1, most_entries / stride);
    return copies > 1 ? TablePlan{shape, copies, false, stride}
                      : TablePlan{shape, 1, false, shape.capacity};
  };

  const uint64_t keys = demand.program.key_space;
  if (keys > 0 && keys <= most_entries && demand.is_whole &&
      keys <= std::max(kDenseKeysPerGroup * demand.groups, kFewestGroups)) {
    return copies_of(
        {keys, /*key_is_slot=*/true},
        std::min(workers, std::max<uint64_t>(kDenseEntriesPerRow * demand.rows / keys, 2)));
  }

  uint64_t capacity = CapacityFor(demand.groups, words);
  if (!device.runs_teams) {
    capacity += 2 * std::min({kMostSpareGroups, demand.rows / kRowsPerSpareGroup,
                              kSpareGroupsPerGroup * demand.groups});
  }
  const uint64_t partitions =
      std::min(DivideUp(CapacityFor(demand.groups, words), most_entries), demand.groups);
  capacity = std::clamp<uint64_t>(capacity, 1, most_entries);
  const bool splits_keys = demand.may_split_keys && absl::string_view(device.kind) == "cpu" &&
                           workers > 1 && demand.groups >= kFewestGroupsToSplit * workers &&
                           (demand.groups * workers * kRowsPerMergedEntry >= demand.rows ||
                            capacity * workers > most_entries) &&
                           capacity / workers > 2 * gap;
  TablePlan plan = splits_keys
                       ? TablePlan{{capacity / workers - gap}, workers, true, capacity / workers}
                       : copies_of({capacity}, workers);
  plan.partitions = partitions;
  return plan;
}

}  // namespace gpuagg::engine
