#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "kernels/abi/stages.h"
#include "server/compiler/staged_program.h"
#include "server/exec/query.h"
#include "server/exec/row_map.h"
#include "server/exec/scan.h"
#include "server/exec/scan_task.h"
#include "server/exec/stage_constants.h"
#include "server/scheduler/job.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {

// The staged-call strategy, for one call. The call's predicates give its rows, which are cut into
// equal segments. They add into one table in the scratch buffer, and later kernels of the same
// launch reduce that to the groups that may be in the answer: see kernels/stages.cl. So calls of
// any plans share a job, and none holds anything on the device between launches.
// It keeps its memory from one call to the next.
class StagedCall {
 public:
  // With more rows, a call gains more from launches of its own and a specialised kernel.
  static constexpr uint64_t kMaxRows = uint64_t{1} << 22;

  // What the call's earlier runs have shown. The first expects what the plan's calls have needed.
  struct Attempt {
    int number = 0;
    bool table_was_full = false;
    uint64_t survivors = 0;
    bool had_outliers = false;
  };

  // Finds the call's rows, and sizes all that it needs. Returns why it cannot be staged, or null.
  // The query must outlive this use.
  const char* Prepare(const Query& query, size_t call, const Attempt& attempt,
                      Scheduler& scheduler);

  // Lets go of the indexes and the look-up tables that it uses. It must then be prepared again.
  void Release() {
    indexes_.clear();
    scan_.Unbind();
  }

  // The rest REQUIRES that Prepare() has returned null.

  // The plan whose first stage has the entries.
  const Plan& plan() const { return plan_->plan; }
  const StagedProgram& program() const { return *program_; }
  uint64_t rows() const { return rows_; }
  bool uses_index() const { return !indexes_.empty(); }
  TableShape table() const { return table_; }
  bool prunes() const {
    return (keep() > 0 && (!program_->sort_terms.empty() || program_->has_cutoff())) ||
           constants_.tests_groups();
  }
  // The most entries that it can return.
  uint64_t room() const { return room_; }
  // See Job::cost.
  uint64_t cost() const { return cost_; }

  // Adds the call to the job, and returns true, if that has room. If it fails, the job's block is
  // partly written.
  absl::StatusOr<bool> Write(Job& job);

  // These read the call once its block has run.

  // Fails if a row of the call did. Returns true if the call must run again, as `attempt`.
  absl::StatusOr<bool> Recover(const Block& block, Attempt& attempt) const;
  kernels::Survivors SurvivorsIn(const Block& block) const;
  Entries EntriesIn(const Block& block) const;

 private:
  // Where a collector's words are in the report.
  struct Place {
    kernels::Collector collector;
    uint32_t grouped;
  };

  uint32_t keep() const { return constants_.keep(); }
  const char* FindRows(std::span<const kernels::Cell> cells);
  const char* CutSegments();
  const char* SizeScratch(const Attempt& attempt);
  // Returns false if no table that is likely to hold the groups fits the memory and the budget.
  bool SizeTable(const Attempt& attempt);
  // About how many rows a selection's cutoff lets through, if none of them tie.
  uint64_t RowsUpToCutoff() const;
  // Updates the plan's estimates with what this call has had.
  void Learn(uint64_t groups, uint64_t survivors) const;
  // Lays out the report for a table of this many groups, and returns its words.
  uint64_t LayOut(uint64_t groups);
  uint32_t PartsFor(uint64_t items, uint64_t items_per_part) const;
  ScanTask Task() const;
  // The most values that a collector can get: one for each row in each grouping set.
  uint64_t values() const;
  void WriteModeStep(size_t index, uint32_t task, Block& block) const;
  void WriteListSteps(size_t index, uint32_t task, Block& block) const;
  void WritePruneStep(uint32_t task, Block& block);

  const Query* query_ = nullptr;
  size_t call_ = 0;
  Scheduler* scheduler_ = nullptr;
  const PreparedPlan* plan_ = nullptr;
  std::shared_ptr<const StagedProgram> program_;
  Scan scan_;

  Needs needs_;
  const DeviceInfo* device_ = nullptr;  // the one that the call is sized for
  size_t max_scratch_words_ = 0;
  uint64_t max_cost_ = 0;
  std::vector<ChunkRows> found_;
  uint64_t rows_ = 0;
  std::vector<IndexPointer> indexes_;  // that `found_` points into
  RowMap row_map_;
  std::vector<kernels::Segment> segments_;

  StageConstants constants_;
  uint64_t most_groups_ = 0;   // that its rows and keys allow
  bool expects_most_ = false;  // no table of its could be larger
  TableShape table_;
  std::vector<Place> places_;
  uint32_t candidates_ = 0;
  uint64_t scratch_words_ = 0;
  uint32_t prune_parts_ = 1;
  uint64_t room_ = 0;
  size_t input_bytes_ = 0;
  uint64_t cost_ = 0;

  kernels::Task task_{};
  uint32_t output_ = 0;
};

}  // namespace gpuagg::engine
