#include "server/exec/percentiles.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/exec/narrowing.h"

namespace gpuagg::engine {
namespace {

using kernels::kListHeaderWords;

constexpr uint64_t kFewestListedRows = 64;
constexpr uint64_t kFillsPerMorsel = 4;
// What one work-group selects among in about a millisecond, counting each percentile.
constexpr uint64_t kMostValuesOfWorkGroup = 256 * kKiB;
constexpr uint64_t kFewestItemsPerPart = 16 * kKiB;
// See server/compiler/cost.h.
constexpr uint64_t kCostOfScatteredValue = 32;
constexpr uint64_t kCostOfRankedValue = 16;

// A row has a value in each grouping set.
uint64_t MostValues(const Scan& scan, uint64_t rows) {
  return rows * scan.plan().first_stage().groups_per_row();
}

size_t RecordWords(const Scan& scan, uint64_t rows) {
  return MostValues(scan, rows) * (scan.program().layout.key_words + 1);
}

size_t ListWords(const Scan& scan, uint64_t rows) {
  return RoundUp(kListHeaderWords + RecordWords(scan, rows), WordRange::kLineWords);
}

class PercentileRun {
 public:
  // `space` has the array of values, and then the lists.
  PercentileRun(const ShareScan& work, const Collection& collection,
                std::span<const kernels::Quantile> quantiles, WordRange space)
      : work_(work),
        collection_(collection),
        quantiles_(quantiles),
        layout_(work.scan.program().layout),
        values_{space.first, MostValues(work.scan, CountOf(work.share.rows))},
        lists_(space.After(values_.count)),
        most_values_(std::max(
            kMostValuesOfWorkGroup / quantiles.size(),
            values_.count / (work.space.max_block_bytes() / 4 / sizeof(kernels::LargeGroup)))) {}

  absl::Status Run(const LeasedTable& groups) {
    RETURN_IF_ERROR(Place(groups.entries));
    RETURN_IF_ERROR(Scatter(groups.Describe(layout_), groups.partition));
    for (const Slice& slice : slices_) RETURN_IF_ERROR(Select(slice));
    RETURN_IF_ERROR(FindInLargeGroups());
    return work_.space.Set(words_, found_);
  }

  // `cursor` is one zeroed word, which stands for the group's entry.
  absl::Status Run(const LeasedEntries& cursor, uint64_t count, std::span<uint64_t> entry) {
    large_groups_.push_back({.count = static_cast<uint32_t>(count)});
    RETURN_IF_ERROR(Scatter(cursor.Describe(layout_), {}));
    RETURN_IF_ERROR(FindInLargeGroups());
    for (size_t i = 0; i < words_.size(); ++i) entry[words_[i]] = found_[i];
    return absl::OkStatus();
  }

 private:
  struct Slice {
    LeasedEntries entries;
    uint64_t values;  // of its groups that are not large
  };

  kernels::ListStep StartStep(const kernels::Task& table, Block& block) const {
    return {.scan = block.Append<kernels::Task>({&table, 1}),
            .list = static_cast<uint32_t>(lists_.first),
            .grouped = static_cast<uint32_t>(values_.first),
            .count_word = static_cast<uint32_t>(layout_.states[collection_.state].word),
            .quantiles = block.Append(quantiles_),
            .quantile_count = static_cast<uint32_t>(quantiles_.size()),
            .most_values = static_cast<uint32_t>(most_values_)};
  }

  uint64_t MostPartsPerJob() const {
    return work_.space.max_block_bytes() / 4 / sizeof(kernels::Unit);
  }

