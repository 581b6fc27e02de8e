#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/base/limits.h"
#include "server/base/working_memory.h"
#include "server/data/column.h"
#include "server/data/value.h"
#include "server/plan/entries.h"
#include "server/plan/plan.h"
#include "server/plan/row_columns.h"
#include "server/result/parts.h"

// server/result is the host's half of a query: it merges what the devices made, runs the stages
// that follow the scans, and writes the rows of the result.
//
// A device gives *entries* (plan/entries.h), each with a group's keys and states for some rows. The
// *Accumulator* merges them into a *GroupTable* for each scan, where a group is one *record* of
// words. Entries that need no merging stay as they are, in *KeptEntries*. A large selection
// comes as columns instead (plan/row_columns.h), and is held as *SelectedRows*. To *finalise* a
// group is to compute its aggregates from its states, exactly (exact.h), as *Cells*. *ValueCounts*
// runs a stage that reads each group's values, RollUp() adds the groups of coarser grouping sets,
// and *OutputStage* runs the last stage. *Partial states* are the groups as bytes, which a client
// may store and send back to be merged.

namespace gpuagg::engine {

// Merges the groups of one call, exactly and in any order, and turns them into result rows. Not
// thread-safe. It keeps its memory over Reset(), so a small call on a used one allocates nothing.
class Accumulator {
 public:
  Accumulator();
  ~Accumulator();

  // Starts a call. `claim` grows to cover its groups and its rows.
  // REQUIRES: the arguments outlive the call.
  void Reset(const Plan& plan, std::span<const Value> parameters, const Limits& limits,
             Claim* claim = nullptr);

  // Lets the call send its rows to `sink`, in parts, if they are many. Those that need no sorting
  // go while others are still being added, and are then forgotten. REQUIRES: the sink outlives the
  // call, and nothing is added to a group after an entry of it with `keys_are_new`.
  void SendPartsTo(const PartSink& sink);

  // Merges entries of plan.stages[scan], copying what it needs. `keys_are_new` promises that no key
  // occurs twice here or was added before, which spares the look-ups. Fails with
  // RESOURCE_EXHAUSTED past max_group_bytes.
  absl::Status Add(int scan, const Entries& entries, bool keys_are_new);

  // Adds a selection's next rows. REQUIRES: the call has no entries.
  absl::Status AddRows(const RowRuns& rows);

  // Adds Outlier records of the first stage, whose groups have been added.
  absl::Status AddOutliers(const Entries& records);

  // For a plain selection under LIMIT: forgets the rows that cannot be in the result. Returns
  // whether the result is settled, given that all rows still to come have later positions.
  absl::StatusOr<bool> DropRowsPastLimit();
  // The first sort key of the last row that DropRowsPastLimit() kept, once LIMIT is reached.
  const std::optional<Value>& last_sort_value() const;

  // Appends the states as self-contained parts of about `part_bytes` each; at least one.
  absl::Status ExportPartialStates(size_t part_bytes, std::vector<std::string>& parts);

  // Merges one such part. Safe on any bytes: fails with INVALID_ARGUMENT if they are damaged, of an
  // unknown version, or made for other keys, states or filters.
  absl::Status MergePartialStates(absl::string_view part);

  // Appends the call's rows to `columns`, one for each of plan.outputs, or fails and appends none.
  // It leaves out those that it sends as parts.
  absl::Status Finish(std::span<Column> columns);

  struct StageCounts {
    uint64_t rows_read;  // from an earlier stage; 0 for a scan
    uint64_t rows_passed;
    uint64_t groups;
  };
  // REQUIRES: the plan is an EXPLAIN ANALYZE, and Finish() has succeeded.
  StageCounts CountsOf(size_t stage) const;

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace gpuagg::engine
