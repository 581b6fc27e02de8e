#include "server/scheduler/large_call.h"

#include <algorithm>

#include "server/core/status.h"
#include "server/scheduler/shares.h"

namespace gpuagg::engine {
namespace {

// A selection under LIMIT goes in growing steps, to stop early and to hold few rows at a time.
constexpr uint64_t kFirstLimitedRows = uint64_t{1} << 16;
constexpr uint64_t kMostLimitedRows = uint64_t{1} << 21;

// Rows are often stored in the order of the sort key, and then a cutoff drops none of them unless
// they are read from the best end.
bool BestRowsComeLast(const Query& query, RowRange rows) {
  const Plan& plan = query.plan();
  const Expr* key = CutoffKey(plan);
  if (key == nullptr || key->op != Op::kColumn || key->type.is_text() || rows.count == 0) {
    return false;
  }
  const auto range_at = [&](uint64_t row) {
    return ChunkOf(query.source.chunks, row).columns[plan.columns[key->index]].range;
  };
  const std::optional<ValueRange> first = range_at(rows.first);
  const std::optional<ValueRange> last = range_at(rows.end() - 1);
  if (!first || !last) return false;
  return plan.order_by[0].descending
             ? last->least > first->least && last->greatest > first->greatest
             : last->least < first->least && last->greatest < first->greatest;
}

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
  RETURN_IF_ERROR(charge_.Cover(query_.BytesToCompile()));
  const bool is_limited = plan.selects_rows && plan.limit.has_value();
  const RowRange all = query_.RangeOf(call_);
  const bool goes_backwards = BestRowsComeLast(query_, all);
  for (std::deque<LargeScan>& runs : scans_) std::ranges::for_each(runs, &LargeScan::NoteNewSource);
  uint64_t step = is_limited ? kFirstLimitedRows : kMaxRowsPerTable;
  for (uint64_t done = 0; done < all.count && !is_settled_;) {
    const uint64_t count = std::min({step, query_.prepared->max_step_rows, all.count - done});
    const RowRange rows{goes_backwards ? all.end() - done - count : all.first + done, count};
    if (const std::optional<Value>& last = accumulator_.last_sort_value()) {
      cutoff_ = {.value = *last, .rows_come_later = !goes_backwards};
    }
    const absl::Status status = AddStep(rows, /*holds_back=*/attempts > 1);
    if (absl::IsUnavailable(status) && --attempts > 0) continue;
    RETURN_IF_ERROR(status);
    has_groups_ = true;
    done += count;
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
  RETURN_IF_ERROR(runs[0].Prepare(rows, cutoff_));
  Needs needs = query_.needs;
  needs.fp64 = runs[0].needs_fp64();
  ASSIGN_OR_RETURN(std::vector<Share> shares,
                   SplitRows(scheduler_.fleet(), query_.source, runs[0].WantedRows(), needs));
  while (runs.size() < shares.size()) runs.emplace_back(scheduler_, query_, call_, scan);

  const bool keys_are_new = query_.plan().selects_rows || (!has_groups_ && shares.size() == 1);
  std::vector<Execution> executions(shares.size());
  absl::Status status = RunShares(shares, [&](size_t index) {
    if (index > 0) RETURN_IF_ERROR(runs[index].Prepare(rows, cutoff_));
    RETURN_IF_ERROR(runs[index].Run(shares[index], keys_are_new, sink, executions[index]));
    shares[index].kernel_nanoseconds = executions[index].kernel_nanoseconds;
    return absl::OkStatus();
  });
  for (const Execution& execution : executions) execution_.Add(execution);
  return status;
}

}  // namespace gpuagg::engine