  absl::Status Place(const LeasedEntries& entries) {
    const LeasedSpace& space = work_.space;
    RETURN_IF_ERROR(LeasedEntries(space, lists_.first, kListHeaderWords, 1).Clear());
    const uint64_t slot_cost = 2 * kWordCost * layout_.words;
    const auto write = [&](uint64_t first, Job& job) {
      const LeasedEntries slice =
          entries.Slice(first, std::max<uint64_t>(space.job_cost() / slot_cost, 1));
      kernels::ListStep step = StartStep(slice.Describe(layout_), job.block);
      const uint64_t most_large = std::min<uint64_t>(slice.count(), values_.count / most_values_);
      step.placed = job.block.ReserveOutput(kWordsOf<kernels::Placed> +
                                            most_large * kWordsOf<kernels::LargeGroup>);
      const uint64_t parts =
          std::clamp<uint64_t>(slice.count() / kFewestItemsPerPart, 1, MostPartsPerJob());
      job.block.AddStep({kernels::kPlacePhase, job.block.Append<kernels::ListStep>({&step, 1}),
                         static_cast<uint32_t>(parts)});
      job.cost = slot_cost * slice.count();
      return first + slice.count();
    };
    return space.RunJobs(entries.count(), write, [&](const Morsel& morsel, const Block& block) {
      kernels::Placed placed{};
      std::memcpy(&placed, block.output(), sizeof placed);
      const uint64_t* next = block.output() + kWordsOf<kernels::Placed>;
      for (uint32_t i = 0; i < placed.large_groups; ++i, next += kWordsOf<kernels::LargeGroup>) {
        std::memcpy(&large_groups_.emplace_back(), next, sizeof(kernels::LargeGroup));
        placed.values -= large_groups_.back().count;
      }
      if (placed.values > 0) {
        slices_.push_back({entries.Slice(morsel.first, morsel.end - morsel.first), placed.values});
      }
      return absl::OkStatus();
    });
  }

  absl::Status Scatter(const kernels::Task& table, kernels::Partition partition) {
    const Scan& scan = work_.scan;
    ASSIGN_OR_RETURN(const CollectingProgram listing,
                     CompileCollecting(scan.plan().first_stage(), collection_, partition,
                                       scan.inputs(), scan.stats()));
    range_ = listing.values;
    ScanTask task{.scan = &scan,
                  .program = &listing.program,
                  .leased_table = {{.first_word = lists_.first, .is_list = true}},
                  .leased_lookups = work_.space.lookups(),
                  .gap_words = kGapWords,
                  .step_bytes = sizeof table + sizeof(kernels::ListStep) + quantiles_.size_bytes()};
    RowPass pass(work_, work_.share, scan.query().prepared->scans[collection_.counting_scan]);
    const DeviceInfo& device = work_.space.device();
    uint64_t max_rows =
        std::min(kFillsPerMorsel * device.rows_to_fill(), lists_.count / RecordWords(scan, 1));
    const auto write = [&](uint64_t first, size_t lane, Job& job) -> absl::StatusOr<uint64_t> {
      uint64_t end = 0;
      size_t& list_words = task.leased_table->words_per_segment;
      for (;; max_rows = (end - first) * 7 / 8) {
        ASSIGN_OR_RETURN(end, pass.Cut(first, task, device.parallel_segments, max_rows, job));
        list_words = ListWords(scan, pass.segments()[0].count);
        if (pass.segments().size() * list_words <= lists_.count) break;
      }
      RETURN_IF_ERROR(pass.Write(task, lane, job));
      kernels::ListStep step = StartStep(table, job.block);
      if (layout_.key_words == 0) job.block.Write(step.quantiles, kernels::Quantile{});
      step.words_per_list = static_cast<uint32_t>(list_words);
      job.block.AddStep({kernels::kScatterPhase, job.block.Append<kernels::ListStep>({&step, 1}),
                         static_cast<uint32_t>(pass.segments().size())});
      job.cost += kCostOfScatteredValue * MostValues(scan, end - first);
      return end;
    };
    const auto read = [&](const Morsel& morsel, const Job& job) -> absl::StatusOr<uint64_t> {
      RETURN_IF_ERROR(pass.Read(morsel, job).status());
      return morsel.end;
    };
    return work_.space.loop().Run(0, pass.rows(), 1, write, read);
  }

