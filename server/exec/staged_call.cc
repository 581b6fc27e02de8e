#include "server/exec/staged_call.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/device/staged_units.h"
#include "server/exec/staged_plan.h"
#include "server/exec/used_codes.h"
#include "server/scheduler/launch_budget.h"

namespace gpuagg::engine {
namespace {

using kernels::Cell;
using Kind = Collection::Kind;

// A part of a step has this many entries or listed values.
constexpr uint64_t kItemsPerPart = 16 * kKiB;
// Each part returns its own first groups, so it should have many more than that.
constexpr uint64_t kEntriesPerKeptGroup = 64;
// Nothing starts in the middle of a GPU's cache line.
constexpr size_t kLineWords = 16;

// A bitmap needs no probing, and is likelier to stay in a cache, so it may be this much larger.
constexpr uint64_t kBitmapWordsPerSetWord = 2;
// It then still fits a team's cache.
constexpr uint64_t kMostWordsOfSparseTable = 3 * kKiB;
constexpr uint64_t kSlotsPerValue = 2;
// With so many, few of the first rows share a bin.
constexpr uint64_t kBinsPerKeptRow = 4;
constexpr uint64_t kFewestBins = 128;
constexpr uint64_t kSpareGroups = 8;
constexpr uint64_t kFirstRoom = 1024;
constexpr uint64_t kFirstWordsIfUnpruned = 32 * kKiB;
// One for a table that fills, and one for more survivors than expected.
constexpr int kMaxRetries = 2;
// One large call must not set the size of its plan's tables for good. So each call that leaves most
// of one empty lowers the plan's estimate by this share.
constexpr uint64_t kCallsToForget = 64;
// A launch can then take several jobs, and keep its share of the time fair between their clients.
constexpr uint64_t kJobsPerBudget = 4;

// See server/compiler/cost.h. A row of a list is a cache miss in each column.
constexpr uint64_t kCostOfGatheredInput = 16;
constexpr uint64_t kCostOfScratchWord = 4;
constexpr uint64_t kCostOfRankedValue = 8;  // for each percentile
constexpr uint64_t kCostOfBound = 12;       // for each instruction, on each group
// The scan may take one budget. One that has been narrowed gains less from launches of its own.
constexpr uint64_t kBudgetsForNarrowedScan = 2;
constexpr uint64_t kBudgetsForAllStages = 3;

void RaiseTo(std::atomic<uint64_t>& most, uint64_t value) {
  // Losing a race only costs some later call a retry.
  if (most.load(std::memory_order_relaxed) < value) most.store(value, std::memory_order_relaxed);
}

void Lower(std::atomic<uint64_t>& most) {
  const uint64_t known = most.load(std::memory_order_relaxed);
  most.store(known - known / kCallsToForget, std::memory_order_relaxed);
}

uint64_t WithSpare(uint64_t groups) { return groups + groups / 2 + kSpareGroups; }

}  // namespace

const char* StagedCall::Prepare(const Query& query, size_t call, const Attempt& attempt,
                                Scheduler& scheduler) {
  query_ = &query;
  call_ = call;
  scheduler_ = &scheduler;
  if (attempt.had_outliers) return "its floats span too many exponents";
  if (attempt.number > kMaxRetries) return "it has too many groups";
  if (query.source.rows == 0) return "its table is empty";
  plan_ = StagedPlanOf(query);
  if (plan_ != nullptr) program_ = StagedProgramFor(query, *plan_);
  if (plan_ == nullptr || program_ == nullptr) return "its values must be merged on the host";
  scan_.Reset(query, plan_->scans[0], program_->scan, scheduler.max_block_bytes());

  const std::span cells = scan_.CellsOf(call, program_->scan);
  if (!constants_.Read(query, *program_, cells))
    return "a percentile's fraction is not from 0 to 1";
  if (const char* why_not = FindRows(cells)) return why_not;
  if (const char* why_not = CutSegments()) return why_not;
  return SizeScratch(attempt);
}

const char* StagedCall::FindRows(std::span<const Cell> cells) {
  const RowRange range = query_->RangeOf(call_);
  DeviceSet& devices = scheduler_->devices();
  needs_ = query_->needs;
  needs_.fp64 |= program_->scan.needs_fp64;
  scan_.FindRows(cells, range, found_, &indexes_);
  // A job reads one pool: that of the first rows, if a device that has it can do the work.
  needs_.pool = (found_.empty() ? &query_->source.chunks[0] : found_[0].chunk)->pool;
  if (devices.Able(needs_).empty()) needs_.pool = kNoPool;
  const auto reads_elsewhere = [&](const IndexPointer& index) {
    return index->pool != needs_.pool;
  };
  scan_.ExpectRows(found_);
  // Cells that the host works out for each row are sent for whole slices.
  const bool sends_cells = scan_.inputs().has_per_row_inputs || !scan_.LookupsFitBlock();
  if (!indexes_.empty() && (sends_cells || std::ranges::any_of(indexes_, reads_elsewhere))) {
    indexes_.clear();
    scan_.FindRows(cells, range, found_);
    scan_.ExpectRows(found_);
  }
  rows_ = CountOf(found_);
  return rows_ > kMaxRows ? "it reads more than 4,194,304 rows" : nullptr;
}

uint64_t StagedCall::values() const { return rows_ * plan().first_stage().groups_per_row(); }

ScanTask StagedCall::Task() const {
  return {.scan = &scan_, .table = table_, .staged_words = scratch_words_};
}

const char* StagedCall::CutSegments() {
  DeviceSet& devices = scheduler_->devices();
  size_t scratch_bytes = std::numeric_limits<size_t>::max();
  for (const DeviceState& device : devices.all()) {
    const bool may_run_it =
        needs_.device == nullptr ? needs_.AreWithin(device.info) : needs_.device == &device;
    if (may_run_it) scratch_bytes = std::min(scratch_bytes, device.info.scratch_bytes);
  }
  if (scratch_bytes == 0) return "a device has no scratch buffer";
  // Half, so that small jobs find room beside any other.
  max_scratch_words_ = scratch_bytes / 2 / kWordBytes;

  const LaunchBudget budget = LaunchBudget::OfFastest(devices, needs_);
  device_ = &budget.device();
  table_ = {};
  const Footprint footprint = Task().footprint();
  const uint64_t row_cost =
      footprint.row_cost + (uses_index() ? kCostOfGatheredInput * scan_.inputs().inputs.size() : 0);
  cost_ = rows_ * row_cost * (program_->has_cutoff() ? 2 : 1);
  // Without teams, one work-item reads all the rows.
  const uint64_t one_budget = device_->runs_teams ? budget.total() / 4 : budget.MaxSegmentRows(1);
  const bool is_narrowed = rows_ <= query_->RangeOf(call_).count / 2;
  max_cost_ = kBudgetsForAllStages * one_budget;
  if (cost_ > (is_narrowed || device_->runs_teams ? kBudgetsForNarrowedScan : 1) * one_budget ||
      rows_ > plan_->max_step_rows) {
    return "its rows cost too much for one launch";
  }
  // One work-group selects among all of a group's values.
  const uint64_t selection_cost = values() * constants_.quantiles().size() * kCostOfRankedValue;
  cost_ += selection_cost;
  if (selection_cost > kBudgetsForNarrowedScan * budget.MaxSegmentRows(1)) {
    return "its percentiles cost too much for one launch";
  }

  // Without teams, the segments are not cut, since they would run one after another.
  const uint64_t most_rows = device_->runs_teams
                                 ? RoundsPerStagedUnit(footprint.row_cost) * device_->rows_per_round
                                 : kMaxRows;
  row_map_.Reset(query_->source, footprint.rows, needs_.pool);
  segments_.clear();
  for (const ChunkRows& rows : found_) {
    const kernels::Segment whole = row_map_.Cover(rows);
    // Cuts at whole tiles.
    const uint64_t end = uint64_t{whole.first} + whole.count;
    for (uint64_t first = whole.first, next = 0; first < end; first = next) {
      next = std::min(end, RoundUp(first - first % kernels::kTileAlignmentRows + most_rows,
                                   kernels::kTileAlignmentRows));
      segments_.push_back(
          {whole.origin, static_cast<uint32_t>(first), static_cast<uint32_t>(next - first)});
    }
  }
  input_bytes_ = footprint.fixed_bytes + footprint.constant_bytes + row_map_.bytes() +
                 segments_.size() * (footprint.bytes_per_segment + sizeof(kernels::Unit));
  return nullptr;
}

uint32_t StagedCall::PartsFor(uint64_t items, uint64_t items_per_part) const {
  return device_->runs_teams ? static_cast<uint32_t>(std::max<uint64_t>(items / items_per_part, 1))
                             : 1;
}

uint64_t StagedCall::LayOut(uint64_t groups) {
  const EntryLayout& layout = program_->scan.layout;
  table_ = scan_.TableFor(rows_, groups);
  // Each entry is cleared and read again, so a large table is better fuller than other scans' are.
  if (!table_.key_is_slot && table_.capacity > kFirstRoom) table_.capacity -= table_.capacity / 4;
  // Unused entries are not read back, so a table may be indexed by key even if few keys occur.
  const uint64_t dense_words = program_->scan.key_space * layout.words;
  if (dense_words > 0 && dense_words <= std::min(rows_, kMostWordsOfSparseTable)) {
    table_ = {program_->scan.key_space, /*key_is_slot=*/true};
  }
  uint64_t words = ScanTask::kStagedTableWord;
  const auto take = [&words](uint64_t count) {
    return static_cast<uint32_t>(std::exchange(words, words + RoundUp(count, kLineWords)));
  };
  take(table_.capacity * layout.words);
  places_.clear();
  for (const StagedProgram::Collector& collector : program_->collectors) {
    Place& place = places_.emplace_back();
    if (collector.kind == Kind::kCountedValues) {
      const uint64_t possible = collector.set->key_space > 0 ? collector.set->key_space : values();
      const uint64_t slots = kSlotsPerValue * std::min(values(), possible) + 1;
      place.collector = {take(slots * (collector.set->words + 1)), static_cast<uint32_t>(slots)};
      continue;
    }
    if (collector.set) {
      const uint64_t slots = kSlotsPerValue * values() + 1;
      const uint64_t hashed_words = slots * collector.set->words;
      const uint64_t bitmap_words = DivideUp(collector.set->key_space, 64);
      const bool is_bitmap =
          bitmap_words > 0 && bitmap_words <= kBitmapWordsPerSetWord * hashed_words;
      place.collector = {take(is_bitmap ? bitmap_words : hashed_words),
                         is_bitmap ? 0 : static_cast<uint32_t>(slots)};
      continue;
    }
    if (collector.kind == Kind::kSortKeys) {
      const uint64_t bins =
          std::bit_ceil(std::max(kBinsPerKeptRow * std::min<uint64_t>(keep(), rows_), kFewestBins));
      place.collector = {take(kernels::kListHeaderWords + bins + kernels::kSpareBins),
                         static_cast<uint32_t>(bins)};
      continue;
    }
    const int key_words = layout.key_words;
    place.collector = {take(kernels::kListHeaderWords + values() * (key_words + 1)),
                       static_cast<uint32_t>(values())};
    if (key_words > 0) place.grouped = take(values());
  }
  const bool selects = keep() > 0 && !program_->sort_terms.empty();
  candidates_ = take(selects ? kernels::candidate_words(table_.capacity) : 0);
  return words;
}

uint64_t StagedCall::RowsUpToCutoff() const {
  if (!program_->has_cutoff()) return 0;
  return uint64_t{keep()} * (device_->runs_teams ? kernels::kTileAlignmentRows : 1);
}

bool StagedCall::SizeTable(const Attempt& attempt) {
  std::atomic<uint64_t>& estimate = plan_->staging.most_groups;
  // A selection with no cutoff keeps all its rows.
  const bool keeps_all = program_->has_cutoff() && keep() == 0;
  const uint64_t known =
      std::min(std::max(estimate.load(std::memory_order_relaxed), RowsUpToCutoff()), most_groups_);
  expects_most_ = known == 0 || keeps_all || attempt.table_was_full;
  // The most groups are seldom there, so a call that has no room for them tries fewer.
  const uint64_t fewest = std::min(std::max(known, kFirstRoom), most_groups_);
  for (uint64_t groups = expects_most_ ? most_groups_ : std::min(most_groups_, WithSpare(known));;
       groups = std::max(groups / 2, fewest)) {
    scratch_words_ = LayOut(groups);
    // The last instruction only ends the code.
    const uint64_t bounds =
        std::min(table_.capacity, most_groups_) * (program_->group_code.size() - 1);
    const uint64_t cost = cost_ + kCostOfScratchWord * scratch_words_ + kCostOfBound * bounds;
    if (scratch_words_ <= max_scratch_words_ && cost <= max_cost_) {
      cost_ = cost;
      return true;
    }
    if (groups <= fewest) break;
    expects_most_ = true;
  }
  Lower(estimate);
  return false;
}

const char* StagedCall::SizeScratch(const Attempt& attempt) {
  const Program& program = program_->scan;
  most_groups_ = program.layout.key_words == 0 ? 1 : rows_ * program.entries_per_row;
  if (program.key_space > 0) most_groups_ = std::min(most_groups_, program.key_space);
  if (!SizeTable(attempt)) return "its groups and values are too many for one launch";

  const PreparedPlan::Staging& staging = plan_->staging;
  prune_parts_ = PartsFor(table_.capacity, std::max(kItemsPerPart, kEntriesPerKeptGroup * keep()));
  const uint64_t known_survivors =
      std::max(staging.most_survivors.load(std::memory_order_relaxed), attempt.survivors);
  const uint64_t first_room =
      prunes() ? kFirstRoom : std::max(kFirstRoom, kFirstWordsIfUnpruned / program.layout.words);
  room_ = known_survivors == 0 ? first_room : WithSpare(known_survivors);
  if (keep() > 0 && !program_->sort_terms.empty()) {
    room_ = std::max(room_, uint64_t{prune_parts_} * (keep() + kernels::kSpareGroups));
  }
  room_ = std::min({room_, most_groups_, table_.capacity});

  // Every step has at most a part for each kItemsPerPart of the rows or the table.
  const size_t parts =
      2 * program_->collectors.size() * (1 + (values() + table_.capacity) / kItemsPerPart) +
      program_->collectors.size() + prune_parts_;
  input_bytes_ +=
      parts * sizeof(kernels::Unit) + sizeof(kernels::PruneStep) +
      places_.size() * (sizeof(kernels::Collector) +
                        std::max(sizeof(kernels::ListStep), sizeof(kernels::CountStep))) +
      constants_.quantiles().size_bytes() + std::span(program_->group_code).size_bytes() +
      std::span(program_->sort_terms).size_bytes();
  const size_t output_bytes =
      sizeof(kernels::Survivors) + room_ * program.layout.words * kWordBytes;
  const bool fits = std::max(input_bytes_, output_bytes) <= scheduler_->max_block_bytes();
  return fits ? nullptr : "its rows and groups do not fit one job";
}

absl::StatusOr<bool> StagedCall::Write(Job& job) {
  Block& block = job.block;
  const size_t output_words = kWordsOf<kernels::Survivors> + room_ * program_->scan.layout.words;
  const bool is_first = block.tasks().empty();
  if (!is_first) {
    const size_t max_bytes = scheduler_->max_block_bytes();
    const bool fits = block.input_bytes() + input_bytes_ <= max_bytes &&
                      block.output_bytes() + output_words * kWordBytes <= max_bytes &&
                      block.scratch_bytes() / kWordBytes + scratch_words_ <= max_scratch_words_ &&
                      job.cost + cost_ <= LaunchBudget(*device_).total() / kJobsPerBudget;
    if (!fits || !scheduler_->devices().MayJoin(job.needs, needs_)) return false;
  }

  RETURN_IF_ERROR(scan_.Bind(call_, found_));
  const auto cells_of = [this](size_t /*call*/) { return scan_.CellsOf(call_, program_->scan); };
  RETURN_IF_ERROR(Task().Write(row_map_, segments_, cells_of, block, task_));
  const uint32_t task = block.tasks().back().task;
  for (const Place& place : places_) block.Append<kernels::Collector>({&place.collector, 1});
  if (program_->has_cutoff()) block.RescanLastTask();
  for (size_t index = 0; index < places_.size(); ++index) WriteListSteps(index, task, block);
  output_ = block.ReserveOutput(output_words);
  WritePruneStep(task, block);

  job.rows += rows_;
  job.cost += cost_;
  if (is_first) job.needs = needs_;
  job.needs.fp64 |= needs_.fp64;
  if (needs_.pool != kNoPool) job.needs.pool = needs_.pool;
  return true;
}

void StagedCall::WriteModeStep(size_t index, uint32_t task, Block& block) const {
  const StagedProgram::Collector& collector = program_->collectors[index];
  const SetShape& set = *collector.set;
  const std::vector<StateField>& states = program_->scan.layout.states;
  const kernels::CountStep step{
      .scan = task,
      .pairs = places_[index].collector.first_word,
      .pair_words = static_cast<uint32_t>(set.words + 1),
      .capacity = places_[index].collector.capacity,
      .key_mask = set.key_mask,
      .count_word = static_cast<uint32_t>(states[collector.state].word),
      .action = kernels::kOfferMode,
      .state_word = static_cast<uint32_t>(states[*collector.value_state].word),
      .first_bit = static_cast<uint32_t>(set.first_bit),
      .bits = static_cast<uint32_t>(set.bits),
      .base = static_cast<int64_t>(set.values.least),
      .step = 1,
      .flip = StateMask(plan().first_stage().states[*collector.value_state].kind)};
  block.AddStep({kernels::kCountPhase, block.Append<kernels::CountStep>({&step, 1}),
                 PartsFor(step.capacity, kItemsPerPart)});
}

void StagedCall::WriteListSteps(size_t index, uint32_t task, Block& block) const {
  const std::vector<StagedProgram::Collector>& collectors = program_->collectors;
  const StagedProgram::Collector& collector = collectors[index];
  if (collector.kind == Kind::kCountedValues) return WriteModeStep(index, task, block);
  if (collector.set) return;
  const EntryLayout& layout = program_->scan.layout;
  kernels::ListStep step{
      .scan = task, .list = places_[index].collector.first_word, .grouped = places_[index].grouped};
  if (collector.kind == Kind::kSortKeys) {
    step.bins = places_[index].collector.capacity + kernels::kSpareBins;
    // No row reaches the last bin, so rank 0 is an empty one, which cuts nothing off.
    step.cutoff_rank = keep() == 0 || keep() > step.bins ? 0 : step.bins - keep();
  }
  const bool has_groups = collector.kind == Kind::kRankedValues && layout.key_words > 0;
  if (collector.kind == Kind::kRankedValues) {
    step.count_word = layout.states[collector.state].word;
    step.quantile_count = static_cast<uint32_t>(collector.percentiles.size());
    step.quantiles = block.Append(constants_.QuantilesOf(index));
  }
  const uint32_t offset = block.Append<kernels::ListStep>({&step, 1});
  if (!has_groups) return block.AddStep({kernels::kSelectPhase, offset, 1});
  const uint32_t parts = PartsFor(values(), kItemsPerPart);
  block.AddStep({kernels::kPlacePhase, offset, 1});
  block.AddStep({kernels::kScatterPhase, offset, parts});
  block.AddStep({kernels::kSelectPhase, offset, parts});
}

void StagedCall::WritePruneStep(uint32_t task, Block& block) {
  kernels::PruneStep step =
      constants_.StartPruneStep(plan(), constants_.SelectsIn(needs_.pool), block);
  step.scan = task;
  step.output = output_;
  step.room = static_cast<uint32_t>(room_);
  step.candidates = candidates_;
  block.AddStep({kernels::kPrunePhase, block.Append<kernels::PruneStep>({&step, 1}), prune_parts_});
}

kernels::Survivors StagedCall::SurvivorsIn(const Block& block) const {
  kernels::Survivors survivors{};
  std::memcpy(&survivors, block.output() + output_, sizeof survivors);
  return survivors;
}

void StagedCall::Learn(uint64_t groups, uint64_t survivors) const {
  PreparedPlan::Staging& staging = plan_->staging;
  // What its own LIMIT explains says nothing of other calls.
  if (groups <= WithSpare(RowsUpToCutoff())) groups = std::min(groups, kSpareGroups);
  if (survivors <= uint64_t{prune_parts_} * (keep() + kernels::kSpareGroups)) {
    survivors = std::min(survivors, kSpareGroups);
  }
  // A call with few rows could not have had many groups, and is no reason to expect fewer.
  const uint64_t known_groups = staging.most_groups.load(std::memory_order_relaxed);
  if (most_groups_ >= known_groups && known_groups > kFirstRoom + 4 * groups)
    Lower(staging.most_groups);
  if (room_ > kFirstRoom + 4 * survivors) Lower(staging.most_survivors);
  RaiseTo(staging.most_groups, std::max<uint64_t>(groups, 1));
  RaiseTo(staging.most_survivors, std::max<uint64_t>(survivors, 1));
}

absl::StatusOr<bool> StagedCall::Recover(const Block& block, Attempt& attempt) const {
  const kernels::Survivors survivors = SurvivorsIn(block);
  const ScanReports report(task_, survivors.report);
  RETURN_IF_ERROR(report.RowErrors(scan_.values()));
  Learn(report.table_is_full() ? table_.capacity : survivors.groups, survivors.count);
  if (report.CountPlain() > 0 && survivors.count <= room_) return false;
  ++attempt.number;
  if (report.table_is_full() && expects_most_) attempt.number += kMaxRetries;
  attempt.table_was_full |= report.table_is_full();
  attempt.had_outliers = report.lost_outliers();
  attempt.survivors = survivors.count;
  return true;
}

Entries StagedCall::EntriesIn(const Block& block) const {
  const EntryLayout& layout = program_->scan.layout;
  return {&layout,
          block.output() + output_ + kWordsOf<kernels::Survivors>,
          SurvivorsIn(block).count,
          static_cast<size_t>(layout.words),
          scan_.values().texts(),
          /*texts_stay=*/true};
}

}  // namespace gpuagg::engine
