#include "server/scheduler/small_calls.h"

#include <algorithm>
#include <utility>

#include "server/core/program/windows.h"
#include "server/core/status.h"
#include "server/scheduler/scan_facts.h"

namespace gpuagg::engine {
namespace {

constexpr uint64_t kFewestExpectedGroups = 8;
constexpr uint64_t kGrowth = 4;
constexpr size_t kCallsWorthCompiling = 32;
constexpr size_t kCallsCoveredAtOnce = 64;
constexpr uint64_t kRowsCoveredAtOnce = 2048;
// An arena does not bound a job's time, as its rows may be in the pool. It has at most this many
// times the rows that keep a device busy.
constexpr uint64_t kSegmentsPerJob = 64;
// A costly request that would take more than this share of a job does not share one. A stream reads
// no cancellation while it fills jobs, and cannot cancel what is in them.
constexpr uint64_t kCostlyRequestsPerJob = 64;

uint64_t ExpectedGroups(const Query& query, size_t scan) {
  return std::max(query.prepared->scans[scan].expected_groups.load(std::memory_order_relaxed),
                  kFewestExpectedGroups);
}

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

uint64_t SmallCalls::MaxRowsPerJob(const Fleet& fleet) {
  return std::max(kMaxRows, kSegmentsPerJob * fleet.rows_to_fill());
}

void SmallCalls::Reset(const Query& query, Fleet& fleet) {
  query_ = &query;
  own_program_.reset();
  fleet_ = &fleet;
  max_total_rows_ = MaxRowsPerJob(fleet);
  wants_fitted_program_ =
      query.table != nullptr && query.call_count >= kCallsWorthCompiling && query.source.rows > 0;
  while (scans_.size() < scan_count()) scans_.push_back(std::make_unique<EncodedScan>());
  for (size_t scan = 0; scan < scan_count(); ++scan) {
    scans_[scan]->groups = ExpectedGroups(query, scan);
  }
}

// The plan's own program is right too, so nothing is lost if this cannot be done.
void SmallCalls::FitProgramToTable() {
  if (!program_charge_.Cover(query_->BytesToCompile()).ok()) return;
  absl::StatusOr<Program> fitted =
      Compile(query_->plan().scans[0], query_->prepared->scans[0].inputs,
              FactsOf(*query_, 0, {0, query_->source.rows}));
  if (fitted.ok()) own_program_ = *std::move(fitted);
}

const Program& SmallCalls::program(size_t scan) const {
  return scan == 0 && own_program_ ? *own_program_ : query_->prepared->scans[scan].program;
}

// One job reads one pool: that of the first call's rows, if a device that has it can do the work.
Needs SmallCalls::NeedsOfCalls(size_t first) const {
  Needs needs = query_->needs;
  for (size_t scan = 0; scan < scan_count(); ++scan) needs.fp64 |= program(scan).needs_fp64;
  if (query_->table == nullptr || query_->source.rows == 0) return needs;
  needs.pool = ChunkOf(query_->source.chunks, query_->RangeOf(first).first).pool;
  if (fleet_->Able(needs).empty()) needs.pool = kNoPool;
  return needs;
}

absl::StatusOr<size_t> SmallCalls::Encode(size_t first, bool shares_job, size_t max_block_bytes,
                                          Job& job) {
  if (std::exchange(wants_fitted_program_, false)) FitProgramToTable();
  needs_ = NeedsOfCalls(first);
  const bool is_first = job.block.tasks().empty();
  if (!is_first && !fleet_->MayJoin(job.needs, needs_)) return 0;
  if (!budget_ || fleet_->members().size() > 1) budget_ = LaunchBudget::OfFastest(*fleet_, needs_);
  const LaunchBudget& budget = *budget_;
  const size_t count = ChooseCalls(first, max_block_bytes, budget, job);
  const bool is_costly = row_cost_ > LaunchBudget::kCheapRowCost &&
                         total_cost_ > budget.total() / kCostlyRequestsPerJob;
  if (count == 0 || (shares_job && (is_costly || first + count < query_->call_count))) return 0;
  for (size_t scan = 0; scan < scan_count(); ++scan) {
    RETURN_IF_ERROR(WriteTask(scan, first, max_block_bytes, job));
  }
  job.rows += total_rows_ * scan_count();
  job.cost += total_cost_;
  if (is_first) job.needs = needs_;
  job.needs.fp64 |= needs_.fp64;
  if (needs_.pool != kNoPool) job.needs.pool = needs_.pool;
  return count;
}

const kernels::Task* SmallCalls::SelfContainedTask() const {
  const bool needs_more = query_->call_count > 1 || scan_count() > 1 || own_program_ ||
                          query_->prepared->scans[0].inputs.has_text ||
                          scans_[0]->values.has_errors();
  return needs_more ? nullptr : &scans_[0]->task;
}

void SmallCalls::Adopt(const Query& query, const kernels::Task& task) {
  query_ = &query;
  own_program_.reset();
  if (scans_.empty()) scans_.push_back(std::make_unique<EncodedScan>());
  scans_[0]->task = task;
  // Its neighbours may have raised the plan's estimate since, and growth must not compound.
  scans_[0]->groups = task.capacity / 2;
}

size_t SmallCalls::ReportBytes(uint64_t rows) const {
  size_t words = 0;
  for (size_t scan = 0; scan < scan_count(); ++scan) {
    const TableShape shape = TableShape::For(program(scan), scans_[scan]->groups, rows);
    words += ReportWords(program(scan), shape.capacity, 0);
  }
  return words * kWordBytes;
}

// Calls on scattered rows would otherwise each bring their own.
void SmallCalls::CoverSourceIfCheaper(size_t first, size_t end, const ScanCost& cost, size_t room) {
  if (end - first < 2) return;
  const RowRange all{0, query_->source.rows};
  const size_t whole = rows_.BytesToCover(all);
  if (whole > room / 2) return;
  size_t apart = 0;
  for (size_t call = first; call < end && apart < whole; ++call) {
    apart += cost.rows.bytes_per_slice + query_->RangeOf(call).count * cost.rows.bits_per_row / 8;
  }
  if (apart >= whole) rows_.Cover(all);
}

size_t SmallCalls::ChooseCalls(size_t first, size_t max_block_bytes, const LaunchBudget& budget,
                               const Job& job) {
  const Block& block = job.block;
  ScanCost cost;
  size_t end = query_->call_count;
  row_cost_ = 0;
  for (size_t scan = 0; scan < scan_count(); ++scan) {
    const ScanInputs& inputs = query_->prepared->scans[scan].inputs;
    cost.Add(*query_, inputs, program(scan), max_block_bytes);
    row_cost_ += program(scan).row_cost;
    if (inputs.inputs_use_parameters) end = first + 1;
  }
  const bool constants_vary = !query_->parameters.empty();
  const size_t bytes_per_call = cost.bytes_per_segment + (constants_vary ? cost.constant_bytes : 0);
  const size_t taken = block.input_bytes() + cost.fixed_bytes + cost.constant_bytes;
  if (taken > max_block_bytes) return 0;
  const size_t input_room = max_block_bytes - taken;
  const size_t output_room = max_block_bytes - block.output_bytes();

  rows_.Reset(query_->source, cost.rows, needs_.pool);
  CoverSourceIfCheaper(first, end, cost, input_room);
  segments_.clear();
  most_rows_ = total_rows_ = total_cost_ = 0;
  const uint64_t row_room = std::min(max_total_rows_ - std::min(max_total_rows_, job.rows),
                                     query_->prepared->max_step_rows);
  const uint64_t cost_room = budget.total() - std::min(budget.total(), job.cost);
  size_t report_bytes = 0;
  uint64_t call_rows = 0;
  uint64_t call_cost = 0;
  for (size_t call = first; call < end; ++call) {
    const RowRange range = query_->RangeOf(call);
    // Most calls are as long as the one before.
    if (range.count != call_rows || call == first) {
      if (range.count > kMaxRows || !budget.FitsSegment(range.count, row_cost_)) break;
      if (range.count > most_rows_ || call == first) report_bytes = ReportBytes(range.count);
      if (report_bytes > kMaxTableBytes) break;
      call_rows = range.count;
      call_cost = budget.CostOfSegment(range.count, row_cost_);
    }
    const size_t count = segments_.size() + 1;
    if (total_rows_ + range.count > row_room || count * report_bytes > output_room) break;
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
  return segments_.size();
}

absl::Status SmallCalls::WriteTask(size_t scan, size_t first, size_t max_block_bytes, Job& job) {
  const ScanInputs& inputs = query_->prepared->scans[scan].inputs;
  const Program& code = program(scan);
  auto& [values, task, groups] = *scans_[scan];
  Block& block = job.block;
  RETURN_IF_ERROR(values.Bind(*query_, inputs, first, segments_.size()));
  task = WriteScan(*query_, inputs, code, values, rows_, TableShape::For(code, groups, most_rows_),
                   max_block_bytes, block);
  task.constants = block.Append(values.CellsOf(code, *query_, first));
  if (!query_->parameters.empty() && !code.varying.empty()) {
    task.constant_words_per_segment = code.cells.size() * kWordsOf<kernels::Cell>;
    for (size_t i = 1; i < segments_.size(); ++i) {
      if (!RequestScope::Spend(0)) return RequestScope::status();
      block.Append(values.CellsOf(code, *query_, first + i));
    }
  }
  ReserveReports(task, values, 0, segments_.size(), 0, block);
  block.AddTask(task, segments_, code.row_cost);
  return RequestScope::status();
}

size_t SmallCalls::SkipPlainReports(const Block& block, size_t index, size_t end) const {
  while (index < end && ScanReport(block, scans_[0]->task, index).is_plain()) ++index;
  return index;
}

bool SmallCalls::GrowIfCramped(const Block& block, size_t index) {
  bool is_cramped = false;
  for (size_t scan = 0; scan < scan_count(); ++scan) {
    EncodedScan& encoded = *scans_[scan];
    const ScanReport report(block, encoded.task, index);
    if (report.table_is_full()) {
      encoded.groups *= kGrowth;
      query_->prepared->scans[scan].expected_groups.store(encoded.groups,
                                                          std::memory_order_relaxed);
    }
    is_cramped |= report.table_is_full();
  }
  if (!ScanReport(block, scans_[0]->task, index).lost_outliers()) return is_cramped;

  const Scan& scan = query_->plan().scans[0];
  Facts facts;
  for (const State& state : scan.states) facts.windows.emplace_back(FullWindow(state.kind));
  // Windows change nothing that can make compiling fail.
  own_program_ = *Compile(scan, query_->prepared->scans[0].inputs, facts);
  return true;
}

absl::Status SmallCalls::RowErrors(const Block& block, size_t index) const {
  for (size_t scan = 0; scan < scan_count(); ++scan) {
    const ScanReport report(block, scans_[scan]->task, index);
    if (!report.is_plain()) {
      if (absl::Status errors = report.RowErrors(scans_[scan]->values); !errors.ok()) return errors;
    }
  }
  return absl::OkStatus();
}

Entries SmallCalls::EntriesOf(const Block& block, size_t scan, size_t index) const {
  return ScanReport(block, scans_[scan]->task, index).entries(program(scan), scans_[scan]->values);
}

Entries SmallCalls::EntriesOfCalls(const Block& block, size_t index, size_t count) const {
  Entries entries = EntriesOf(block, 0, index);
  entries.count = count;
  entries.stride = scans_[0]->task.report_words;
  return entries;
}

}  // namespace gpuagg::engine
