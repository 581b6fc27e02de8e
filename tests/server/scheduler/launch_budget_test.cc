#include "server/scheduler/launch_budget.h"

#include <gtest/gtest.h>

#include <limits>

namespace gpuagg::engine {
namespace {

DeviceInfo Cpu() {
  return {.kind = "cpu",
          .compute_units = 8,
          .parallel_segments = 8,
          .min_segment_rows = 16384,
          .rows_per_round = 64};
}

DeviceInfo Gpu(size_t compute_units) {
  return {.kind = "gpu",
          .compute_units = compute_units,
          .runs_teams = true,
          .parallel_segments = 4 * compute_units,
          .min_segment_rows = 4096,
          .rows_per_round = 2048};
}

DeviceInfo GpuWithoutTeams() {
  return {.kind = "gpu",
          .compute_units = 4,
          .parallel_segments = 1024,
          .min_segment_rows = 256,
          .rows_per_round = 8};
}

TEST(LaunchBudget, CheapProgramsAreBoundOnlyByWhatSuitsTheDevice) {
  constexpr uint64_t kFilteredSum = 16;
  for (const DeviceInfo& device : {Cpu(), Gpu(8), Gpu(132), GpuWithoutTeams()}) {
    const LaunchBudget budget(device);
    EXPECT_GE(budget.MaxSegmentRows(kFilteredSum), 65536);
    EXPECT_GE(budget.total() / kFilteredSum, 64 * device.rows_to_fill());
    const auto morsel = budget.RowsOfMorsel(device.parallel_segments, LaunchBudget::kCheapRowCost);
    EXPECT_EQ(morsel.least, 2 * device.rows_to_fill());
    EXPECT_EQ(morsel.most, std::numeric_limits<uint64_t>::max());
    EXPECT_EQ(morsel.least_per_segment, device.min_segment_rows);
  }
}

TEST(LaunchBudget, CostlyMorselsFitTheBudgetOrAreTheSmallestPossible) {
  for (const DeviceInfo& device : {Cpu(), Gpu(8), Gpu(132), GpuWithoutTeams()}) {
    const LaunchBudget budget(device);
    const uint64_t fewest = device.runs_teams ? device.rows_per_round : 8;
    for (const size_t segments : {size_t{1}, device.parallel_segments}) {
      for (uint64_t cost = LaunchBudget::kCheapRowCost + 1; cost < 100'000'000; cost *= 3) {
        const auto morsel = budget.RowsOfMorsel(segments, cost);
        EXPECT_GE(morsel.least, fewest);
        EXPECT_LE(morsel.least, std::max(budget.total() / cost, fewest));
        EXPECT_LE(morsel.least_per_segment, budget.MaxSegmentRows(cost));
        EXPECT_GE(morsel.most, morsel.least);
        EXPECT_LE(morsel.most, 8 * segments * (budget.MaxSegmentRows(cost) + 1));
      }
    }
  }
}

TEST(LaunchBudget, AContendedMorselFitsTheBudgetEvenIfEveryRowPassesItsFilters) {
  for (const DeviceInfo& device : {Cpu(), Gpu(8), Gpu(132), GpuWithoutTeams()}) {
    const LaunchBudget budget(device);
    const uint64_t fewest = device.runs_teams ? device.rows_per_round : 8;
    for (uint64_t cost = 1; cost < 100'000'000; cost *= 2) {
      const auto usual = budget.RowsOfMorsel(device.parallel_segments, cost);
      const auto morsel = budget.RowsOfMorsel(device.parallel_segments, cost, true);
      EXPECT_EQ(morsel.least, std::max(usual.least / 2, fewest));
      EXPECT_GE(morsel.most, morsel.least);
      EXPECT_LE(morsel.most, std::max(budget.total() / cost, fewest));
    }
  }
}

TEST(LaunchBudget, ALargeGpuTakesMoreRowsButNoLongerSegments) {
  const DeviceInfo small = Gpu(8);
  const DeviceInfo large = Gpu(128);
  EXPECT_EQ(LaunchBudget(large).total(), 16 * LaunchBudget(small).total());
  EXPECT_EQ(LaunchBudget(large).MaxSegmentRows(10'000), LaunchBudget(small).MaxSegmentRows(10'000));
  EXPECT_LT(LaunchBudget(large).MaxSegmentRows(10'000), 65536);
}

TEST(LaunchBudget, AShortCostlySegmentTakesAWholeTeam) {
  const DeviceInfo device = Gpu(132);
  const LaunchBudget budget(device);
  EXPECT_EQ(budget.CostOfSegment(64, 100), 64 * 100);
  EXPECT_EQ(budget.CostOfSegment(65, 100), 2048 * 100);
  EXPECT_EQ(budget.CostOfSegment(64, 10'000), 2048 * 10'000);
}

}  // namespace
}  // namespace gpuagg::engine
