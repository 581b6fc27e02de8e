#include "server/scheduler/launch_budget.h"

#include <limits>

namespace gpuagg::engine {
namespace {

constexpr double kBudgetNanoseconds = 5e6;
// Each segment of a cheap program's morsel has at least this many times the device's
// min_segment_rows, however slow the rows turn out to be.
constexpr uint64_t kMinMorselFactor = 2;
// A filter may spare most rows the costly instructions, and then morsels grow. But later rows may
// all pass it, so a morsel never has more than this many budgets.
constexpr uint64_t kMaxBudgetsPerMorsel = 8;
// A GPU without teams runs a whole small call on one work-item. This factor lets the cheapest
// programs still run as small calls there.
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

LaunchBudget LaunchBudget::OfFastest(DeviceSet& devices, const Needs& needs) {
  if (devices.all().size() == 1) return LaunchBudget(devices.all()[0].info);
  const DeviceSet::List able = devices.Able(needs);
  if (able.empty()) return LaunchBudget(devices.all()[0].info);  // the job will be refused
  const auto total_of = [](const DeviceState* device) {
    return LaunchBudget(device->info).total();
  };
  return LaunchBudget(std::ranges::max(able, {}, total_of)->info);
}

uint64_t LaunchBudget::LikelyNanoseconds(uint64_t cost, uint64_t measured_nanoseconds) const {
  const auto most = static_cast<uint64_t>(kBudgetNanoseconds * static_cast<double>(cost) /
                                          static_cast<double>(total_));
  if (measured_nanoseconds == 0) return most;
  return std::max(measured_nanoseconds, most / kMaxBudgetsPerMorsel);
}

LaunchBudget::MorselRows LaunchBudget::RowsOfMorsel(size_t segments, uint64_t row_cost,
                                                    bool is_contended) const {
  MorselRows rows{.least = kMinMorselFactor * segments * device_->min_segment_rows,
                  .most = std::numeric_limits<uint64_t>::max(),
                  .least_per_segment = device_->min_segment_rows,
                  .segment_step = device_->rows_per_round};
  const uint64_t affordable = std::max(
      std::min(total_, segments * segment_) / std::max<uint64_t>(row_cost, 1), fewest_rows_);
  if (row_cost > kCheapRowCost) {
    // The smallest morsel then takes half the budget.
    rows.least_per_segment =
        std::min(rows.least_per_segment, MaxSegmentRows(2 * kMinMorselFactor * row_cost));
    rows.least = std::min(kMinMorselFactor * segments * rows.least_per_segment, affordable);
    rows.most = kMaxBudgetsPerMorsel * affordable;
    if (rows.least_per_segment < rows.segment_step) rows.segment_step = fewest_rows_;
  }
  if (is_contended) {
    rows.least = std::max(rows.least / kMinMorselFactor, fewest_rows_);
    rows.most = std::max(affordable, rows.least);
  }
  return rows;
}

}  // namespace gpuagg::engine
