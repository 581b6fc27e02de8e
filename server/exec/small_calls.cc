#include "server/exec/small_calls.h"

#include <algorithm>
#include <utility>

#include "server/base/status.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kCallsWorthCompiling = 32;
constexpr size_t kCallsCoveredAtOnce = 64;
constexpr uint64_t kRowsCoveredAtOnce = 2048;
// An arena does not bound a job's time, as its rows may be in the pool. So a job has at most this
// many times the rows that keep a device busy.
constexpr uint64_t kSegmentsPerJob = 64;
// A costly request that would take more than this share of a job does not share one. A stream reads
// no cancellation while it fills jobs, and cannot cancel what is in them.
constexpr uint64_t kCostlyRequestsPerJob = 64;

// The rows of a call and of a few that follow on from it, which cost less to cover together.
RowRange WithFollowers(const Query& query, size_t call, size_t end) {
  RowRange rows = query.RangeOf(call);
  end = std::min(end, call + kCallsCoveredAtOnce);
  while (++call < end) {
    const RowRange next = query.RangeOf(call);
    if (next.first != rows.end() || rows.count + next.count > kRowsCoveredAtOnce) break;
    rows.count += next.count;
  }
  return rows;
}

}  // namespace

uint64_t SmallCalls::MaxRowsPerJob(const DeviceSet& devices) {
  return std::max(CallSize::kMaxRows, kSegmentsPerJob * devices.rows_to_fill());
}

void SmallCalls::Reset(const Query& query, Scheduler& scheduler) {
  query_ = &query;
  scheduler_ = &scheduler;
  wants_fitted_programs_ =
      query.table != nullptr && query.call_count >= kCallsWorthCompiling && query.source.rows > 0;
  for (size_t stage = 0; stage < scan_count(); ++stage) {
    if (stage == scans_.size()) scans_.push_back(std::make_unique<WrittenScan>());
    scans_[stage]->scan.Reset(query, stage, scheduler.max_block_bytes());
  }
}

// The plan's own programs are right too, so a failure to fit them costs only speed.
void SmallCalls::FitProgramsToTable() {
  if (!program_charge_.Cover(query_->BytesToCompile()).ok()) return;
  for (size_t stage = 0; stage < scan_count(); ++stage) {
    Scan& scan = scans_[stage]->scan;
    if (!scan.FitTo({0, query_->source.rows}, /*keeps_values=*/false).ok()) {
      scan.Reset(*query_, stage, scheduler_->max_block_bytes());
    }
  }
}

void SmallCalls::Measure(size_t first) {
  if (std::exchange(wants_fitted_programs_, false)) FitProgramsToTable();
  DeviceSet& devices = scheduler_->devices();
  needs_ = query_->needs;
  footprint_ = {};
  for (size_t stage = 0; stage < scan_count(); ++stage) {
    const Scan& scan = scans_[stage]->scan;
    needs_.fp64 |= scan.program().needs_fp64;
    footprint_.Add(ScanTask{&scan}.footprint());
  }
  // A job reads one pool: that of the first call's rows, if a device that has it can do the work.
  if (query_->table != nullptr && query_->source.rows > 0) {
    needs_.pool = ChunkOf(query_->source.chunks, query_->RangeOf(first).first).pool;
    if (devices.Able(needs_).empty()) needs_.pool = kNoPool;
  }
  if (!budget_ || devices.all().size() > 1) budget_ = LaunchBudget::OfFastest(devices, needs_);
  rows_.Reset(query_->source, footprint_.rows, needs_.pool);
}

size_t SmallCalls::TableBytes(uint64_t rows) const {
  size_t words = 0;
  for (size_t stage = 0; stage < scan_count(); ++stage) {
    const Scan& scan = scans_[stage]->scan;
    words += ReportWords(scan.program(), scan.TableFor(rows, scan.expected_groups()).capacity, 0);
  }
  return words * kWordBytes;
}

size_t SmallCalls::BytesPerCall() const {
  return footprint_.bytes_per_segment +
         (query_->parameters.empty() ? 0 : footprint_.constant_bytes);
}

CallSize SmallCalls::SizeOf(size_t call) {
  const RowRange range = query_->RangeOf(call);
  if (range.count > CallSize::kMaxRows) return {.rows = range.count};
  Measure(call);
  const size_t table_bytes = TableBytes(range.count);
  const size_t input_bytes = footprint_.fixed_bytes + footprint_.constant_bytes + BytesPerCall() +
                             rows_.BytesToCover(range);
  return {.rows = range.count,
          .table_bytes = table_bytes,
          .fits_launch_budget = budget_->FitsSegment(range.count, footprint_.row_cost),
          .fits_block = std::max(input_bytes, table_bytes) <= scheduler_->max_block_bytes() &&
                        range.count <= query_->prepared->max_step_rows};
}

absl::StatusOr<size_t> SmallCalls::Write(size_t first, bool shares_job, Job& job) {
  Measure(first);
  const bool is_first = job.block.tasks().empty();
  if (!is_first && !scheduler_->devices().MayJoin(job.needs, needs_)) return 0;
  ChooseCalls(first, job);
  const size_t count = segments_.size();
  const bool is_costly = footprint_.row_cost > LaunchBudget::kCheapRowCost &&
                         total_cost_ > budget_->total() / kCostlyRequestsPerJob;
  if (count == 0 || (shares_job && (is_costly || first + count < query_->call_count))) return 0;

  for (size_t stage = 0; stage < scan_count(); ++stage) {
    Scan& scan = scans_[stage]->scan;
    RETURN_IF_ERROR(scan.BindOwnRows(first, count));
    const ScanTask task{
        .scan = &scan,
        .table = scan.TableFor(most_rows_, scan.expected_groups()),
        .has_call_per_segment = !query_->parameters.empty() && !scan.program().varying.empty()};
    const auto cells_of = [&](size_t call) { return scan.CellsOf(first + call, scan.program()); };
    RETURN_IF_ERROR(task.Write(rows_, segments_, cells_of, job.block, scans_[stage]->task));
  }
  job.rows += total_rows_ * scan_count();
  job.cost += total_cost_;
  if (is_first) job.needs = needs_;
  job.needs.fp64 |= needs_.fp64;
  if (needs_.pool != kNoPool) job.needs.pool = needs_.pool;
  return count;
}

