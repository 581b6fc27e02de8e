#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "server/compiler/cost.h"
#include "server/device/device.h"
#include "server/scheduler/device_set.h"

namespace gpuagg::engine {

// Turns a program's cost (see server/compiler/cost.h) into the rows that a device may be given at
// once. A launch cannot be interrupted, so this bounds how long it holds up other requests, and how
// late a timeout is noticed.
//
// A launch lasts as long as all its work takes the whole device, and also as long as its slowest
// segment. So there is a budget for each, of about 5 ms.
class LaunchBudget {
 public:
  // Programs up to this cost keep the morsels and the small calls that suit the device best.
  static constexpr uint64_t kCheapRowCost = 256;

  // The bounds on one morsel of a large scan, between which its measured speed decides.
  struct MorselRows {
    uint64_t least;
    uint64_t most;
    uint64_t least_per_segment;
    uint64_t segment_step;  // a segment's rows should be a multiple of this
  };

  explicit LaunchBudget(const DeviceInfo& device);

  // The budget of a job that any able device may take. A slower device takes the job only if it
  // would finish sooner.
  static LaunchBudget OfFastest(DeviceSet& devices, const Needs& needs);

  const DeviceInfo& device() const { return *device_; }

  // What one job should cost at most.
  uint64_t total() const { return total_; }

  // The most that a request may cost to count as cheap. Even one segment does that in 0.1 ms.
  uint64_t cheap_request() const { return segment_ / kCheapRequestsPerSegment; }

  // How long a job of this cost is likely to keep the whole device busy. `measured_nanoseconds` is
  // what earlier jobs of its kind suggest, or 0.
  uint64_t LikelyNanoseconds(uint64_t cost, uint64_t measured_nanoseconds) const;

  // The most rows for one segment. It is never 0, however costly they are.
  uint64_t MaxSegmentRows(uint64_t row_cost) const {
    return std::max(segment_ / row_cost, fewest_rows_);
  }

  // Whether `rows` is at most MaxSegmentRows(), without a division for every request.
  bool FitsSegment(uint64_t rows, uint64_t row_cost) const {
    return rows <= fewest_rows_ || rows * row_cost <= segment_;
  }

  // What a segment takes of the total, with the work-items that it leaves idle.
  uint64_t CostOfSegment(uint64_t rows, uint64_t row_cost) const {
    const uint64_t alone = std::max(rows, kFewestChargedRows) * row_cost;
    const bool has_team = team_rows_ > 0 && (rows > kMaxRowsAlone || alone > kGpuItemCost);
    return has_team ? ((rows + team_rows_ - 1) & -team_rows_) * row_cost : alone;
  }

  // While the device is contended, morsels give up some speed to stay short.
  MorselRows RowsOfMorsel(size_t segments, uint64_t row_cost, bool is_contended = false) const;

 private:
  static constexpr uint64_t kCheapRequestsPerSegment = 64;
  // Most instructions work on a whole tile, however few of its rows are live.
  static constexpr uint64_t kFewestChargedRows = 16;
  // A GPU gives a longer segment a team.
  static constexpr uint64_t kMaxRowsAlone = 64;

  const DeviceInfo* device_;
  uint64_t total_;
  uint64_t segment_;
  uint64_t team_rows_ = 0;  // what a GPU's team takes at once, a power of two; 0 on other devices
  uint64_t fewest_rows_ = kernels::kTileAlignmentRows;  // fewer would take no less time
};

}  // namespace gpuagg::engine
