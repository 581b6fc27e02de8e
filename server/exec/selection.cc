#include "server/exec/selection.h"

#include <algorithm>
#include <limits>
#include <string>

#include "server/base/status.h"
#include "server/compiler/cutoff.h"
#include "server/result/output_stage.h"

namespace gpuagg::engine {
namespace {

constexpr uint64_t kFirstLimitedRows = uint64_t{1} << 16;
// A cutoff drops too few rows to pay for itself if the LIMIT keeps more than one in this many.
constexpr uint64_t kRowsPerTopRow = 32;
// What a stretch may hold while it waits for its turn, beyond one morsel.
constexpr size_t kMaxHeldBytes = 16 * kMiB;

// `count` of the ranges' rows, after the first `skipped`.
std::vector<RowRange> SliceOfRanges(std::span<const RowRange> ranges, uint64_t skipped,
                                    uint64_t count) {
  std::vector<RowRange> slice;
  for (const RowRange& range : ranges) {
    const uint64_t dropped = std::min(skipped, range.count);
    const uint64_t kept = std::min(range.count - dropped, count);
    if (kept > 0) slice.push_back({range.first + dropped, kept});
    skipped -= dropped;
    count -= kept;
  }
  return slice;
}

// Puts the shares in the order of their rows, and cuts them off at the first row that belongs to a
// share which has had a turn already.
void KeepFirstStretches(std::vector<Share>& shares) {
  std::ranges::sort(shares, {}, [](const Share& share) { return share.rows[0].first; });
  uint64_t end = std::numeric_limits<uint64_t>::max();
  for (size_t i = 0; i < shares.size(); ++i) {
    std::vector<RowRange>& rows = shares[i].rows;
    const uint64_t next = i + 1 < shares.size() ? shares[i + 1].rows[0].first : end;
    const auto later = std::ranges::lower_bound(rows, std::min(next, end), {}, &RowRange::first);
    if (later != rows.end()) end = std::min(end, later->first);
    rows.erase(later, rows.end());
  }
  std::erase_if(shares, [](const Share& share) { return share.rows.empty(); });
}

}  // namespace

// What one device has done in a round.
struct Selection::Stretch {
  // A copy of one morsel's runs.
  struct Held {
    std::vector<std::string> columns;
    std::vector<RowRun> runs;
    RowRuns rows;
  };

  // Returns whether there is room for more.
  absl::StatusOr<bool> Hold(const RowRuns& rows) {
    const auto bytes_of = [&](const RowRun& run) { return run.capacity * rows.layout->row_bytes; };
    for (const RowRun& run : rows.runs) held_bytes += bytes_of(run);
    RETURN_IF_ERROR(charge.Cover(held_bytes));
    Held& copy =
        held.emplace_back(Held{.runs = {rows.runs.begin(), rows.runs.end()}, .rows = rows});
    copy.columns.reserve(copy.runs.size());
    for (RowRun& run : copy.runs) {
      run.columns = copy.columns.emplace_back(run.columns, bytes_of(run)).data();
    }
    copy.rows.runs = copy.runs;
    return held_bytes < kMaxHeldBytes;
  }

