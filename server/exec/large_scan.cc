#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "server/base/status.h"
#include "server/exec/large_call.h"
#include "server/exec/leased_table.h"
#include "server/exec/morsel_cutter.h"
#include "server/exec/morsel_loop.h"

namespace gpuagg::engine {
namespace {

constexpr uint64_t kFewestExpectedGroups = 64;
// Up to this many floats of a segment may miss their sum's exponents before those are widened.
constexpr size_t kOutliersPerSegment = 8;
// Spare entries make probes shorter on a CPU, but each must still be cleared and counted.
constexpr uint64_t kMostSpareGroups = 8192;
constexpr uint64_t kRowsPerSpareGroup = 1024;
constexpr uint64_t kSpareGroupsPerGroup = 8;
constexpr uint64_t kRowsPerPossibleKey = 32;

// A scan with keys adds all its morsels into one leased table, so they run one at a time. If the
// table fills, it is grown and the rows run again. If it cannot grow, the keys are halved by hash,
// and each half has a pass of its own. Without keys each segment returns its entry, and two morsels
// run at once.
class LargeScanRun : LargeScan {
 public:
  LargeScanRun(const LargeScan& work, Scheduler& scheduler)
      : LargeScan(work),
        loop_{scheduler, share.execution, &scan.query(), &scan.query().interruption,
              scan.query().client},
        cutter_(scan.query().source, share, scheduler.max_block_bytes()) {}

  absl::Status RunPartitions() {
    scan.ExpectGroups(std::max(scan.expected_groups(), kFewestExpectedGroups));
    for (; !partitions_.empty(); partitions_.pop_back()) {
      RETURN_IF_ERROR(StartTable());
      RETURN_IF_ERROR(loop_.Run(
          0, cutter_.total_rows(), has_keys_ ? 1 : 2,
          [this](uint64_t first, size_t lane, Job& job) { return Write(first, lane, job); },
          [this](const Morsel& morsel, const Job& job) { return Read(morsel, job); }));
      if (has_keys_) RETURN_IF_ERROR(Drain());
    }
    return absl::OkStatus();
  }

 private:
  struct Lane {
    kernels::Task task;
    size_t segments;
  };

  const EntryLayout& layout() const { return scan.program().layout; }

  // Makes ready for the first morsel of the last partition.
  absl::Status StartTable() {
    table_.reset();
    outliers_.clear();
    const DeviceState& device = share.device();
    task_ = {.scan = &scan,
             .partition = partitions_.back(),
             .outlier_capacity = scan.program().has_exponent_ranges ? kOutliersPerSegment : 0,
             .gap_words = has_keys_ || device.info.runs_teams ? 0 : kGapWords};
    const size_t room = device.group_buffers.max_table_words();
    const bool leases_lookups = scan.LookupsAreWorthLeasing(rows) && scan.LookupWords() <= room / 2;
    const size_t lookup_words = leases_lookups ? scan.LookupWords() : 0;
    if (!has_keys_ && !leases_lookups) return absl::OkStatus();

    if (has_keys_) {
      const uint64_t max_capacity = (room - lookup_words) / layout().words;
      if (max_capacity == 0) {
        return absl::ResourceExhaustedError("one group's states do not fit --group-buffer-bytes");
      }
      TableShape& shape = task_.table = TableOfLargeScan(scan, rows, device.info);
      // A table that is indexed by key cannot be partitioned by hash.
      if (shape.capacity > max_capacity || (shape.key_is_slot && task_.partition.mask != 0)) {
        shape = {std::min(max_capacity, 2 * scan.expected_groups()), false};
      }
      table_can_grow_ = shape.capacity < max_capacity;
    }
    table_.emplace(loop_, share.needs, has_keys_ ? task_.table.capacity : 0, layout().words, rows,
                   lookup_words);
    return table_->Prepare(task_);
  }

  absl::StatusOr<uint64_t> Write(uint64_t first, size_t lane, Job& job) {
    const DeviceState& device = share.device();
    const size_t segments =
        has_keys_ && !device.info.runs_teams ? table_->copies() : device.info.parallel_segments;
    ASSIGN_OR_RETURN(const uint64_t end,
                     cutter_.Cut(first, task_.footprint(), segments,
                                 scan.prepared().work_per_row / device.speed, job));
    if (table_) job.slot = table_->slot();
    lanes_[lane].segments = cutter_.segments().size();
    const auto cells_of = [this](size_t /*call*/) { return scan.CellsOf(call, scan.program()); };
    RETURN_IF_ERROR(
        task_.Write(cutter_.row_map(), cutter_.segments(), cells_of, job.block, lanes_[lane].task));
    return end;
  }