  absl::Status Select(const Slice& slice) const {
    const LeasedSpace& space = work_.space;
    const uint64_t items = slice.values * quantiles_.size() + slice.entries.count();
    const uint64_t parts =
        std::clamp<uint64_t>(items / kFewestItemsPerPart, 1, slice.entries.count());
    const uint64_t part_cost = kCostOfRankedValue * items / parts;
    const uint64_t parts_per_job =
        std::min(std::max(space.job_cost() / part_cost, space.device().parallel_segments),
                 MostPartsPerJob());
    return space.RunJobs(parts, [&](uint64_t first, Job& job) {
      const uint64_t count = std::min(parts_per_job, parts - first);
      const kernels::ListStep step = StartStep(slice.entries.Describe(layout_), job.block);
      job.block.AddStep({kernels::kSelectPhase, job.block.Append<kernels::ListStep>({&step, 1}),
                         static_cast<uint32_t>(count), static_cast<uint32_t>(first),
                         static_cast<uint32_t>(parts)});
      job.cost = part_cost * count;
      return first + count;
    });
  }

  // Sets `words_` and `found_`.
  absl::Status FindInLargeGroups() {
    std::vector<RankedValue> wanted;
    for (const kernels::LargeGroup& group : large_groups_) {
      for (const kernels::Quantile& quantile : quantiles_) {
        const uint32_t rank = kernels::rank_of_quantile(quantile, group.count);
        for (uint32_t next = 0; next <= quantile.is_continuous; ++next) {
          wanted.push_back(
              {{values_.first + group.first, group.count}, std::min(rank + next, group.count - 1)});
          words_.push_back(group.entry + quantile.state + next);
        }
      }
    }
    const auto stored = [this](Int128 value) {
      const ValueRange word;
      return static_cast<uint64_t>(std::clamp(value, word.least, word.greatest)) ^
             StateMask(collection_.order());
    };
    const uint64_t one_end = stored(range_.least);
    const uint64_t other_end = stored(range_.greatest);
    RETURN_IF_ERROR(FindRankedValues(work_.space, std::min(one_end, other_end),
                                     std::max(one_end, other_end), wanted));
    for (const RankedValue& one : wanted) found_.push_back(one.value);
    return absl::OkStatus();
  }

  const ShareScan work_;
  const Collection& collection_;
  const std::span<const kernels::Quantile> quantiles_;
  const EntryLayout& layout_;
  const WordRange values_;
  const WordRange lists_;
  const uint64_t most_values_;  // see kernels::ListStep

  ValueRange range_;  // of the values
  std::vector<Slice> slices_;
  std::vector<kernels::LargeGroup> large_groups_;
  // The words of the large groups' entries that hold percentiles, and their values.
  std::vector<uint32_t> words_;
  std::vector<uint64_t> found_;
};

}  // namespace

size_t LeastWordsForPercentiles(const Scan& scan, uint64_t rows) {
  return WordRange::kLineWords + RoundUp(MostValues(scan, rows), WordRange::kLineWords) +
         ListWords(scan, std::max(rows / 64, kFewestListedRows));
}

size_t WordsForPercentiles(const Scan& scan, uint64_t rows, const DeviceInfo& device) {
  const uint64_t listed = std::min(rows, kFillsPerMorsel * device.rows_to_fill());
  return LeastWordsForPercentiles(scan, rows) + ListWords(scan, listed + listed / 4);
}

absl::Status SelectPercentiles(const ShareScan& work, const Collection& collection,
                               std::span<const kernels::Quantile> quantiles,
                               const LeasedTable& groups) {
  return PercentileRun(work, collection, quantiles, groups.work).Run(groups);
}

absl::Status SelectPercentiles(const ShareScan& work, const Collection& collection,
                               std::span<const kernels::Quantile> quantiles, WordRange space,
                               uint64_t count, std::span<uint64_t> entry) {
  if (count == 0) return absl::OkStatus();
  const LeasedEntries cursor(work.space, space.first, 1, 1);
  RETURN_IF_ERROR(cursor.Clear());
  return PercentileRun(work, collection, quantiles, space.After(1)).Run(cursor, count, entry);
}

}  // namespace gpuagg::engine
