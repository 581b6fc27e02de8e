#include "server/exec/explain.h"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "server/base/status.h"
#include "server/exec/large_scan.h"
#include "server/exec/selection.h"
#include "server/exec/staged_plan.h"
#include "server/exec/string_work.h"
#include "server/scheduler/launch_budget.h"

namespace gpuagg::engine {
namespace {

std::string Milliseconds(std::chrono::nanoseconds time) {
  return absl::StrFormat("%.3f ms", std::chrono::duration<double, std::milli>(time).count());
}
std::string Milliseconds(uint64_t nanoseconds) {
  return Milliseconds(std::chrono::nanoseconds(nanoseconds));
}

std::vector<std::string> LinesOf(const Strategy& strategy) {
  constexpr const char* kNames[] = {"small call", "staged call", "shared scan", "dedicated scan"};
  std::vector lines = {absl::StrCat("Strategy: ", kNames[static_cast<int>(strategy.kind)])};
  if (strategy.kind == Strategy::Kind::kSmallCall) {
    lines.emplace_back("  Its rows and groups fit one segment, so it can share a launch");
  } else if (strategy.kind == Strategy::Kind::kStagedCall) {
    lines.emplace_back("  All its stages fit one launch, which it can share");
  } else {
    lines.push_back(absl::StrCat("  Not a small call: ", strategy.why_not_small));
    lines.push_back(absl::StrCat("  Not a staged call: ", strategy.why_not_staged));
    lines.push_back(strategy.why_not_shared == nullptr
                        ? "  Its groups are few and dense, so it can share a pass over the table"
                        : absl::StrCat("  Not a shared scan: ", strategy.why_not_shared));
  }
  return lines;
}

std::string TableText(std::optional<TableShape> shape, const EntryLayout& layout) {
  const size_t bytes = layout.words * kWordBytes;
  if (layout.key_words == 0) return absl::StrCat("one entry of ", bytes, " bytes");
  if (!shape) return absl::StrCat("sized from a sample, with entries of ", bytes, " bytes");
  return absl::StrCat(shape->key_is_slot ? "indexed by key, " : "hashed, ", shape->capacity,
                      " entries of ", bytes, " bytes");
}

}  // namespace

absl::Status Explanation::Check() const {
  if (query_.wants_partial_states) {
    return absl::InvalidArgumentError("EXPLAIN has no partial states; ask for its rows");
  }
  if (query_.call_count == 1) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("EXPLAIN describes one call, and this request has ", query_.call_count,
                   "; send the parameters and the row range of one"));
}

absl::Status Explanation::NoteStrategy(const Strategy& strategy, Scheduler& scheduler,
                                       DeviceStages stages) {
  staged_.reset();
  NoteDeviceStages(stages);
  is_from_statistics_ = strategy.kind == Strategy::Kind::kStatistics;
  if (is_from_statistics_) {
    strategy_ = {"Strategy: statistics", "  The table keeps these aggregates, so no row is read"};
    scans_[0].current = {query_.RangeOf(0).count, 0};
    return absl::OkStatus();
  }
  StopClock();
  strategy_ = LinesOf(strategy);
  const RowRange rows = query_.RangeOf(0);
  // Values for each row are worked out a step at a time, so only the first step is prepared.
  const RowRange step{rows.first, std::min(rows.count, query_.prepared->max_step_rows)};
  const DeviceInfo& device = LaunchBudget::OfFastest(scheduler.devices(), query_.needs).device();
  MemoryCharge charge;
  RETURN_IF_ERROR(charge.Cover(query_.BytesToCompile()));
  for (size_t stage = 0; stage < (stages.collects ? 1 : scans_.size()); ++stage) {
    ScanNotes& notes = scans_[stage];
    notes.current = {rows.count, rows.count};
    Scan scan;
    const bool is_large = strategy.kind == Strategy::Kind::kSharedScan ||
                          strategy.kind == Strategy::Kind::kDedicatedScan;
    scan.Reset(query_, stage, scheduler.max_block_bytes(), is_large ? rows.count : 0);
    if (stages.collects) scan.Fold();
    if (stage == 0) ExplainStringWork(query_, scan.inputs(), strategy_);
    std::optional shape = scan.TableFor(rows.count, scan.expected_groups());
    if (strategy.kind != Strategy::Kind::kSmallCall && rows.count > 0) {
      RETURN_IF_ERROR(scan.BindAndFit(0, step).status());
      notes.current.to_read = CountOf(scan.RowsToRead(0, rows));
      shape = strategy.shared != nullptr ? TableShape{strategy.shared->capacity(), true}
                                         : TableOfLargeScan(scan, step.count, device);
    }
    notes.row_cost = scan.program().row_cost;
    const bool has_table = !is_large || !Selection::Suits(query_, 0);
    notes.table = has_table ? TableText(shape, scan.program().layout)
                            : "none, since the device compacts the rows";
  }
  StartClock();
  return absl::OkStatus();
}