// Calls on scattered rows each bring their own slices, which can cost more than the whole source.
void SmallCalls::CoverSourceIfCheaper(size_t first, size_t end, size_t room) {
  if (end - first < 2) return;
  const RowRange all{0, query_->source.rows};
  const size_t whole = rows_.BytesToCover(all);
  if (std::max(whole, BytesPerCall()) > room / 2) return;
  const RowBytes& bytes = footprint_.rows;
  size_t apart = 0;
  for (size_t call = first; call < end && apart < whole; ++call) {
    apart += bytes.bytes_per_slice + query_->RangeOf(call).count * bytes.bits_per_row / 8;
  }
  if (apart >= whole) rows_.Cover(all);
}

void SmallCalls::ChooseCalls(size_t first, const Job& job) {
  segments_.clear();
  most_rows_ = total_rows_ = total_cost_ = 0;
  size_t end = query_->call_count;
  for (size_t stage = 0; stage < scan_count(); ++stage) {
    if (scans_[stage]->scan.inputs().inputs_use_parameters) end = first + 1;
  }
  const size_t max_bytes = scheduler_->max_block_bytes();
  const size_t taken = job.block.input_bytes() + footprint_.fixed_bytes + footprint_.constant_bytes;
  if (taken > max_bytes) return;
  const size_t input_room = max_bytes - taken;
  const size_t output_room = max_bytes - job.block.output_bytes();
  const uint64_t max_rows = MaxRowsPerJob(scheduler_->devices());
  const uint64_t row_room =
      std::min(max_rows - std::min(max_rows, job.rows), query_->prepared->max_step_rows);
  const LaunchBudget& budget = *budget_;
  const uint64_t cost_room = budget.total() - std::min(budget.total(), job.cost);
  const size_t bytes_per_call = BytesPerCall();
  CoverSourceIfCheaper(first, end, input_room);

  CallSize size;  // `fits_block` stays true, since the job's room is checked below
  uint64_t call_cost = 0;
  for (size_t call = first; call < end; ++call) {
    const RowRange range = query_->RangeOf(call);
    // Most calls are as long as the one before. All have tables of the longest one's size.
    if (range.count != size.rows || call == first) {
      size.rows = range.count;
      size.fits_launch_budget = budget.FitsSegment(range.count, footprint_.row_cost);
      if (range.count > most_rows_ || call == first) size.table_bytes = TableBytes(range.count);
      if (WhyNotSmall(size) != nullptr) break;
      call_cost = budget.CostOfSegment(range.count, footprint_.row_cost);
    }
    const size_t count = segments_.size() + 1;
    if (total_rows_ + range.count > row_room || count * size.table_bytes > output_room) break;
    if (total_cost_ + call_cost > cost_room && job.cost + total_cost_ > 0) break;
    const auto fits = [&](RowRange rows) {
      return count * bytes_per_call + rows_.bytes() + rows_.BytesToCover(rows) <= input_room;
    };
    if (!fits(range)) break;
    if (!rows_.IsCovered(range)) {
      const RowRange more = WithFollowers(*query_, call, end);
      rows_.Cover(more.count > range.count && fits(more) ? more : range);
    }
    segments_.push_back(rows_.SegmentOf(range));
    most_rows_ = std::max(most_rows_, range.count);
    total_rows_ += range.count;
    total_cost_ += call_cost;
  }
}

const kernels::Task* SmallCalls::SelfContainedTask() const {
  const auto& [scan, task] = *scans_[0];
  const bool needs_more = query_->call_count > 1 || scan_count() > 1 || scan.is_fitted() ||
                          scan.inputs().has_text || scan.values().has_errors();
  return needs_more ? nullptr : &task;
}

void SmallCalls::Adopt(const Query& query, Scheduler& scheduler, const kernels::Task& task) {
  Reset(query, scheduler);
  scans_[0]->task = task;
  // Other calls may have raised the plan's estimate since, and growth must not compound.
  scans_[0]->scan.ExpectGroups(task.capacity / 2);
}

void SmallCalls::Release() {
  for (const auto& written : scans_) written->scan.Unbind();
}

absl::StatusOr<bool> SmallCalls::Recover(const Block& block, size_t index) {
  bool is_plain = true;
  for (size_t stage = 0; stage < scan_count(); ++stage) {
    const ScanReports report = ReportsOf(block, stage, index);
    if (report.CountPlain() > 0) continue;
    RETURN_IF_ERROR(report.RowErrors(scans_[stage]->scan.values()));
    is_plain = false;
  }
  // A small call's report has no room for outliers, so one that is not plain has a fault.
  for (size_t stage = 0; !is_plain && stage < scan_count(); ++stage) {
    RETURN_IF_ERROR(scans_[stage]->scan.Recover(ReportsOf(block, stage, index)).status());
  }
  return !is_plain;
}

}  // namespace gpuagg::engine
