#include "server/scheduler/large_call.h"

#include <algorithm>

#include "server/core/status.h"
#include "server/scheduler/shares.h"

namespace gpuagg::engine {
namespace {

// A selection under LIMIT goes in growing steps, to stop early and to hold few rows at a time.
constexpr uint64_t kFirstLimitedRows = uint64_t{1} << 16;
constexpr uint64_t kMostLimitedRows = uint64_t{1} << 21;
}  // namespace

LargeCall::LargeCall(Scheduler& scheduler, const Query& query, size_t call,
                     Accumulator& accumulator, Execution& execution)
    : scheduler_(scheduler),
      query_(query),
      call_(call),
      accumulator_(accumulator),
      execution_(execution),
      scans_(query.plan().scans.size()) {}

absl::Status LargeCall::AddRows() { return AddInSteps(1); }
absl::Status LargeCall::AddBatch() { return AddInSteps(scheduler_.fleet().members().size()); }

absl::Status LargeCall::AddInSteps(size_t attempts) {
  const Plan& plan = query_.plan();
  const bool is_limited = plan.selects_rows && plan.limit.has_value();
  const RowRange all = query_.RangeOf(call_);
  uint64_t step = is_limited ? kFirstLimitedRows : kMaxRowsPerTable;
  for (uint64_t next = all.first; next < all.end() && !is_settled_;) {
    const RowRange rows{next, std::min({step, query_.prepared->max_step_rows, all.end() - next})};
    const absl::Status status = AddStep(rows, /*holds_back=*/attempts > 1);
    if (absl::IsUnavailable(status) && --attempts > 0) continue;
    RETURN_IF_ERROR(status);
    has_groups_ = true;
    next = rows.end();
    if (is_limited) {
      ASSIGN_OR_RETURN(is_settled_, accumulator_.DropRowsPastLimit());
      step = std::min(2 * step, kMostLimitedRows);
    }
  }
  return absl::OkStatus();
}

absl::Status LargeCall::AddStep(RowRange rows, bool holds_back) {
  GroupSink sink(accumulator_, holds_back);
  for (size_t scan = 0; scan < scans_.size(); ++scan) RETURN_IF_ERROR(RunScan(scan, rows, sink));
  return sink.Commit();
}

absl::Status LargeCall::RunScan(size_t scan, RowRange rows, GroupSink& sink) {
  std::deque<LargeScan>& runs = scans_[scan];
  if (runs.empty()) runs.emplace_back(scheduler_, query_, call_, scan);
  RETURN_IF_ERROR(runs[0].Prepare(rows));
  Needs needs = query_.needs;
  needs.fp64 = runs[0].needs_fp64();
  ASSIGN_OR_RETURN(std::vector<Share> shares,
                   SplitRows(scheduler_.fleet(), query_.source, runs[0].WantedRows(), needs));
  while (runs.size() < shares.size()) runs.emplace_back(scheduler_, query_, call_, scan);

  const bool keys_are_new = query_.plan().selects_rows || (!has_groups_ && shares.size() == 1);
  std::vector<Execution> executions(shares.size());
  absl::Status status = RunShares(shares, [&](size_t index) {
    if (index > 0) RETURN_IF_ERROR(runs[index].Prepare(rows));
    RETURN_IF_ERROR(runs[index].Run(shares[index], keys_are_new, sink, executions[index]));
    shares[index].kernel_nanoseconds = executions[index].kernel_nanoseconds;
    return absl::OkStatus();
  });
  for (const Execution& execution : executions) execution_.Add(execution);
  return status;
}

}  // namespace gpuagg::engine
