#include "server/exec/row_scan.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/exec/leased_space.h"
#include "server/exec/morsel_cutter.h"
#include "server/exec/morsel_loop.h"
#include "server/exec/scan_task.h"

namespace gpuagg::engine {
namespace {

// What a morsel's rows should take. Small requests wait while it is copied to the host.
constexpr size_t kMorselBytes = 4 * kMiB;
// The room that a segment has beyond what the density asks for.
constexpr double kSpareFraction = 0.125;
constexpr size_t kSpareRows = 24;

}  // namespace

class RowScan::Morsels {
 public:
  Morsels(RowScan& owner, Share& share, Take take, uint64_t& rows_done)
      : owner_(owner), share_(share), take_(take), rows_done_(rows_done) {}

  absl::Status Run() {
    const DeviceState& device = share_.device();
    task_.gap_words = device.info.runs_teams ? 0 : kGapWords;
    RETURN_IF_ERROR(space_.Lease(0).status());
    task_.leased_lookups = space_.lookups();
    return loop_.Run(
        0, total_rows_, 2,
        [this](uint64_t first, size_t lane, Job& job) { return Write(first, lanes_[lane], job); },
        [this](const Morsel& morsel, const Job& job) { return Read(morsel, job); });
  }

 private:
  struct Lane {
    kernels::Task task;
    std::vector<kernels::Segment> segments;
  };

  absl::StatusOr<uint64_t> Write(uint64_t first, Lane& lane, Job& job) {
    if (is_stopped_) return first;
    const DeviceState& device = share_.device();
    const size_t block_bytes = loop_.scheduler.max_block_bytes();
    const size_t row_bytes = owner_.program_.layout.row_bytes;
    // The spare rows may take as many bytes again, and so may the unused end of the last segment.
    const size_t bytes = std::min(kMorselBytes, block_bytes / 4);
    const double fraction = std::min(owner_.density_ * (1 + kSpareFraction), 1.0);
    const double bytes_per_row = fraction * static_cast<double>(row_bytes);
    uint64_t rows = total_rows_ - first;
    if (static_cast<double>(rows) * bytes_per_row > static_cast<double>(bytes)) {
      rows = static_cast<uint64_t>(static_cast<double>(bytes) / bytes_per_row) + 1;
    }
    task_.table.capacity = kSpareRows / kernels::kTileAlignmentRows + 1;
    const Footprint footprint = task_.footprint();
    const size_t segments =
        std::clamp<size_t>(bytes / footprint.report_bytes, 1, device.info.parallel_segments);

    ASSIGN_OR_RETURN(const uint64_t end,
                     cutter_.Cut(first, footprint, segments,
                                 scan_.prepared().work_per_row / device.speed, job, rows));
    lane.segments.assign(cutter_.segments().begin(), cutter_.segments().end());
    const size_t longest = lane.segments[0].count;
    const size_t likely = static_cast<size_t>(fraction * static_cast<double>(longest));
    task_.table.capacity =
        DivideUp(std::min(likely + kSpareRows, longest), kernels::kTileAlignmentRows);
    if (lane.segments.size() * task_.footprint().report_bytes > block_bytes) {
      return absl::ResourceExhaustedError(
          "a few rows of the result do not fit an arena; raise --arena-bytes");
    }
    space_.Address(job);
    const auto cells_of = [this](size_t /*call*/) {
      return scan_.CellsOf(owner_.call_, *task_.program);
    };
    RETURN_IF_ERROR(task_.Write(cutter_.row_map(), lane.segments, cells_of, job.block, lane.task));
    return end;
  }

  absl::StatusOr<uint64_t> Read(const Morsel& morsel, const Job& job) {
    if (is_stopped_) return morsel.end;
    const auto& [task, segments] = lanes_[morsel.lane];
    RETURN_IF_ERROR(ScanReports(job.block, task, 0, segments.size()).RowErrors(scan_.values()));
    // A launch's time includes that of its other requests, so this errs toward short morsels.
    scan_.prepared().work_per_row = share_.device().speed *
                                    static_cast<double>(job.execution.kernel_nanoseconds) /
                                    static_cast<double>(morsel.end - morsel.first);

    const size_t capacity = size_t{task.capacity} * kernels::kTileAlignmentRows;
    uint64_t end = morsel.first;
    size_t most = 0;
    runs_.clear();
    for (size_t i = 0; i < segments.size(); ++i) {
      const uint64_t* report = job.block.output() + task.output + i * task.report_words;
      const size_t count = std::bit_cast<kernels::Report>(*report).outliers;
      most = std::max(most, count);
      if (most > capacity) continue;
      end += segments[i].count;
      if (count > 0)
        runs_.push_back({reinterpret_cast<const char*>(report + task.table), capacity, count});
    }
    NoteDensity(static_cast<double>(most) / segments[0].count, /*has_overflowed=*/most > capacity);

    // A resident table is the call's only source, so values that fit it are never bound again.
    const bool texts_stay = scan_.query().table != nullptr && owner_.is_bound_;
    ASSIGN_OR_RETURN(const bool goes_on,
                     take_({&owner_.program_.layout, runs_, scan_.values().texts(), texts_stay}));
    is_stopped_ = !goes_on;
    rows_done_ = end;
    return end;
  }

  // Each overflow doubles how long a density is remembered, so that rows which pass in clusters
  // cause few more.
  void NoteDensity(double found, bool has_overflowed) {
    double& density = owner_.density_;
    if (has_overflowed) owner_.memory_ = (1 + owner_.memory_) / 2;
    density = std::max(found, density * (has_overflowed ? 2 : owner_.memory_));
    density = std::min(density, 1.0);
  }

  RowScan& owner_;
  Scan& scan_ = owner_.scan_;
  Share& share_;
  const Take take_;
  uint64_t& rows_done_;
  const uint64_t total_rows_ = CountOf(share_.rows);
  LeasedSpace space_{owner_.scheduler_, scan_, share_, owner_.step_->count};
  const MorselLoop& loop_ = space_.loop();
  MorselCutter cutter_{scan_.query().source, share_, loop_.scheduler.max_block_bytes()};
  ScanTask task_{.scan = &scan_, .program = &owner_.program_.program};
  std::array<Lane, 2> lanes_{};
  std::vector<RowRun> runs_;
  bool is_stopped_ = false;
};

RowScan::RowScan(Scheduler& scheduler, const Query& query, size_t call)
    : scheduler_(scheduler), call_(call) {
  scan_.Reset(query, 0, scheduler.max_block_bytes(), query.RangeOf(call).count);
}

absl::StatusOr<std::vector<RowRange>> RowScan::Prepare(RowRange step) {
  const bool is_new_step = std::exchange(step_, step) != step;
  if (is_new_step && !is_bound_) {
    ASSIGN_OR_RETURN(std::vector<RowRange> ranges, scan_.BindAndFit(call_, step));
    is_bound_ = scan_.values().covers_all_rows();
    return ranges;
  }
  return scan_.RowsToRead(call_, step);
}

absl::Status RowScan::Run(Share& share, Take take, uint64_t& rows_done) {
  const Plan& plan = scan_.query().plan();
  const ScanStats stats = StatsOf(scan_.query(), plan.first_stage(), scan_.inputs(), *step_);
  ASSIGN_OR_RETURN(program_, CompileRows(plan, scan_.inputs(), stats,
                                         /*writes_positions=*/share.device().info.runs_teams));
  return Morsels(*this, share, take, rows_done).Run();
}

}  // namespace gpuagg::engine
