#include "server/exec/morsel_cutter.h"

#include <algorithm>
#include <utility>

#include "server/base/integers.h"
#include "server/scheduler/launch_budget.h"

namespace gpuagg::engine {
namespace {

constexpr double kMorselNanoseconds = 1e6;
// A device that has nothing else to do stands idle between two morsels, so those are longer.
constexpr double kLoneMorselNanoseconds = 3e6;

}  // namespace

absl::StatusOr<uint64_t> MorselCutter::Cut(uint64_t first, const Footprint& footprint,
                                           size_t wanted_segments, double nanoseconds_per_row,
                                           Job& job, uint64_t max_rows) {
  const size_t segments =
      std::clamp<size_t>(std::min(max_block_bytes_ / footprint.report_bytes,
                                  max_block_bytes_ / 8 / footprint.bytes_per_segment),
                         1, wanted_segments);
  const size_t taken_bytes =
      footprint.fixed_bytes + footprint.constant_bytes + segments * footprint.bytes_per_segment;
  const DeviceState& device = share_.device();
  const LaunchBudget::MorselRows bounds =
      LaunchBudget(device.info).RowsOfMorsel(segments, footprint.row_cost, device.is_contended);
  const uint64_t left = total_rows_ - first;
  const bool is_alone = !device.is_contended && device.outstanding_work == 0;
  const double nanoseconds = is_alone ? kLoneMorselNanoseconds : kMorselNanoseconds;
  const double timely_rows = nanoseconds_per_row > 0 ? nanoseconds / nanoseconds_per_row : 0;
  const uint64_t most_rows = std::min(
      max_rows, std::clamp(static_cast<uint64_t>(std::min(timely_rows, static_cast<double>(left))),
                           bounds.least, bounds.most));
  map_.Reset(source_, footprint.rows, share_.needs.pool);
  // The morsels that are left get equal sizes, so that the last is not tiny.
  const uint32_t start = CoverRows(first, DivideUp(left, DivideUp(left, most_rows)),
                                   max_block_bytes_ - std::min(taken_bytes, max_block_bytes_));
  if (rows_ == 0) {
    return absl::ResourceExhaustedError(
        "the query's code and one row do not fit an arena; raise --arena-bytes");
  }
  const uint64_t count = std::clamp<uint64_t>(rows_ / bounds.least_per_segment, 1, segments);
  CutSegments(start, RoundUp(DivideUp(rows_, count), bounds.segment_step));
  job.needs = share_.needs;
  job.is_morsel = true;
  job.rows = rows_;
  job.cost = rows_ * footprint.row_cost;
  job.cost_nanoseconds = static_cast<uint64_t>(nanoseconds_per_row * static_cast<double>(rows_));
  // A cost knows nothing of cache misses, so a large scan's morsels count as full until measured.
  if (nanoseconds_per_row == 0 && rows_ < total_rows_) {
    job.cost_nanoseconds = static_cast<uint64_t>(kMorselNanoseconds);
  }
  return first + rows_;
}

uint32_t MorselCutter::CoverRows(uint64_t first, uint64_t most_rows, size_t bytes) {
  rows_ = 0;
  uint64_t skipped = first;
  uint64_t first_row = 0;
  for (const RowRange& whole : share_.rows) {
    if (skipped >= whole.count) {
      skipped -= whole.count;
      continue;
    }
    const RowRange left{whole.first + skipped, whole.count - std::exchange(skipped, 0)};
    const RowRange taken = map_.Affordable({left.first, std::min(left.count, most_rows - rows_)},
                                           bytes - std::min(bytes, map_.bytes()));
    if (rows_ == 0) first_row = taken.first;
    map_.CoverApart(taken);
    rows_ += taken.count;
    if (taken.count < left.count) break;
  }
  return rows_ == 0 ? 0 : static_cast<uint32_t>(first_row - map_.slices()[0].first_row());
}

// Every range but the first starts with a tile, so a segment can run on from one into the next.
void MorselCutter::CutSegments(uint32_t first, uint64_t step) {
  segments_.clear();
  uint32_t slice = 0;
  uint64_t row = first;
  for (uint64_t done = 0; done < rows_; done += step, row += step) {
    for (; row >= map_.slices()[slice].rows(); ++slice) row -= map_.slices()[slice].rows();
    segments_.push_back(
        {slice, static_cast<uint32_t>(row), static_cast<uint32_t>(std::min(step, rows_ - done))});
  }
}

}  // namespace gpuagg::engine
