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
#include "server/core/column.h"
#include "server/core/entries.h"
#include "server/core/limits.h"
#include "server/core/plan.h"
#include "server/core/value.h"
#include "server/core/working_memory.h"

namespace gpuagg::engine {

// Merges the groups of one call, exactly and in any order, and turns them into result rows. Not
// thread-safe. It keeps its memory over Reset(), so a small call on a used one allocates nothing.
class Accumulator {
 public:
  Accumulator();
  ~Accumulator();

  // Starts a call. All must outlive it. `claim` is raised to cover its groups and its rows.
  void Reset(const Plan& plan, std::span<const Value> parameters, const Limits& limits,
             Claim* claim = nullptr);

  // Merges entries of plan.scans[scan], copying what it needs. `keys_are_new` promises that no key
  // occurs twice here or was added before, which spares the look-ups. Fails with
  // RESOURCE_EXHAUSTED past max_group_bytes.
  absl::Status Add(int scan, const Entries& entries, bool keys_are_new);

  // Adds Outlier records of scans[0], whose groups have been added.
  absl::Status AddOutliers(const Entries& records);

  // For a plain selection under LIMIT: forgets the rows that cannot be in the result. Returns
  // whether the result is settled, given that all rows still to come have later positions.
  absl::StatusOr<bool> DropRowsPastLimit();
  // The first sort key of the last row that it kept, once it has kept as many as LIMIT allows.
  const std::optional<Value>& last_sort_value() const;

  // Appends the states as self-contained parts of about `part_bytes` each; at least one.
  absl::Status ExportPartialStates(size_t part_bytes, std::vector<std::string>& parts);

  // Merges one such part. Safe on any bytes: fails with INVALID_ARGUMENT if they are damaged, of an
  // unknown version, or made for other keys, states or filters.
  absl::Status MergePartialStates(absl::string_view part);

  // Appends the call's rows to `columns`, one for each of plan.outputs, or fails and appends none.
  absl::Status Finish(std::span<Column> columns);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace gpuagg::engine
