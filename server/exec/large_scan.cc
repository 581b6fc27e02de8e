#include "server/exec/large_scan.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/exec/distinct_counts.h"
#include "server/exec/group_scan.h"
#include "server/exec/percentiles.h"
#include "server/exec/table_pruning.h"

namespace gpuagg::engine {
namespace {

// The host finishes a smaller table sooner than the device prunes it.
constexpr size_t kFewestPrunedEntries = 512;
// Fewer groups are not worth merging on the device, or widening, so that it can prune them.
constexpr uint64_t kFewestMergedGroups = 2 * kKiB;
constexpr uint64_t kFewestWidenedGroups = 256 * kKiB;
constexpr uint64_t kMostEntriesPerGroup = 4;
constexpr uint64_t kFewestGroupsPastCutoff = 1024;

class LargeScanRun : LargeScan {
 public:
  LargeScanRun(const LargeScan& work, Scheduler& scheduler)
      : LargeScan(work), space_(scheduler, scan, share, rows) {}

  absl::StatusOr<Counts> Run() {
    RETURN_IF_ERROR(CompileLaterStages());
    RETURN_IF_ERROR(layout().key_words > 0 ? RunWithKeys() : RunWithoutKeys());
    return counts_;
  }

 private:
  struct WorkWords {
    size_t least = 0;
    size_t wanted = 0;
  };

  const EntryLayout& layout() const { return scan.program().layout; }
  std::span<const Collection> collections() const { return scan.stats().collections; }

  // They depend on the layout, which changes if the float sums are widened.
  absl::Status CompileLaterStages() {
    if ((!may_prune && collections().empty()) || (later_ && later_->scan.layout == layout())) {
      return absl::OkStatus();
    }
    ASSIGN_OR_RETURN(later_, AddLaterStages(scan.plan(), scan.program(), scan.inputs(),
                                            scan.stats(), scan.query().source));
    constants_.Read(scan.query(), *later_, scan.CellsOf(call, later_->scan));
    if (may_prune && !pruning_.emplace(work_, *later_, constants_).prunes()) pruning_.reset();
    return absl::OkStatus();
  }

  absl::StatusOr<WorkWords> WordsToCollect() const {
    WorkWords words;
    const uint64_t own_rows = CountOf(share.rows);
    for (const Collection& collection : collections()) {
      if (collection.percentiles.empty()) {
        ASSIGN_OR_RETURN(const size_t wanted, WordsToCountDistinct(scan, collection, own_rows));
        words = {std::max(words.least, std::min(wanted, space_.room() / 2)),
                 std::max(words.wanted, wanted)};
      } else {
        words = {std::max(words.least, LeastWordsForPercentiles(scan, own_rows)),
                 std::max(words.wanted, WordsForPercentiles(scan, own_rows, space_.device()))};
      }
    }
    return words;
  }

  absl::Status RunWithKeys() {
    ASSIGN_OR_RETURN(const WorkWords words, WordsToCollect());
    GroupScan::Options options{.program = scan.program(),
                               .history = scan.prepared(),
                               .least_work_words = words.least,
                               .work_words = words.wanted};
    if (pruning_) {
      const uint64_t entries =
          kMostEntriesPerGroup * MostGroups(scan.program(), CountOf(share.rows));
      options.work_words = std::max(options.work_words, pruning_->WorkWords(entries));
      counts_.can_select = pruning_->selects();
      options.merges_from = kFewestMergedGroups;
      options.widens_from = kFewestWidenedGroups;
    }
    if (!collections().empty()) options.merges_from = 0;
    RETURN_IF_ERROR(GroupScan(work_, options).Run([this](const LeasedTable& table, auto outliers) {
      return Finish(table, outliers);
    }));
    // A selection's next step has more rows, and a cutoff that fewer of them pass.
    const uint64_t passed = scan.has_cutoff() ? counts_.sent + counts_.pruned.groups : 0;
    scan.ExpectGroups(std::max(2 * passed, kFewestGroupsPastCutoff));
    return absl::OkStatus();
  }

  absl::StatusOr<uint64_t> Finish(const LeasedTable& table, std::span<const uint64_t> outliers) {
    RETURN_IF_ERROR(CompileLaterStages());
    for (size_t i = 0; i < collections().size(); ++i) {
      const Collection& collection = collections()[i];
      RETURN_IF_ERROR(collection.percentiles.empty()
                          ? CountDistinct(work_, collection, table)
                          : SelectPercentiles(work_, collection, constants_.QuantilesOf(i), table));
    }
    // Each row of a selection has only one entry, wherever that is.
    const bool are_final = (table.is_merged() || scan.plan().selects_rows()) && outliers.empty();
    const Counts before = counts_;
    for (const LeasedEntries& entries : {table.entries, table.overflow}) {
      const bool prunes = pruning_ && are_final && entries.count() >= kFewestPrunedEntries;
      RETURN_IF_ERROR(prunes ? Prune(entries, table.work)
                             : entries.Drain([&](const uint64_t* words, size_t count) {
                                 return Send(words, count, keys_are_new && are_final);
                               }));
    }
    RETURN_IF_ERROR(AddOutliers(outliers));
    return counts_.sent + counts_.pruned.groups - before.sent - before.pruned.groups;
  }

