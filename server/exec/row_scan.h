#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/compiler/row_program.h"
#include "server/exec/query.h"
#include "server/exec/scan.h"
#include "server/exec/shares.h"
#include "server/plan/row_columns.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {

// Takes a selection's rows through the Rows sink of one device at a time, in two lanes.
//
// Each segment's columns are read back whole, so they get only the room that the *density* of
// earlier morsels suggests: the greatest fraction of a segment's rows that passed. A segment that
// overflows runs again with more.
class RowScan {
 public:
  // Takes a morsel's rows, which are valid during the call. Returns whether the scan should go on.
  using Take = absl::FunctionRef<absl::StatusOr<bool>(const RowRuns& rows)>;

  // The query must outlive it, and it must outlive any use of texts that it says will stay.
  RowScan(Scheduler& scheduler, const Query& query, size_t call);

  // For when the query has another source.
  void ForgetSource() {
    is_bound_ = false;
    step_.reset();
  }
  // Makes ready for any rows of the step, and returns those that must be read.
  absl::StatusOr<std::vector<RowRange>> Prepare(RowRange step);
  bool needs_fp64() const { return scan_.program().needs_fp64; }

  // Runs the share, and adds its launches to it. Even after an error, `rows_done` is how many of
  // its rows `take` has been given the outcome of. The layout and the texts of those are valid
  // until the next use. REQUIRES: the share's rows are within the step.
  absl::Status Run(Share& share, Take take, uint64_t& rows_done);

 private:
  class Morsels;

  Scheduler& scheduler_;
  const size_t call_;
  Scan scan_;
  bool is_bound_ = false;  // to the current source, whichever of its rows are run
  std::optional<RowRange> step_;
  RowProgram program_;
  double density_ = 1;
  double memory_ = 0;  // the fraction of the density that outlasts a sparser morsel
};

}  // namespace gpuagg::engine
