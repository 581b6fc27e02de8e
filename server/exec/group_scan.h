#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/exec/leased_table.h"
#include "server/exec/row_pass.h"
#include "server/exec/spill.h"

namespace gpuagg::engine {

// Takes a share's rows through a program with keys, into leased tables.
//
// The table is sized from earlier runs, or from a sample. If the groups will not fit, the keys are
// *partitioned* by hash, and each partition has a pass and a table of its own.
//
// If a table fills all the same, the rows that find no room go to its overflow list, which can hold
// a whole morsel. The table is then *spilled* to the host and merged into a larger one, or into
// those of smaller partitions, and these go on from the next morsel. So no row is added twice.
class GroupScan {
 public:
  struct Options {
    const Program& program;
    const PreparedScan& history;  // what earlier runs found, which this one updates
    // Where the tables go. Without it, they are leased.
    std::optional<WordRange> within;
    // What LeasedTable::work must have at least, and what it can use.
    size_t least_work_words = 0;
    size_t work_words = 0;
    // A table that is to have so many groups or more must end up merged.
    uint64_t merges_from = ~uint64_t{0};
    // A table of so many groups or more has its float sums widened until they have no outliers.
    uint64_t widens_from = ~uint64_t{0};
  };

  // Takes a table that has all its rows, with its outlier records, and returns its used entries.
  using Finish = absl::FunctionRef<absl::StatusOr<uint64_t>(const LeasedTable& table,
                                                            std::span<const uint64_t> outliers)>;

  GroupScan(const ShareScan& work, const Options& options)
      : work_(work), options_(options), pass_(work, work.share, options.history) {}

  absl::Status Run(Finish finish);

 private:
  // A partition that is still to be finished.
  struct Pending {
    kernels::Partition partition{};
    uint64_t groups = 0;  // that it is expected to have
    // The rows before this one are done. Their groups are in `spill`, if they are not finished.
    uint64_t first_row = 0;
    std::shared_ptr<const Spill> spill;
    std::vector<uint64_t> outliers;  // of the spill, which has those of other partitions too
    bool may_have_copies = true;
    bool was_full = false;
  };
  enum class Outcome : uint8_t { kDone, kOverflowed, kFull, kWidened };

  const Program& program() const { return options_.program; }
  size_t room() const { return options_.within ? options_.within->count : work_.space.room(); }
  bool selects_rows() const { return work_.scan.plan().selects_rows(); }
  absl::StatusOr<WordRange> Take(size_t words) const;
  // Counts the groups of all partitions. `found_before` is 0 if nothing is known.
  absl::StatusOr<uint64_t> EstimateGroups(uint64_t found_before) const;

  // Plans the table of the last pending partition, which it first makes small enough.
  absl::StatusOr<TablePlan> PlanNext();
  absl::StatusOr<LeasedTable> MakeTable(const TablePlan& plan);
  // Adds the partition's rows from `next_row` on, and moves that past the last whole morsel.
  absl::StatusOr<Outcome> Fill(const Pending& pending, LeasedTable& table, uint64_t& next_row,
                               std::vector<uint64_t>& outliers);
  absl::Status RunNext(Finish finish);
  absl::Status SpillTable(const LeasedTable& table, uint64_t next_row,
                          std::vector<uint64_t> outliers);
  absl::Status FinishTable(LeasedTable& table, std::vector<uint64_t> outliers, Finish finish);
  // A spill has the layout from before, so its rows are read again.
  void DropSpills();

  const ShareScan work_;
  const Options options_;
  RowPass pass_;
  std::vector<Pending> pending_;  // the next one last
  ScanTask task_{.scan = &work_.scan};
  uint64_t groups_ = 0;  // in the tables that are finished
};

}  // namespace gpuagg::engine
