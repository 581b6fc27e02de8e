#include "server/scheduler/launch_budget.h"

#include <limits>

namespace gpuagg::engine {
namespace {

// However slow its rows, a cheap piece has this many of the smallest segments' rows in each
// segment.
constexpr uint64_t kMinPieceFactor = 2;
// A filter may spare most rows the costly instructions, and then pieces grow. But later rows may
// all pass it, so a piece never has more than this many budgets.
constexpr uint64_t kMaxBudgetsPerPiece = 8;
// A GPU without teams runs a whole small call on one work-item. This lets the plainest ones stay.
constexpr uint64_t kItemCostsPerLoneSegment = 4;

}  // namespace

LaunchBudget::LaunchBudget(const DeviceInfo& device) : device_(&device) {
  if (absl::string_view(device.kind) == "cpu") {
    segment_ = kCpuItemCost;
    total_ = segment_ * device.compute_units;
  } else if (device.runs_teams) {
    team_rows_ = fewest_rows_ = device.rows_per_round;
    segment_ = kGpuItemCost * DivideUp(team_rows_, kernels::kTileAlignmentRows);
    total_ = segment_ * device.compute_units;
  } else {
    segment_ = kGpuItemCost * kItemCostsPerLoneSegment;
    total_ = kGpuItemCost * device.parallel_segments;
  }
}

LaunchBudget LaunchBudget::OfFastest(Fleet& fleet, const Needs& needs) {
  if (fleet.members().size() == 1) return LaunchBudget(fleet.members()[0].info);
  const Fleet::Members able = fleet.Able(needs);
  if (able.empty()) return LaunchBudget(fleet.members()[0].info);  // the job will be refused
  const auto total_of = [](const Member* member) { return LaunchBudget(member->info).total(); };
  return LaunchBudget(std::ranges::max(able, {}, total_of)->info);
}

LaunchBudget::PieceRows LaunchBudget::RowsOfPiece(size_t segments, uint64_t row_cost) const {
  PieceRows rows{.least = kMinPieceFactor * segments * device_->min_segment_rows,
                 .most = std::numeric_limits<uint64_t>::max(),
                 .least_per_segment = device_->min_segment_rows,
                 .segment_step = device_->rows_per_round};
  if (row_cost <= kCheapRowCost) return rows;

  const uint64_t affordable =
      std::max(std::min(total_, segments * segment_) / row_cost, fewest_rows_);
  // The smallest piece then takes half the budget.
  rows.least_per_segment =
      std::min(rows.least_per_segment, MaxSegmentRows(2 * kMinPieceFactor * row_cost));
  rows.least = std::min(kMinPieceFactor * segments * rows.least_per_segment, affordable);
  rows.most = kMaxBudgetsPerPiece * affordable;
  if (rows.least_per_segment < rows.segment_step) rows.segment_step = fewest_rows_;
  return rows;
}

}  // namespace gpuagg::engine
