#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/abi/layout.h"
#include "server/compiler/scan_stats.h"
#include "server/data/source.h"
#include "server/exec/row_map.h"
#include "server/exec/scan_task.h"
#include "server/exec/shares.h"

namespace gpuagg::engine {

// Cuts a share's rows into morsels that fit a block and take about a millisecond, so that other
// requests can pass them. It cuts each morsel into segments that keep the device busy.
class MorselCutter {
 public:
  // The source and the share must outlive it.
  MorselCutter(const Source& source, const Share& share, size_t max_block_bytes)
      : source_(source), share_(share), max_block_bytes_(max_block_bytes) {}

  uint64_t total_rows() const { return total_rows_; }

  // Cuts the morsel that starts `first` rows into the share, and returns where it ends. It sets the
  // job's needs and size. `nanoseconds_per_row` is 0 until the speed has been measured.
  absl::StatusOr<uint64_t> Cut(uint64_t first, const Footprint& footprint, size_t wanted_segments,
                               double nanoseconds_per_row, Job& job,
                               uint64_t max_rows = kMaxRowsPerTable);

  // These describe the morsel that was cut last.
  const RowMap& row_map() const { return map_; }
  std::span<const kernels::Segment> segments() const { return segments_; }

 private:
  // Covers up to `most_rows`, and returns the first one's place in its slice.
  uint32_t CoverRows(uint64_t first, uint64_t most_rows, size_t bytes);
  void CutSegments(uint32_t first, uint64_t step);

  const Source& source_;
  const Share& share_;
  const size_t max_block_bytes_;
  const uint64_t total_rows_ = CountOf(share_.rows);
  uint64_t rows_ = 0;
  RowMap map_;
  std::vector<kernels::Segment> segments_;
};

}  // namespace gpuagg::engine