  uint64_t rows = 0;
  uint64_t rows_done = 0;
  std::deque<Held> held;
  size_t held_bytes = 0;
  MemoryCharge charge;
};

bool Selection::Suits(const Query& query, size_t call) {
  const Plan& plan = query.plan();
  if (!plan.selects_rows()) return false;
  if (CutoffKey(plan) == nullptr) return true;
  // More batches may follow.
  if (query.table == nullptr) return false;
  std::vector<Value> parameters;
  query.ReadParameters(call, parameters);
  const uint64_t wanted = result::EvaluateWindow(plan, parameters).value_or(result::Window{}).end;
  return wanted > std::max(kFirstLimitedRows, query.RangeOf(call).count / kRowsPerTopRow);
}

absl::Status Selection::AddRows() {
  RETURN_IF_ERROR(charge_.Cover(query_.BytesToCompile()));
  for (RowScan& scan : scans_) scan.ForgetSource();
  const Stage& last = query_.plan().last_stage();
  const RowRange all = query_.RangeOf(call_);
  uint64_t step = last.limit && last.order_by.empty() ? kFirstLimitedRows : kMaxRowsPerTable;
  for (uint64_t done = 0; done < all.count && !is_settled_;) {
    const uint64_t count = std::min({step, query_.prepared->max_step_rows, all.count - done});
    RETURN_IF_ERROR(query_.CheckInterruption());
    RETURN_IF_ERROR(AddStep({all.first + done, count}));
    if (last.limit && !is_settled_) {
      ASSIGN_OR_RETURN(is_settled_, accumulator_.DropRowsPastLimit());
    }
    done += count;
    step = std::min(2 * step, kMaxRowsPerTable);
  }
  return absl::OkStatus();
}

absl::Status Selection::AddStep(RowRange step) {
  if (scans_.empty()) scans_.emplace_back(scheduler_, query_, call_);
  ASSIGN_OR_RETURN(std::vector<RowRange> ranges, scans_[0].Prepare(step));
  size_t attempts = scheduler_.devices().all().size();
  while (!ranges.empty()) {
    const absl::Status status = RunRound(step, ranges);
    if (!absl::IsUnavailable(status) || --attempts == 0) RETURN_IF_ERROR(status);
  }
  return absl::OkStatus();
}

absl::Status Selection::RunRound(RowRange step, std::vector<RowRange>& ranges) {
  Needs needs = query_.needs;
  needs.fp64 = scans_[0].needs_fp64();
  ASSIGN_OR_RETURN(std::vector<Share> shares,
                   SplitRows(scheduler_.devices(), query_.source, ranges, needs));
  KeepFirstStretches(shares);
  while (scans_.size() < shares.size()) scans_.emplace_back(scheduler_, query_, call_);

  std::vector<Stretch> stretches(shares.size());
  for (size_t i = 0; i < shares.size(); ++i) stretches[i].rows = CountOf(shares[i].rows);
  absl::Status status = RunShares(shares, [&](size_t index) {
    Stretch& stretch = stretches[index];
    Share& share = shares[index];
    if (index > 0) RETURN_IF_ERROR(scans_[index].Prepare(step).status());
    const auto take = [&](const RowRuns& rows) -> absl::StatusOr<bool> {
      if (index > 0) return stretch.Hold(rows);
      RETURN_IF_ERROR(Pass(rows));
      return true;
    };
    RETURN_IF_ERROR(scans_[index].Run(share, take, stretch.rows_done));
    // The device's speed is judged by these.
    share.rows = SliceOfRanges(share.rows, 0, stretch.rows_done);
    return absl::OkStatus();
  });
  for (Share& share : shares) {
    // The threads wait at the same time, so each counts for its part.
    share.execution.wait_nanoseconds /= shares.size();
    builder_.answer().execution.Add(share.execution);
    if (builder_.explanation() != nullptr) builder_.explanation()->NoteScan(0, share.execution);
  }
  if (!absl::IsUnavailable(status)) RETURN_IF_ERROR(status);

  uint64_t done = 0;
  for (const Stretch& stretch : stretches) {
    for (const Stretch::Held& held : stretch.held) RETURN_IF_ERROR(Pass(held.rows));
    done += stretch.rows_done;
    if (stretch.rows_done < stretch.rows) break;
  }
  ranges = SliceOfRanges(ranges, done, CountOf(ranges) - done);
  return status;
}

// The rest of a step runs even once the result is settled, so that whether a row's error is raised
// does not depend on how the morsels were cut.
absl::Status Selection::Pass(const RowRuns& rows) {
  if (is_settled_) return absl::OkStatus();
  RETURN_IF_ERROR(accumulator_.AddRows(rows));
  if (!query_.plan().last_stage().limit) return absl::OkStatus();
  ASSIGN_OR_RETURN(is_settled_, accumulator_.DropRowsPastLimit());
  return absl::OkStatus();
}

}  // namespace gpuagg::engine
