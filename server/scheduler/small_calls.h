#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/core/entries.h"
#include "server/scheduler/fleet.h"
#include "server/scheduler/host_values.h"
#include "server/scheduler/job.h"
#include "server/scheduler/launch_budget.h"
#include "server/scheduler/query.h"
#include "server/scheduler/row_map.h"
#include "server/scheduler/scan_task.h"

namespace gpuagg::engine {

// Encodes a run of a query's calls, each of which is one segment with a table of its own, so that
// one launch answers them all. It keeps its memory from one query to the next.
class SmallCalls {
 public:
  // A call with more rows, or a larger table, is better spread over the device.
  static constexpr uint64_t kMaxRows = 64 * 1024;
  static constexpr size_t kMaxTableBytes = 256 * 1024;

  static uint64_t MaxRowsPerJob(const Fleet& fleet);

  void Reset(const Query& query, Fleet& fleet);

  // Adds to the job the calls from `first` on, as far as they are small and fit `max_block_bytes`;
  // and a launch's budget. With `shares_job`, only if that is all of them, and if they are not a
  // long wait for the job's other requests. Returns how many it added. If it fails, the job's block
  // is partly written.
  absl::StatusOr<size_t> Encode(size_t first, bool shares_job, size_t max_block_bytes, Job& job);

  // The task of a lone call that was just encoded, if its report can be read with nothing else from
  // here, and the block views nothing here.
  const kernels::Task* SelfContainedTask() const;
  // In place of Reset() and Encode(), on an object that is used for nothing else.
  void Adopt(const Query& query, const kernels::Task& task);

  // The rest is for the calls that were last encoded, once their block has run. `index` counts
  // from the first of them.

  // The first call from `index` on whose report is not plain, or `end`.
  size_t SkipPlainReports(const Block& block, size_t index, size_t end) const;
  // Whether the call's states did not fit. If so, the next Encode() gives them more room.
  bool GrowIfCramped(const Block& block, size_t index);
  absl::Status RowErrors(const Block& block, size_t index) const;
  Entries EntriesOf(const Block& block, size_t scan, size_t index) const;
  // For one scan without keys: an entry for each of `count` calls.
  Entries EntriesOfCalls(const Block& block, size_t index, size_t count) const;

 private:
  struct EncodedScan {
    HostValues values;
    kernels::Task task{};
    uint64_t groups = 0;
  };

  const Program& program(size_t scan) const;
  size_t scan_count() const { return query_->prepared->scans.size(); }
  Needs NeedsOfCalls(size_t first) const;
  void FitProgramToTable();
  size_t ChooseCalls(size_t first, size_t max_block_bytes, const LaunchBudget& budget,
                     const Job& job);
  size_t ReportBytes(uint64_t rows) const;
  void CoverSourceIfCheaper(size_t first, size_t end, const ScanCost& cost, size_t room);
  absl::Status WriteTask(size_t scan, size_t first, size_t max_block_bytes, Job& job);

  const Query* query_ = nullptr;
  std::vector<std::unique_ptr<EncodedScan>> scans_;
  // In place of the first scan's: fitted to a resident table, or with full windows.
  std::optional<Program> own_program_;
  bool wants_fitted_program_ = false;
  MemoryCharge program_charge_;
  Fleet* fleet_ = nullptr;
  Needs needs_;
  std::optional<LaunchBudget> budget_;  // with one device it never changes
  RowMap rows_;
  std::vector<kernels::Segment> segments_;
  uint64_t most_rows_ = 0;
  uint64_t total_rows_ = 0;
  uint64_t row_cost_ = 0;  // of all the scans
  uint64_t total_cost_ = 0;
  uint64_t max_total_rows_ = 0;
};

}  // namespace gpuagg::engine
