#include "server/scheduler/large_scan.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <iterator>

#include "server/core/program/windows.h"
#include "server/core/status.h"
#include "server/scheduler/scan_facts.h"

namespace gpuagg::engine {
namespace {

constexpr uint64_t kFewestExpectedGroups = 64;
constexpr uint64_t kGrowth = 8;
// Each must still be cleared and counted.
constexpr uint64_t kMostSpareGroups = 8192;
constexpr uint64_t kRowsPerSpareGroup = 1024;

}  // namespace

LargeScan::LargeScan(Scheduler& scheduler, const Query& query, size_t call, size_t scan)
    : scheduler_(scheduler),
      query_(query),
      call_(call),
      scan_(scan),
      prepared_(query.prepared->scans[scan]),
      expected_groups_(std::max(prepared_.expected_groups.load(), kFewestExpectedGroups)) {
  widened_.resize(query.plan().scans[scan].states.size());
}

absl::Status LargeScan::Prepare(RowRange rows, const std::optional<Cutoff>& cutoff) {
  rows_ = rows;
  if (!values_fit_source_) RETURN_IF_ERROR(values_.Bind(query_, prepared_.inputs, call_, 1, rows));
  values_fit_source_ = !prepared_.inputs.has_per_row_inputs;
  facts_ = FactsOf(query_, scan_, rows);
  facts_.text_count = static_cast<int64_t>(values_.texts().size());
  cutoff_filters_ =
      cutoff ? CutoffFilters(query_.plan(), prepared_.inputs, facts_, values_.texts(), *cutoff)
             : std::vector<Expr>();
  if (cutoff_filters_.empty()) return Recompile();
  // Few rows will pass, and this way all steps have the same code, and so one specialised kernel.
  facts_.positions = Facts().positions;
  if (Recompile().ok()) return absl::OkStatus();
  cutoff_filters_.clear();  // they took the scan past a kernel's limits
  return Recompile();
}

std::vector<RowRange> LargeScan::WantedRows() {
  const std::span cells = values_.CellsOf(program_, query_, call_);
  return engine::WantedRows(query_.source, rows_, [&](const SourceChunk& chunk) {
    return MayPass(chunk, query_.plan(), program_, cells);
  });
}

absl::Status LargeScan::Run(const Share& share, bool keys_are_new, GroupSink& sink,
                            Execution& execution) {
  share_ = &share;
  sink_ = &sink;
  execution_ = &execution;
  outliers_.clear();
  lookups_.reset();
  cutter_.emplace(query_.source, share);
  return program_.layout.key_words == 0 ? RunWithoutKeys() : RunPartition({}, keys_are_new);
}

absl::Status LargeScan::Recompile() {
  for (size_t state = 0; state < widened_.size(); ++state) {
    if (widened_[state]) facts_.windows[state] = widened_[state];
  }
  const Scan& planned = query_.plan().scans[scan_];
  std::optional<Scan> narrowed;
  if (!cutoff_filters_.empty()) {
    std::ranges::copy(cutoff_filters_, std::back_inserter(narrowed.emplace(planned).filters));
  }
  ASSIGN_OR_RETURN(program_, Compile(narrowed ? *narrowed : planned, prepared_.inputs, facts_));
  return absl::OkStatus();
}

size_t LargeScan::LookupWordsToLease() const {
  const size_t words = LookupWords(query_, prepared_.inputs);
  const bool leaves_room = words <= share_->member().group_buffers.max_table_words() / 2;
  return leaves_room && IsWorthLeasing(words, rows_.count) ? words : 0;
}

absl::Status LargeScan::WriteLookupsTo(const TableLease& lease) {
  if (lease.lookup_words == 0) return absl::OkStatus();
  ASSIGN_OR_RETURN(lookups_, WriteLookups(scheduler_, prepared_.inputs, values_, lease,
                                          share_->needs, *execution_));
  return absl::OkStatus();
}

// Each segment returns its own entry, so pieces are independent and two can run at once.
absl::Status LargeScan::RunWithoutKeys() {
  std::shared_ptr<const TableLease> lease;
  if (const size_t lookup_words = LookupWordsToLease(); lookup_words > 0) {
    lease = share_->member().group_buffers.Lease(0, facts_.rows, lookup_words);
    RETURN_IF_ERROR(WriteLookupsTo(*lease));
  }
  std::array<Piece, 2> pieces;
  size_t started = 0;
  size_t finished = 0;
  while (!cutter_->is_done() || finished < started) {
    if (!cutter_->is_done() && started - finished < pieces.size()) {
      RETURN_IF_ERROR(StartPiece(pieces[started++ % pieces.size()]));
      continue;
    }
    Piece& piece = pieces[finished++ % pieces.size()];
    ASSIGN_OR_RETURN(const Outcome outcome, FinishPiece(piece));
    if (outcome == Outcome::kWindowsWidened) {
      cutter_->GoBackTo(piece.position);
      finished = started;  // the piece behind it has the old windows too
      continue;
    }
    Entries entries = ScanReport(piece.job.job().block, piece.task, 0).entries(program_, values_);
    entries.count = piece.segments;
    entries.stride = piece.task.report_words;
    RETURN_IF_ERROR(sink_->Add(static_cast<int>(scan_), entries, /*keys_are_new=*/false));
    RETURN_IF_ERROR(AddOutliers());
  }
  return absl::OkStatus();
}

// A CPU pays for each key that is not in its first slot, and nothing for entries that stay unused.
uint64_t LargeScan::GroupsToMakeRoomFor() const {
  if (share_->member().info.runs_teams) return expected_groups_;
  const uint64_t affordable = std::min(kMostSpareGroups, facts_.rows / kRowsPerSpareGroup);
  return expected_groups_ + std::min(affordable, kGrowth * expected_groups_);
}

// What a cutoff lets through foretells the call's next step, and not another call's first.
void LargeScan::NoteGroups(uint64_t groups_per_table) {
  if (cutoff_filters_.empty()) {
    prepared_.expected_groups = groups_per_table;
  } else {
    expected_groups_ = std::max(groups_per_table, kFewestExpectedGroups);
  }
}

// A table that fills is grown and the rows are run again. One that cannot grow is halved by hash.
absl::Status LargeScan::RunPartition(Partition partition, bool keys_are_new) {
  const size_t lookup_words = LookupWordsToLease();
  while (true) {
    const uint64_t max_capacity =
        (share_->member().group_buffers.max_table_words() - lookup_words) / program_.layout.words;
    if (max_capacity == 0) {
      return absl::ResourceExhaustedError("one group's states do not fit --group-buffer-bytes");
    }
    TableShape shape = TableShape::For(program_, GroupsToMakeRoomFor(), facts_.rows);
    if (shape.capacity > max_capacity || (shape.key_is_slot && partition.mask != 0)) {
      shape = {std::min(max_capacity, 2 * expected_groups_), false};
    }
    LeasedTable table(scheduler_, shape.capacity, program_.layout.words, facts_.rows, lookup_words,
                      share_->needs, *execution_);
    RETURN_IF_ERROR(WriteLookupsTo(table.lease()));
    ASSIGN_OR_RETURN(const Outcome outcome, FillTable(partition, shape, table));
    if (outcome == Outcome::kTableFull && shape.capacity == max_capacity) break;
    if (outcome == Outcome::kTableFull) expected_groups_ *= kGrowth;
    if (outcome != Outcome::kDone) continue;

    // Each row of a selection is in only one table.
    if (shape.key_is_slot && !query_.plan().selects_rows) {
      RETURN_IF_ERROR(table.Fold(std::span(program_.code).subspan(program_.merges_word)));
    }
    uint64_t groups = 0;
    const size_t tables = table.tables();
    RETURN_IF_ERROR(table.Drain([&](const uint64_t* words, size_t count) {
      groups += count;
      const auto stride = static_cast<size_t>(program_.layout.words);
      // A resident table is the call's only source, so values that fit it are never bound again.
      const bool texts_stay = query_.table != nullptr && values_fit_source_;
      return sink_->Add(static_cast<int>(scan_),
                        {&program_.layout, words, count, stride, values_.texts(), texts_stay},
                        keys_are_new && (tables == 1 || query_.plan().selects_rows));
    }));
    if (partition.mask == 0) NoteGroups(DivideUp(groups, tables));
    return AddOutliers();
  }
  const uint32_t bit = partition.mask + 1;
  if (bit == 0) return absl::ResourceExhaustedError("the groups do not fit --group-buffer-bytes");
  RETURN_IF_ERROR(RunPartition({partition.mask | bit, partition.bits}, keys_are_new));
  return RunPartition({partition.mask | bit, partition.bits | bit}, keys_are_new);
}

absl::StatusOr<LargeScan::Outcome> LargeScan::FillTable(Partition partition, TableShape shape,
                                                        LeasedTable& table) {
  outliers_.clear();
  RETURN_IF_ERROR(table.Clear());
  Piece piece;
  for (cutter_->GoBackTo(0); !cutter_->is_done();) {
    RETURN_IF_ERROR(StartPiece(piece, &table, shape, partition));
    ASSIGN_OR_RETURN(const Outcome outcome, FinishPiece(piece));
    if (outcome != Outcome::kDone) return outcome;
  }
  return Outcome::kDone;
}

absl::Status LargeScan::StartPiece(Piece& piece, const LeasedTable* table, TableShape shape,
                                   Partition partition) {
  RETURN_IF_ERROR(query_.CheckInterruption());
  const DeviceInfo& device = share_->member().info;
  const size_t max_bytes = scheduler_.max_block_bytes();
  const size_t outlier_capacity = program_.has_windows ? kOutliersPerSegment : 0;
  const size_t gap_words = table == nullptr && !device.runs_teams ? kGapWords : 0;
  ScanCost cost;
  cost.Add(query_, prepared_.inputs, program_, max_bytes, lookups_);
  const size_t segments = cost.SegmentsThatFit(
      table != nullptr && !device.runs_teams ? table->tables() : device.parallel_segments,
      (ReportWords(program_, table != nullptr ? 0 : 1, outlier_capacity) + gap_words) * kWordBytes,
      max_bytes);
  const double nanoseconds_per_row = prepared_.work_per_row / share_->member().speed;
  piece.position = cutter_->position();
  RETURN_IF_ERROR(cutter_->CutNext({cost.rows, cost.BytesLeftForRows(segments, max_bytes), segments,
                                    program_.row_cost, nanoseconds_per_row}));
  piece.rows = cutter_->rows();
  piece.segments = cutter_->segments().size();

  Job& job = piece.job.Begin();
  piece.task = WriteScan(query_, prepared_.inputs, program_, values_, cutter_->row_map(), shape,
                         max_bytes, job.block, lookups_);
  piece.task.constants = job.block.Append(values_.CellsOf(program_, query_, call_));
  piece.task.partition_mask = partition.mask;
  piece.task.partition = partition.bits;
  if (table != nullptr) table->Attach(piece.task, job);
  if (lookups_) job.slot = lookups_->slot;
  ReserveReports(piece.task, values_, outlier_capacity, piece.segments,
                 piece.segments > 1 ? gap_words : 0, job.block);
  job.block.AddTask(piece.task, cutter_->segments(), program_.row_cost);
  job.needs = share_->needs;
  job.rows = piece.rows;
  job.cost = piece.rows * program_.row_cost;
  job.scan = &query_;
  job.cost_nanoseconds =
      static_cast<uint64_t>(nanoseconds_per_row * static_cast<double>(piece.rows));
  piece.job.Submit(scheduler_);
  return absl::OkStatus();
}

absl::StatusOr<LargeScan::Outcome> LargeScan::FinishPiece(Piece& piece) {
  RETURN_IF_ERROR(piece.job.Wait());
  const Job& job = piece.job.job();
  execution_->Add(job.execution);
  bool table_is_full = false;
  bool lost_outliers = false;
  for (size_t segment = 0; segment < piece.segments; ++segment) {
    const ScanReport report(job.block, piece.task, segment);
    if (report.is_plain()) continue;
    RETURN_IF_ERROR(report.RowErrors(values_));
    table_is_full |= report.table_is_full();
    lost_outliers |= report.lost_outliers();
    outliers_.insert(outliers_.end(), report.outlier_words().begin(), report.outlier_words().end());
  }
  if (table_is_full) return Outcome::kTableFull;
  if (lost_outliers) {
    WidenWindows();
    RETURN_IF_ERROR(Recompile());
    return Outcome::kWindowsWidened;
  }
  // A launch's time includes that of its other requests, so this errs toward short pieces.
  prepared_.work_per_row = share_->member().speed *
                           static_cast<double>(job.execution.kernel_nanoseconds) /
                           static_cast<double>(piece.rows);
  return Outcome::kDone;
}

// The recorded outliers are a sample of the lost ones.
void LargeScan::WidenWindows() {
  const size_t key_words = program_.layout.key_words;
  for (size_t at = key_words; at < outliers_.size(); at += key_words + kWordsOf<Outlier>) {
    Outlier outlier{};
    std::memcpy(&outlier, &outliers_[at], sizeof outlier);
    const StateKind kind = query_.plan().scans[scan_].states[outlier.state].kind;
    std::optional<ExponentWindow>& window = widened_[outlier.state];
    window = Widened(window.value_or(DefaultWindow(kind)), kind, outlier);
  }
  outliers_.clear();
}

absl::Status LargeScan::AddOutliers() {
  if (outliers_.empty()) return absl::OkStatus();
  const size_t stride = program_.layout.key_words + kWordsOf<Outlier>;
  const absl::Status status = sink_->AddOutliers(
      {&program_.layout, outliers_.data(), outliers_.size() / stride, stride, values_.texts()});
  outliers_.clear();
  return status;
}

}  // namespace gpuagg::engine