  absl::Status Prune(const LeasedEntries& entries, WordRange work) {
    const int32_t rows_word = RowsWordOf(scan.plan(), layout());
    PrunedCounts sent;
    const auto send = [&](const uint64_t* words, size_t count) {
      sent.groups += count;
      for (size_t i = 0; rows_word >= 0 && i < count; ++i)
        sent.rows += words[i * layout().words + rows_word];
      return Send(words, count, /*are_new=*/true);
    };
    ASSIGN_OR_RETURN(const TablePruning::Counts all, pruning_->Run(entries, work, send));
    counts_.pruned.Add({all.groups - sent.groups, all.rows - sent.rows});
    return absl::OkStatus();
  }

  absl::Status Send(const uint64_t* words, size_t count, bool are_new) {
    counts_.sent += count;
    const auto stride = static_cast<size_t>(layout().words);
    return groups.Add({scan.stage_index(), are_new},
                      {&layout(), words, count, stride, scan.values().texts(), texts_stay});
  }

  // REQUIRES: their groups have been added.
  absl::Status AddOutliers(std::span<const uint64_t> records) {
    if (records.empty()) return absl::OkStatus();
    const size_t stride = OutlierWords(layout().key_words);
    return groups.Add({.scan = std::nullopt}, {&layout(), records.data(), records.size() / stride,
                                               stride, scan.values().texts()});
  }

  absl::Status RunWithoutKeys() {
    ASSIGN_OR_RETURN(const WorkWords words, WordsToCollect());
    ASSIGN_OR_RETURN(const WordRange work, space_.Lease(std::min(words.wanted, space_.room())));
    std::vector<uint64_t> value_counts(collections().size());
    const auto is_distinct = [](const Collection& one) { return one.percentiles.empty(); };
    size_t scanned_states = scan.plan().first_stage().states.size();
    for (const Collection& collection : collections()) {
      if (is_distinct(collection)) scanned_states -= collection.value_state ? 2 : 1;
    }
    if (collections().empty() || scanned_states > 0) RETURN_IF_ERROR(AddSegments(value_counts));
    if (collections().empty()) return absl::OkStatus();

    // An entry that has only these words merges with those of the segments.
    RETURN_IF_ERROR(CompileLaterStages());
    std::vector<uint64_t> entry(layout().words);
    for (size_t i = 0; i < collections().size(); ++i) {
      const Collection& collection = collections()[i];
      if (is_distinct(collection)) {
        RETURN_IF_ERROR(CountDistinct(work_, collection, work, entry));
      } else {
        RETURN_IF_ERROR(SelectPercentiles(work_, collection, constants_.QuantilesOf(i), work,
                                          value_counts[i], entry));
      }
    }
    return Send(entry.data(), 1, /*are_new=*/false);
  }

  // Each segment returns its entry, so two morsels can run at once. This also counts the values of
  // each collection.
  absl::Status AddSegments(std::span<uint64_t> value_counts) {
    const DeviceInfo& device = space_.device();
    const ScanTask task{
        .scan = &scan,
        .leased_lookups = space_.lookups(),
        .outlier_capacity = scan.program().has_exponent_ranges ? kOutliersPerSegment : 0,
        .gap_words = device.runs_teams ? 0 : kGapWords};
    RowPass pass(work_, share, scan.prepared());
    const auto write = [&](uint64_t first, size_t lane, Job& job) -> absl::StatusOr<uint64_t> {
      ASSIGN_OR_RETURN(const uint64_t end,
                       pass.Cut(first, task, device.parallel_segments, kMaxRowsPerTable, job));
      RETURN_IF_ERROR(pass.Write(task, lane, job));
      return end;
    };
    std::vector<uint64_t> outliers;
    const auto read = [&](const Morsel& morsel, const Job& job) -> absl::StatusOr<uint64_t> {
      ASSIGN_OR_RETURN(const ScanReports reports, pass.Read(morsel, job));
      ASSIGN_OR_RETURN(const Scan::Fault fault, scan.Recover(reports));
      if (fault != Scan::Fault::kNone) return morsel.first;
      const Entries entries = reports.entries(layout(), scan.values());
      for (size_t i = 0; i < value_counts.size(); ++i) {
        const int word = layout().states[collections()[i].state].word;
        for (size_t entry = 0; entry < entries.count; ++entry)
          value_counts[i] += entries[entry][word];
      }
      RETURN_IF_ERROR(groups.Add({scan.stage_index()}, entries));
      outliers.clear();
      reports.AppendOutliers(outliers);
      RETURN_IF_ERROR(AddOutliers(outliers));
      return morsel.end;
    };
    return space_.loop().Run(0, pass.rows(), 2, write, read);
  }

  LeasedSpace space_;
  const ShareScan work_{scan, call, share, space_};
  std::optional<StagedProgram> later_;
  StageConstants constants_;
  std::optional<TablePruning> pruning_;
  Counts counts_;
};

}  // namespace

absl::StatusOr<LargeScan::Counts> LargeScan::Run(Scheduler& scheduler) const {
  return LargeScanRun(*this, scheduler).Run();
}

std::optional<TableShape> TableOfLargeScan(const Scan& scan, uint64_t rows,
                                           const DeviceInfo& device) {
  const Program& program = scan.program();
  if (program.layout.key_words == 0) return TableShape{};
  const uint64_t groups = KnownGroups(program, scan.prepared().expected_groups, rows, device);
  if (groups == 0) return std::nullopt;
  const TablePlan plan =
      PlanTable({program, groups, rows, std::numeric_limits<uint32_t>::max()}, device);
  return TableShape{plan.shape.capacity * (plan.splits_keys ? plan.subtables : 1),
                    plan.shape.key_is_slot};
}

}  // namespace gpuagg::engine
