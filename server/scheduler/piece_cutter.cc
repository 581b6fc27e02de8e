#include "server/scheduler/piece_cutter.h"

#include <algorithm>
#include <utility>

#include "server/core/block.h"
#include "server/scheduler/launch_budget.h"

namespace gpuagg::engine {
namespace {

constexpr double kPieceNanoseconds = 1e6;

}  // namespace

PieceCutter::PieceCutter(const Source& source, const Share& share)
    : source_(source), share_(share) {
  for (const RowRange& range : share_.rows) total_ += range.count;
}

absl::Status PieceCutter::CutNext(const Budget& budget) {
  const LaunchBudget::PieceRows bounds =
      LaunchBudget(share_.member().info).RowsOfPiece(budget.segments, budget.cost_per_row);
  const uint64_t left = total_ - done_;
  const double timely_rows =
      budget.nanoseconds_per_row > 0 ? kPieceNanoseconds / budget.nanoseconds_per_row : 0;
  const uint64_t most_rows =
      std::clamp(static_cast<uint64_t>(std::min(timely_rows, static_cast<double>(left))),
                 bounds.least, bounds.most);
  map_.Reset(source_, budget.row_cost, share_.needs.pool);
  // Equal pieces, so that the last is not a scrap.
  const uint32_t first = CoverRows(DivideUp(left, DivideUp(left, most_rows)), budget.bytes);
  if (rows_ == 0) {
    return absl::ResourceExhaustedError(
        "the query's code and one row do not fit an arena; raise --arena-bytes");
  }
  const uint64_t count = std::clamp<uint64_t>(rows_ / bounds.least_per_segment, 1, budget.segments);
  CutSegments(first, RoundUp(DivideUp(rows_, count), bounds.segment_step));
  done_ += rows_;
  return absl::OkStatus();
}

uint32_t PieceCutter::CoverRows(uint64_t most_rows, size_t bytes) {
  rows_ = 0;
  uint64_t skipped = done_;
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
void PieceCutter::CutSegments(uint32_t first, uint64_t step) {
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
