#include "server/exec/large_call.h"

#include <algorithm>

#include "server/base/status.h"
#include "server/exec/large_scan.h"
#include "server/exec/leading_texts.h"

namespace gpuagg::engine {
namespace {

// A selection under LIMIT goes in growing steps, to stop early and to hold few rows at a time.
constexpr uint64_t kFirstLimitedRows = uint64_t{1} << 16;
constexpr uint64_t kMostLimitedRows = uint64_t{1} << 21;
// While a cutoff and the device's pruning keep the host's rows few, the steps grow faster. A quick
// step costs little but its launches, and a slow one gains from having its cutoff tightened soon.
uint64_t GrowthAfter(uint64_t kernel_nanoseconds) {
  constexpr uint64_t kNanosecondsOfNext = 8'000'000;
  return std::clamp<uint64_t>(kNanosecondsOfNext / (kernel_nanoseconds + 1), 4, 64);
}

// Rows are often stored in the order of the sort key, and then a cutoff drops none of them unless
// they are read from the best end.
bool BestRowsComeLast(const Query& query, RowRange rows) {
  const Plan& plan = query.plan();
  const Expr* key = CutoffKey(plan);
  if (key == nullptr || key->op != Op::kColumn || key->type.is_text() || rows.count == 0 ||
      plan.JoinOf(key->index) != nullptr) {
    return false;
  }
  const auto range_at = [&](uint64_t row) {
    return ChunkOf(query.source.chunks, row).columns[plan.columns[key->index]].range;
  };
  const std::optional<ValueRange> first = range_at(rows.first);
  const std::optional<ValueRange> last = range_at(rows.end() - 1);
  if (!first || !last) return false;
  return plan.last_stage().order_by[0].descending
             ? last->least > first->least && last->greatest > first->greatest
             : last->least < first->least && last->greatest < first->greatest;
}

// Gives all the rows to the device that has the most.
void JoinShares(std::vector<Share>& shares) {
  if (shares.size() < 2) return;
  Share all{std::ranges::max_element(shares, {}, [](const Share& one) {
              return CountOf(one.rows);
            })->needs};
  for (const Share& share : shares)
    all.rows.insert(all.rows.end(), share.rows.begin(), share.rows.end());
  std::ranges::sort(all.rows, {}, &RowRange::first);
  shares = {std::move(all)};
}

}  // namespace

LargeCall::LargeCall(Scheduler& scheduler, const Query& query, size_t call,
                     Accumulator& accumulator, AnswerBuilder& builder, DeviceStages stages)
    : scheduler_(scheduler),
      query_(query),
      call_(call),
      accumulator_(accumulator),
      builder_(builder),
      stages_(stages),
      scans_(stages.collects ? 1 : query.plan().scan_count) {}

absl::Status LargeCall::AddRows(size_t attempts) {
  RETURN_IF_ERROR(charge_.Cover(query_.BytesToCompile()));
  const bool is_limited = query_.plan().selects_rows() && query_.plan().last_stage().limit;
  const RowRange all = query_.RangeOf(call_);
  const bool goes_backwards = BestRowsComeLast(query_, all);
  for (std::deque<DeviceScan>& scans : scans_) {
    for (DeviceScan& scan : scans) scan.is_bound = false;
  }
  const Execution& execution = builder_.answer().execution;
  uint64_t step = is_limited ? kFirstLimitedRows : kMaxRowsPerTable;
  for (uint64_t done = 0; done < all.count && !is_settled_;) {
    const uint64_t count = std::min({step, query_.prepared->max_step_rows, all.count - done});
    const RowRange rows{goes_backwards ? all.end() - done - count : all.first + done, count};
    if (const std::optional<Value>& last = accumulator_.last_sort_value()) {
      if (!cutoff_) cutoff_.emplace();
      cutoff_->value = *last;
      cutoff_->rows_come_later = !goes_backwards;
      FindLeadingTexts(query_, count, *cutoff_);
    }
    const uint64_t earlier_nanoseconds = execution.kernel_nanoseconds;
    const absl::Status status = AddStep(rows, /*holds_back=*/attempts > 1);
    if (absl::IsUnavailable(status) && --attempts > 0) continue;
    RETURN_IF_ERROR(status);
    has_groups_ = true;
    done += count;
    if (is_limited) {
      ASSIGN_OR_RETURN(is_settled_, accumulator_.DropRowsPastLimit());
      const bool sends_few =
          device_selects_ && CutoffKey(query_.plan()) != nullptr && sent_ < kFirstLimitedRows / 2;
      step = sends_few
                 ? std::min(GrowthAfter(execution.kernel_nanoseconds - earlier_nanoseconds) * step,
                            kMaxRowsPerTable)
                 : std::min(2 * step, kMostLimitedRows);
    }
  }
  return absl::OkStatus();
}

absl::Status LargeCall::AddStep(RowRange rows, bool holds_back) {
  SharedAccumulator groups(accumulator_, holds_back);
  sent_ = 0;
  for (size_t stage = 0; stage < scans_.size(); ++stage) {
    RETURN_IF_ERROR(query_.CheckInterruption());
    RETURN_IF_ERROR(RunScan(stage, rows, groups));
  }
  return groups.Commit();
}

absl::StatusOr<std::vector<RowRange>> LargeCall::Prepare(DeviceScan& scan, RowRange rows) const {
  if (scan.is_bound) {
    RETURN_IF_ERROR(scan.scan.FitTo(rows, /*keeps_values=*/true, cutoff_));
    return scan.scan.RowsToRead(call_, rows);
  }
  ASSIGN_OR_RETURN(std::vector<RowRange> ranges, scan.scan.BindAndFit(call_, rows, cutoff_));
  scan.is_bound = scan.scan.values().covers_all_rows();
  return ranges;
}

absl::Status LargeCall::RunScan(size_t stage, RowRange rows, SharedAccumulator& groups) {
  std::deque<DeviceScan>& scans = scans_[stage];
  const size_t max_bytes = scheduler_.max_block_bytes();
  const auto add_scan = [&] {
    scans.emplace_back().scan.Reset(query_, stage, max_bytes, query_.RangeOf(call_).count);
    if (stages_.collects) scans.back().scan.Fold();
  };
  if (scans.empty()) add_scan();
  ASSIGN_OR_RETURN(const std::vector<RowRange> ranges, Prepare(scans[0], rows));
  Needs needs = query_.needs;
  needs.fp64 = scans[0].scan.program().needs_fp64 || stages_.needs_fp64;
  ASSIGN_OR_RETURN(std::vector<Share> shares,
                   SplitRows(scheduler_.devices(), query_.source, ranges, needs));
  if (stages_.needs_one_device) JoinShares(shares);
  while (scans.size() < shares.size()) add_scan();

  const bool keys_are_new = query_.plan().selects_rows() ||
                            (!has_groups_ && shares.size() == 1 && rows == query_.RangeOf(call_));
  std::vector<LargeScan::Counts> counts(shares.size());
  absl::Status status = RunShares(shares, [&](size_t index) {
    DeviceScan& own = scans[index];
    if (index > 0) RETURN_IF_ERROR(Prepare(own, rows).status());
    // A resident table is the call's only source, so values that fit it are never bound again.
    const bool texts_stay = query_.table != nullptr && own.is_bound;
    const LargeScan work{own.scan,
                         call_,
                         rows.count,
                         shares[index],
                         groups,
                         keys_are_new,
                         texts_stay,
                         /*may_prune=*/stages_.prunes && keys_are_new};
    ASSIGN_OR_RETURN(counts[index], work.Run(scheduler_));
    return absl::OkStatus();
  });
  for (const LargeScan::Counts& own : counts) {
    sent_ += own.sent;
    device_selects_ |= own.can_select;
    if (builder_.explanation() != nullptr) builder_.explanation()->NotePruned(own.pruned);
  }
  for (Share& share : shares) {
    // The threads wait at the same time, so each counts for its part.
    share.execution.wait_nanoseconds /= shares.size();
    builder_.answer().execution.Add(share.execution);
    if (builder_.explanation() != nullptr) builder_.explanation()->NoteScan(stage, share.execution);
  }
  return status;
}

}  // namespace gpuagg::engine