void Explanation::NoteStagedCall(const StagedCall& call, const Block* block) {
  strategy_ = LinesOf({Strategy::Kind::kStagedCall});
  if (call.uses_index()) strategy_.emplace_back("  An index of a column's values lists its rows");
  ExplainStringWork(query_, StagedPlanOf(query_)->scans[0].inputs, strategy_);
  NoteDeviceStages({.collects = true, .prunes = call.prunes()});
  staged_ = block != nullptr ? call.SurvivorsIn(*block) : kernels::Survivors{};
  scans_[0].current = {query_.RangeOf(0).count, call.rows()};
  scans_[0].row_cost = call.program().scan.row_cost;
  scans_[0].table = TableText(call.table(), call.program().scan.layout);
}

void Explanation::WriteStage(size_t index, const Accumulator& accumulator, size_t returned,
                             std::vector<std::string>& lines) const {
  const Plan& plan = query_.plan();
  const bool is_last = index + 1 == plan.stages.size();
  const bool is_scanned = index < plan.scan_count && !is_from_statistics_;
  const char* where = is_scanned ? "on the device" : "on the host";
  const bool is_folded = stages_.collects && index > 0 && !is_last;
  if (is_folded) where = staged_ && index < plan.scan_count ? "within stage 1" : "on the device";
  if (is_last && stages_.prunes) where = "on the device and then the host";
  std::ranges::move(DescribeStage(plan, index, where), std::back_inserter(lines));
  if (is_folded) return;

  const auto add = [&lines](const auto&... words) { lines.push_back(absl::StrCat(words...)); };
  if (index < plan.scan_count) {
    add("  Rows to read: ", scans_[index].earlier.to_read, " of ", scans_[index].earlier.in_range);
  }
  if (is_scanned) {
    add("  Cost of a row: ", scans_[index].row_cost);
    add("  Group table: ", scans_[index].table);
  }
  if (!analyzes()) return;
  // A folded plan has just a first stage and a last.
  Accumulator::StageCounts counts = accumulator.CountsOf(stages_.collects && is_last ? 1 : index);
  if (is_last) {
    const uint64_t sent = staged_ ? staged_->count : counts.rows_read;
    const uint64_t read =
        staged_ && stages_.prunes ? staged_->groups : counts.rows_read + pruned_.groups;
    add("  Actual: ", read, " rows read, ",
        stages_.prunes ? absl::StrCat(sent, " sent to the host, ") : "", counts.rows_passed,
        " passed, ", returned, " returned");
  } else if (index >= plan.scan_count) {
    add("  Actual: ", counts.rows_read, " rows read, ", counts.groups, " groups");
  } else {
    counts = staged_ ? Accumulator::StageCounts{0, staged_->rows, staged_->groups}
                     : Accumulator::StageCounts{0, counts.rows_passed + pruned_.rows,
                                                counts.groups + pruned_.groups};
    const Execution& own = scans_[index].execution;
    add("  Actual: ", own.launches > 0 ? own.rows : scans_[index].earlier.to_read, " rows read, ",
        counts.rows_passed / plan.stages[index].groups_per_row(), " passed",
        plan.selects_rows() ? "" : absl::StrCat(", ", counts.groups, " groups"));
    if (own.launches > 0 && plan.scan_count > 1) {
      add("  Device time: ", Milliseconds(own.kernel_nanoseconds));
    }
  }
}

void Explanation::KeepSource() {
  for (ScanNotes& notes : scans_) {
    notes.earlier.in_range += notes.current.in_range;
    notes.earlier.to_read += notes.current.to_read;
    notes.current = {};
  }
}

absl::Status Explanation::Write(Accumulator& accumulator, const Execution& execution,
                                Column& column) {
  const Plan& plan = query_.plan();
  const Clock::time_point finishing = Clock::now();
  std::vector<Column> result(plan.outputs.size());
  for (size_t i = 0; i < result.size(); ++i) result[i].Reset(plan.outputs[i].expr.type);
  if (analyzes()) RETURN_IF_ERROR(accumulator.Finish(result));
  const std::chrono::nanoseconds finishing_time = Clock::now() - finishing;
  StopClock();
  KeepSource();

  std::vector<std::string> lines = strategy_;
  const auto add = [&lines](const auto&... words) { lines.push_back(absl::StrCat(words...)); };
  for (size_t index = 0; index < plan.stages.size(); ++index) {
    WriteStage(index, accumulator, result.empty() ? 0 : result[0].rows, lines);
  }
  if (analyzes()) {
    const std::chrono::nanoseconds waited(execution.wait_nanoseconds);
    add("Launches: ", execution.launches,
        execution.device == nullptr ? "" : absl::StrCat(", on ", execution.device->name));
    add("Retries: ", execution.retries);
    add("Bytes read back: ", execution.bytes_read_back);
    add("Device time: ", Milliseconds(execution.kernel_nanoseconds));
    add("Queue time: ", Milliseconds(execution.queue_nanoseconds));
    add("Host time: ", Milliseconds(std::max(elapsed_ - waited, finishing_time)), ", of which ",
        Milliseconds(finishing_time), " in the host's stages");
    add("Total time: ", Milliseconds(elapsed_));
  }
  for (std::string& line : lines) column.Append(std::move(line));
  return absl::OkStatus();
}

}  // namespace gpuagg::engine
