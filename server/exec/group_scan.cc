#include "server/exec/group_scan.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/exec/group_sample.h"

namespace gpuagg::engine {
namespace {

// The overflow list takes at least an eighth of the room, and at most a quarter.
constexpr size_t kMostRoomPerOverflowWord = 8;
constexpr size_t kLeastRoomPerOverflowWord = 4;
// Few morsels are longer than this many times the rows that fill the device.
constexpr uint64_t kFillsPerMorsel = 32;
// Shorter morsels would cost more than reading rows again does. So only in a group buffer of under
// a few megabytes can the overflow list fill too.
constexpr uint64_t kFewestMorselRows = 4 * kKiB;
constexpr uint64_t kGrowth = 4;
constexpr uint64_t kMostGroups = uint64_t{1} << 40;
// The host merges smaller copies sooner than a launch folds them.
constexpr size_t kFewestFoldedWords = 256 * kKiB / kWordBytes;

uint64_t HashesIn(kernels::Partition partition) { return uint64_t{~partition.left_out} + 1; }

uint64_t Scaled(uint64_t count, uint64_t numerator, uint64_t denominator) {
  return static_cast<uint64_t>(
      std::clamp<UInt128>(UInt128{count} * numerator / denominator, 1, kMostGroups));
}

void DropOtherPartitions(kernels::Partition partition, size_t key_words,
                         std::vector<uint64_t>& outliers) {
  std::vector<uint64_t> own;
  for (auto record = outliers.begin(); record != outliers.end();) {
    uint64_t hash = HashSeed();
    for (const uint64_t word : std::span(record, key_words)) hash = kernels::hash_with(hash, word);
    const auto next = record + static_cast<ptrdiff_t>(OutlierWords(key_words));
    if (kernels::is_in_partition(hash, partition)) own.insert(own.end(), record, next);
    record = next;
  }
  outliers = std::move(own);
}

}  // namespace

absl::Status GroupScan::Run(Finish finish) {
  const uint64_t found_before = work_.scan.has_cutoff() ? work_.scan.expected_groups()
                                                        : options_.history.expected_groups.load();
  ASSIGN_OR_RETURN(pending_.emplace_back().groups, EstimateGroups(found_before));
  while (!pending_.empty()) RETURN_IF_ERROR(RunNext(finish));
  // The groups that pass a cutoff predict nothing of other calls.
  if (!work_.scan.has_cutoff()) options_.history.expected_groups = std::max<uint64_t>(groups_, 1);
  return absl::OkStatus();
}

absl::StatusOr<WordRange> GroupScan::Take(size_t words) const {
  if (options_.within) return *options_.within;
  return work_.space.Lease(std::min(words, room()));
}

absl::StatusOr<uint64_t> GroupScan::EstimateGroups(uint64_t found_before) const {
  const uint64_t known = KnownGroups(program(), found_before, pass_.rows(), work_.space.device());
  if (known > 0) return known;
  ASSIGN_OR_RETURN(const WordRange space, Take(WordsToSample(program(), pass_.rows())));
  return SampleGroups(work_, program(), space);
}

absl::StatusOr<TablePlan> GroupScan::PlanNext() {
  const size_t words = program().layout.words;
  const size_t kept = std::max(options_.least_work_words, room() / kMostRoomPerOverflowWord) +
                      2 * WordRange::kLineWords;
  if (room() < kept + words) {
    return absl::ResourceExhaustedError("one group's states do not fit --group-buffer-bytes");
  }
  while (true) {
    Pending& next = pending_.back();
    const TablePlan plan = PlanTable({.program = program(),
                                      .groups = next.groups,
                                      .rows = pass_.rows() - next.first_row,
                                      .room = room() - kept,
                                      .is_whole = next.partition.left_out == 0,
                                      .may_split_keys = !selects_rows(),
                                      .may_have_copies = next.may_have_copies},
                                     work_.space.device());
    // A selection's table can be finished whenever it overflows.
    if (plan.partitions == 1 || (selects_rows() && !next.was_full)) return plan;
    const uint64_t all = HashesIn(next.partition);
    if (all == 1) return absl::ResourceExhaustedError("the groups do not fit --group-buffer-bytes");
    // Only one partition is cut off, since its groups will tell how to cut the rest.
    const auto hashes = static_cast<uint32_t>(std::max<uint64_t>(all / plan.partitions, 1));
    Pending first = next;
    first.partition.left_out = ~(hashes - 1);
    first.groups = Scaled(next.groups, hashes, all);
    next.partition = {next.partition.first + hashes, next.partition.left_out + hashes};
    next.groups = Scaled(next.groups, all - hashes, all);
    pending_.push_back(std::move(first));
  }
}

absl::StatusOr<LeasedTable> GroupScan::MakeTable(const TablePlan& plan) {
  const size_t words = program().layout.words;
  const DeviceInfo& device = work_.space.device();
  const size_t table_words = RoundUp(plan.entries() * words, WordRange::kLineWords);
  const size_t list_start = table_words + kernels::kOverflowHeaderWords;
  const uint64_t morsel_rows = std::min(pass_.rows(), kFillsPerMorsel * device.rows_to_fill());
  // Only a table that is finished with its overflow list needs room for work beside that.
  const size_t tail = room() - list_start;
  const size_t beside = selects_rows() ? std::min(options_.work_words, tail / 4) : 0;
  const uint64_t overflow_capacity =
      plan.shape.key_is_slot
          ? 0
          : std::min(morsel_rows * (2 * program().entries_per_row - 1),
                     std::min(room() / kLeastRoomPerOverflowWord, tail - beside) / words);
  ASSIGN_OR_RETURN(
      const WordRange space,
      Take(list_start + std::max(overflow_capacity * words + beside, options_.work_words)));
  task_ = {.scan = &work_.scan,
           .program = &program(),
           .table = plan.shape,
           .leased_table = {{.first_word = space.first,
                             .words_per_segment = plan.subtables > 1 ? plan.stride * words : 0,
                             .key_splits = plan.splits_keys ? plan.subtables : 1,
                             .overflow = space.first + table_words,
                             .overflow_capacity = overflow_capacity}},
           .leased_lookups = work_.space.lookups(),
           .partition = pending_.back().partition,
           .outlier_capacity = program().has_exponent_ranges ? kOutliersPerSegment : 0};
  RETURN_IF_ERROR(LeasedEntries(work_.space, space.first, list_start, 1).Clear());
  return LeasedTable{.plan = plan,
                     .partition = task_.partition,
                     .entries = {work_.space, space.first, plan.entries(), words},
                     .overflow = {work_.space, space.first + list_start, 0, words},
                     .work = space.After(list_start)};
}

absl::StatusOr<GroupScan::Outcome> GroupScan::Fill(const Pending& pending, LeasedTable& table,
                                                   uint64_t& next_row,
                                                   std::vector<uint64_t>& outliers) {
  if (pending.spill != nullptr) {
    ASSIGN_OR_RETURN(const bool fits, pending.spill->MergeInto(task_, work_.space));
    if (!fits) return Outcome::kFull;
  }
  const DeviceInfo& device = work_.space.device();
  const size_t segments = device.runs_teams        ? device.parallel_segments
                          : table.plan.splits_keys ? 1
                                                   : table.plan.subtables;
  // So few rows pass a cutoff that the overflow list need not have room for them all, until it
  // fills.
  const bool drops_most_rows = work_.scan.has_cutoff() && !pending.was_full;
  const uint64_t max_rows =
      table.plan.shape.key_is_slot || drops_most_rows
          ? kMaxRowsPerTable
          : std::max(task_.leased_table->overflow_capacity / (2 * program().entries_per_row - 1),
                     kFewestMorselRows);
  Outcome outcome = Outcome::kDone;
  const auto write = [&](uint64_t first, size_t lane, Job& job) -> absl::StatusOr<uint64_t> {
    if (outcome != Outcome::kDone) return first;
    ASSIGN_OR_RETURN(const uint64_t end, pass_.Cut(first, task_, segments, max_rows, job));
    RETURN_IF_ERROR(pass_.Write(task_, lane, job));
    return end;
  };
  const auto read = [&](const Morsel& morsel, const Job& job) -> absl::StatusOr<uint64_t> {
    ASSIGN_OR_RETURN(const ScanReports reports, pass_.Read(morsel, job));
    if (reports.table_is_full()) {
      outcome = Outcome::kFull;
    } else if (reports.lost_outliers()) {
      outcome = Outcome::kWidened;
      RETURN_IF_ERROR(work_.scan.Recover(reports).status());
    } else {
      if (reports.has_overflowed()) outcome = Outcome::kOverflowed;
      reports.AppendOutliers(outliers);
      next_row = morsel.end;
    }
    return morsel.end;
  };
  RETURN_IF_ERROR(work_.space.loop().Run(next_row, pass_.rows(), 1, write, read));
  if (outcome != Outcome::kOverflowed) return outcome;

  uint64_t listed = 0;
  const LeasedEntries header(work_.space, task_.leased_table->overflow, 1, 1);
  RETURN_IF_ERROR(header.Drain([&](const uint64_t* words, size_t /*count*/) {
    listed = words[0];
    return absl::OkStatus();
  }));
  const size_t words = program().layout.words;
  table.overflow = {work_.space, table.overflow.first_word(), listed, words};
  table.work = table.work.After(listed * words);
  return outcome;
}

absl::Status GroupScan::RunNext(Finish finish) {
  ASSIGN_OR_RETURN(const TablePlan plan, PlanNext());
  ASSIGN_OR_RETURN(LeasedTable table, MakeTable(plan));
  Pending& next = pending_.back();
  uint64_t next_row = next.first_row;
  std::vector<uint64_t> outliers = next.outliers;
  DropOtherPartitions(next.partition, program().layout.key_words, outliers);
  ASSIGN_OR_RETURN(Outcome outcome, Fill(next, table, next_row, outliers));
  if (outcome == Outcome::kDone && !outliers.empty() && next.groups >= options_.widens_from) {
    RETURN_IF_ERROR(work_.scan.WidenExponents(outliers));
    outcome = Outcome::kWidened;
  }
  if (outcome == Outcome::kWidened || outcome == Outcome::kFull) {
    ++work_.space.loop().execution.retries;
    if (outcome == Outcome::kWidened) {
      DropSpills();
    } else {
      next.groups = Scaled(std::max(next.groups, plan.shape.capacity / 2), kGrowth, 1);
      next.was_full = true;
    }
    return absl::OkStatus();
  }

  // Each row of a selection is a group of its own, and the host merges candidates in any case. So
  // those tables can be finished at any point.
  const bool ends_anywhere = selects_rows() || program().layout.candidate_words > 0;
  const bool must_merge =
      plan.has_copies() && !plan.shape.key_is_slot && next.groups >= options_.merges_from;
  if (!ends_anywhere && (outcome == Outcome::kOverflowed || must_merge)) {
    return SpillTable(table, next_row, std::move(outliers));
  }
  const uint64_t groups_before = groups_;
  RETURN_IF_ERROR(FinishTable(table, std::move(outliers), finish));
  const uint64_t groups = groups_ - groups_before;
  if (next_row < pass_.rows()) {
    next.groups = Scaled(groups, pass_.rows() - next_row, next_row - next.first_row);
    next.first_row = next_row;
    return absl::OkStatus();
  }
  const uint64_t hashes = HashesIn(next.partition);
  const bool saw_all = next.first_row == 0 || next.spill != nullptr;
  pending_.pop_back();
  // Hashing spreads the keys evenly, to within a few standard deviations.
  const uint64_t at_most = groups + groups / 64 + static_cast<uint64_t>(2 * std::sqrt(groups));
  for (Pending& later : pending_) {
    if (saw_all)
      later.groups = Scaled(std::max<uint64_t>(at_most, 1), HashesIn(later.partition), hashes);
  }
  return absl::OkStatus();
}

absl::Status GroupScan::SpillTable(const LeasedTable& table, uint64_t next_row,
                                   std::vector<uint64_t> outliers) {
  Pending& next = pending_.back();
  ASSIGN_OR_RETURN(std::shared_ptr<const Spill> spill, Spill::Of(work_.space, table));
  const uint64_t entries = spill != nullptr ? spill->size() : table.entries.count();
  if (table.overflow.count() == 0) {
    next.may_have_copies = false;
  } else {
    // The overflow list may have an entry for each row, and so says little of the groups.
    ASSIGN_OR_RETURN(const uint64_t sampled, EstimateGroups(/*found_before=*/0));
    const uint64_t likely = std::min(Scaled(entries, pass_.rows(), next_row),
                                     Scaled(sampled, HashesIn(next.partition), HashesIn({})));
    next.groups = std::max(likely, std::min(kGrowth * next.groups, entries + next.groups));
  }
  if (spill == nullptr) {
    ++work_.space.loop().execution.retries;
    return absl::OkStatus();
  }
  next.first_row = next_row;
  next.spill = std::move(spill);
  next.outliers = std::move(outliers);
  return absl::OkStatus();
}

absl::Status GroupScan::FinishTable(LeasedTable& table, std::vector<uint64_t> outliers,
                                    Finish finish) {
  const bool is_worth_folding =
      table.entries.words() > kFewestFoldedWords || pending_.back().groups >= options_.merges_from;
  if (table.plan.has_copies() && table.plan.shape.key_is_slot && !selects_rows() &&
      is_worth_folding) {
    table.entries = table.entries.Slice(0, table.plan.stride);
    RETURN_IF_ERROR(table.entries.Fold(std::exchange(table.plan.subtables, 1), program()));
  }
  ASSIGN_OR_RETURN(const uint64_t entries, finish(table, outliers));
  groups_ += table.plan.has_copies() && !selects_rows() ? DivideUp(entries, table.plan.subtables)
                                                        : entries;
  return absl::OkStatus();
}

void GroupScan::DropSpills() {
  for (Pending& pending : pending_) {
    if (pending.spill != nullptr) pending = {pending.partition, pending.groups};
  }
}

}  // namespace gpuagg::engine
