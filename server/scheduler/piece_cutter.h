#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "kernels/layout.h"
#include "server/core/source.h"
#include "server/scheduler/row_map.h"
#include "server/scheduler/shares.h"

namespace gpuagg::engine {

// Cuts the rows of a large scan into pieces that fit a block and take about a millisecond, so that
// other requests pass them, and cuts each piece into segments that keep a device busy.
class PieceCutter {
 public:
  struct Budget {
    RowCost row_cost;
    size_t bytes = 0;
    size_t segments = 1;
    uint64_t cost_per_row = 1;
    double nanoseconds_per_row = 0;  // 0 if not known yet
  };

  // Both must outlive it.
  PieceCutter(const Source& source, const Share& share);

  bool is_done() const { return done_ == total_; }
  // How many rows it has cut. Going back makes it cut them again.
  uint64_t position() const { return done_; }
  void GoBackTo(uint64_t position) { done_ = position; }

  absl::Status CutNext(const Budget& budget);

  // These describe the last piece.
  uint64_t rows() const { return rows_; }
  const RowMap& row_map() const { return map_; }
  std::span<const kernels::Segment> segments() const { return segments_; }

 private:
  // Returns the first row's place in its slice.
  uint32_t CoverRows(uint64_t most_rows, size_t bytes);
  void CutSegments(uint32_t first, uint64_t step);

  const Source& source_;
  const Share& share_;
  uint64_t total_ = 0;
  uint64_t done_ = 0;
  uint64_t rows_ = 0;
  RowMap map_;
  std::vector<kernels::Segment> segments_;
};

}  // namespace gpuagg::engine
