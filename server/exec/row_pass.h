#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "server/exec/leased_space.h"
#include "server/exec/morsel_cutter.h"
#include "server/exec/scan_report.h"
#include "server/exec/scan_task.h"

namespace gpuagg::engine {

// Up to this many floats of a segment may miss their sum's exponents before those are widened.
inline constexpr size_t kOutliersPerSegment = 8;

// What the passes over one share of a dedicated scan have in common.
struct ShareScan {
  Scan& scan;  // bound to the call, and fitted to rows that include the share's
  size_t call;
  const Share& share;
  LeasedSpace& space;
};

// Writes the morsels that take a share's rows through one program, and reads their reports.
class RowPass {
 public:
  // `history` has the program's speed. The arguments must outlive it.
  RowPass(const ShareScan& work, const Share& rows, const PreparedScan& history)
      : work_(work),
        history_(history),
        cutter_(work.scan.query().source, rows, work.space.max_block_bytes()) {}

  uint64_t rows() const { return cutter_.total_rows(); }

  // Cuts the morsel from row `first` on, and returns where it ends. Write() then adds it to the
  // job.
  absl::StatusOr<uint64_t> Cut(uint64_t first, const ScanTask& task, size_t segments,
                               uint64_t max_rows, Job& job);
  std::span<const kernels::Segment> segments() const { return cutter_.segments(); }
  absl::Status Write(const ScanTask& task, size_t lane, Job& job);

  // Fails if a row of the morsel did. Otherwise it learns the speed.
  absl::StatusOr<ScanReports> Read(const Morsel& morsel, const Job& job) const;

 private:
  struct Lane {
    kernels::Task task;
    size_t reports;
  };

  const ShareScan work_;
  const PreparedScan& history_;
  MorselCutter cutter_;
  std::array<Lane, 2> lanes_{};
};

}  // namespace gpuagg::engine
