#include "server/exec/row_pass.h"

#include "server/base/status.h"

namespace gpuagg::engine {

absl::StatusOr<uint64_t> RowPass::Cut(uint64_t first, const ScanTask& task, size_t segments,
                                      uint64_t max_rows, Job& job) {
  return cutter_.Cut(first, task.footprint(), segments,
                     history_.work_per_row / work_.share.device().speed, job, max_rows);
}

absl::Status RowPass::Write(const ScanTask& task, size_t lane, Job& job) {
  work_.space.Address(job);
  job.cost *= task.key_splits();
  lanes_[lane].reports = segments().size() * task.key_splits();
  const auto cells_of = [&](size_t /*call*/) {
    return work_.scan.CellsOf(work_.call, *task.program);
  };
  return task.Write(cutter_.row_map(), segments(), cells_of, job.block, lanes_[lane].task);
}

absl::StatusOr<ScanReports> RowPass::Read(const Morsel& morsel, const Job& job) const {
  const ScanReports reports(job.block, lanes_[morsel.lane].task, 0, lanes_[morsel.lane].reports);
  RETURN_IF_ERROR(reports.RowErrors(work_.scan.values()));
  // A launch's time includes that of its other requests, so this errs toward short morsels.
  if (!reports.table_is_full()) {
    history_.work_per_row = work_.share.device().speed *
                            static_cast<double>(job.execution.kernel_nanoseconds) /
                            static_cast<double>(morsel.end - morsel.first);
  }
  return reports;
}

}  // namespace gpuagg::engine
