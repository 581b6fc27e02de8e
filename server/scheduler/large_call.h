#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "server/core/program/cutoff.h"
#include "server/core/request_scope.h"
#include "server/result/accumulator.h"
#include "server/scheduler/group_sink.h"
#include "server/scheduler/large_scan.h"
#include "server/scheduler/query.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {

// Runs every scan of one call, of any size and on as many devices as can help, into an accumulator
// that has been Reset() for it. The groups may refer to its texts until they are finished.
class LargeCall {
 public:
  // All must outlive it.
  LargeCall(Scheduler& scheduler, const Query& query, size_t call, Accumulator& accumulator,
            Execution& execution);

  // These add the call's rows of the query's source, and block.

  // Only once. If a device fails, so does this, and the call must start afresh.
  absl::Status AddRows();
  // For a stream, whose earlier batches are gone: if a device fails, this batch runs on the others.
  // The source may be another one each time.
  absl::Status AddBatch();

  // Tells it that the accumulator has groups from elsewhere.
  void NoteMergedStates() { has_groups_ = true; }

 private:
  absl::Status AddInSteps(size_t attempts);
  absl::Status AddStep(RowRange rows, bool holds_back);
  absl::Status RunScan(size_t scan, RowRange rows, GroupSink& sink);

  Scheduler& scheduler_;
  const Query& query_;
  size_t call_;
  Accumulator& accumulator_;
  Execution& execution_;
  MemoryCharge charge_;                       // for the scans' programs
  std::vector<std::deque<LargeScan>> scans_;  // for each of the plan's, one for each share
  bool has_groups_ = false;
  bool is_settled_ = false;  // by a LIMIT
  std::optional<Cutoff> cutoff_;
};

}  // namespace gpuagg::engine
