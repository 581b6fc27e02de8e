#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/exec/query.h"
#include "server/exec/row_map.h"
#include "server/exec/scan.h"
#include "server/exec/scan_task.h"
#include "server/exec/strategy.h"
#include "server/scheduler/launch_budget.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {

// The small-call strategy. It writes consecutive calls of a query into one job, with a task for
// each scan. Each call is one segment and returns a table of its own, so one launch answers them
// all. It keeps its memory from one query to the next.
class SmallCalls {
 public:
  // The most rows that all the calls of a job may read.
  static uint64_t MaxRowsPerJob(const DeviceSet& devices);

  void Reset(const Query& query, Scheduler& scheduler);

  CallSize SizeOf(size_t call);

  // Adds to the job the calls from `first` on, as far as they are small and it has room, and
  // returns how many. With `shares_job` it adds all the query's calls or none, and none that would
  // hold up the job's other requests. If it fails, the job's block is partly written.
  absl::StatusOr<size_t> Write(size_t first, bool shares_job, Job& job);

  // The task of a lone call that has just been written, if its report can be read with nothing else
  // from here, and the block points to nothing here. Otherwise null.
  const kernels::Task* SelfContainedTask() const;
  // Like Reset() and then a Write() that gave this self-contained task.
  void Adopt(const Query& query, Scheduler& scheduler, const kernels::Task& task);

  // The rest reads the calls that were written last, once their block has run. `index` counts from
  // the first of those calls.

  ScanReports ReportsOf(const Block& block, size_t stage, size_t index, size_t count = 1) const {
    return {block, scans_[stage]->task, index, count};
  }
  Entries EntriesOf(const Block& block, size_t stage, size_t index, size_t count = 1) const {
    const Scan& scan = scans_[stage]->scan;
    return ReportsOf(block, stage, index, count).entries(scan.program().layout, scan.values());
  }
  // Fails if a row of the call did. Returns true if the call must be written and run again.
  absl::StatusOr<bool> Recover(const Block& block, size_t index);

  // Lets go of the look-up tables that the calls have used, which a cache may hold.
  void Release();

 private:
  struct WrittenScan {
    Scan scan;
    kernels::Task task{};
  };

  size_t scan_count() const { return query_->plan().scan_count; }
  void FitProgramsToTable();
  // Sets needs_, budget_ and footprint_, and empties rows_, for a job that starts with this call.
  void Measure(size_t first);
  size_t TableBytes(uint64_t rows) const;
  size_t BytesPerCall() const;
  void CoverSourceIfCheaper(size_t first, size_t end, size_t room);
  // Fills segments_ and rows_ with the calls that the job can take.
  void ChooseCalls(size_t first, const Job& job);

  const Query* query_ = nullptr;
  Scheduler* scheduler_ = nullptr;
  std::vector<std::unique_ptr<WrittenScan>> scans_;
  bool wants_fitted_programs_ = false;
  MemoryCharge program_charge_;

  // Of the job that was written last.
  Needs needs_;
  std::optional<LaunchBudget> budget_;  // with one device it never changes
  Footprint footprint_;
  RowMap rows_;
  std::vector<kernels::Segment> segments_;
  uint64_t most_rows_ = 0;  // of one call
  uint64_t total_rows_ = 0;
  uint64_t total_cost_ = 0;
};

}  // namespace gpuagg::engine