  absl::StatusOr<uint64_t> Read(const Morsel& morsel, const Job& job) {
    const ScanReports reports(job.block, lanes_[morsel.lane].task, 0, lanes_[morsel.lane].segments);
    RETURN_IF_ERROR(reports.RowErrors(scan.values()));
    ASSIGN_OR_RETURN(const Scan::Fault fault, scan.Recover(reports));
    if (fault != Scan::Fault::kNone) {
      if (!has_keys_) return morsel.first;
      if (fault == Scan::Fault::kTableFull && !table_can_grow_) RETURN_IF_ERROR(SplitPartition());
      RETURN_IF_ERROR(StartTable());
      return 0;
    }
    // A launch's time includes that of its other requests, so this errs toward short morsels.
    scan.prepared().work_per_row = share.device().speed *
                                   static_cast<double>(job.execution.kernel_nanoseconds) /
                                   static_cast<double>(morsel.end - morsel.first);
    reports.AppendOutliers(outliers_);
    if (has_keys_) return morsel.end;
    RETURN_IF_ERROR(groups.Add({scan.stage_index()}, reports.entries(layout(), scan.values())));
    RETURN_IF_ERROR(AddOutliers());
    return morsel.end;
  }

  absl::Status SplitPartition() {
    const auto [mask, bits] = partitions_.back();
    const uint32_t bit = mask + 1;
    if (bit == 0) return absl::ResourceExhaustedError("the groups do not fit --group-buffer-bytes");
    partitions_.back() = {mask | bit, bits | bit};
    partitions_.push_back({mask | bit, bits});
    return absl::OkStatus();
  }

  absl::Status Drain() {
    // Each row of a selection is in only one copy of the table.
    const bool selects_rows = scan.query().plan().selects_rows();
    if (task_.table.key_is_slot && !selects_rows) RETURN_IF_ERROR(table_->Fold(scan.program()));
    const bool are_new =
        keys_are_new && outliers_.empty() && (table_->copies() == 1 || selects_rows);
    uint64_t entries = 0;
    RETURN_IF_ERROR(table_->Drain([&](const uint64_t* words, size_t count) {
      entries += count;
      const auto stride = static_cast<size_t>(layout().words);
      return groups.Add({scan.stage_index(), are_new},
                        {&layout(), words, count, stride, scan.values().texts(), texts_stay});
    }));
    // The groups that pass a cutoff predict only this call's next step, and not other calls.
    if (task_.partition.mask == 0) {
      const uint64_t found = DivideUp(entries, table_->copies());
      scan.has_cutoff() ? scan.ExpectGroups(found) : scan.prepared().expected_groups.store(found);
    }
    return AddOutliers();
  }

  absl::Status AddOutliers() {
    if (outliers_.empty()) return absl::OkStatus();
    const size_t stride = OutlierWords(layout().key_words);
    const absl::Status status = groups.Add(
        {.scan = std::nullopt},
        {&layout(), outliers_.data(), outliers_.size() / stride, stride, scan.values().texts()});
    outliers_.clear();
    return status;
  }

  const MorselLoop loop_;
  MorselCutter cutter_;
  const bool has_keys_ = layout().key_words > 0;
  std::vector<ScanTask::Partition> partitions_{1};  // those that are left, the current one last
  std::optional<LeasedTable> table_;
  bool table_can_grow_ = false;
  ScanTask task_{.scan = &scan};
  std::array<Lane, 2> lanes_{};
  std::vector<uint64_t> outliers_;  // records that wait until their groups have been added
};

}  // namespace

absl::Status LargeScan::Run(Scheduler& scheduler) const {
  return LargeScanRun(*this, scheduler).RunPartitions();
}

TableShape TableOfLargeScan(const Scan& scan, uint64_t rows, const DeviceInfo& device) {
  // Until a run has counted the groups, a table with room for every possible key cannot fill. It is
  // chosen if clearing all its copies costs little beside the scan.
  const uint64_t keys = scan.program().key_space;
  const uint64_t rows_per_key = device.runs_teams
                                    ? kRowsPerPossibleKey
                                    : std::max(kRowsPerPossibleKey, device.parallel_segments);
  if (scan.prepared().expected_groups == 0 && keys > 0 && keys <= rows / rows_per_key) {
    return scan.TableFor(rows, keys);
  }
  const uint64_t groups = std::max(scan.expected_groups(), kFewestExpectedGroups);
  const uint64_t spare =
      std::min({kMostSpareGroups, rows / kRowsPerSpareGroup, kSpareGroupsPerGroup * groups});
  return scan.TableFor(rows, groups + (device.runs_teams ? 0 : spare));
}

}  // namespace gpuagg::engine
