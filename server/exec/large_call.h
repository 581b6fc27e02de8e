#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "server/base/request_scope.h"
#include "server/exec/answer_builder.h"
#include "server/exec/device_stages.h"
#include "server/exec/query.h"
#include "server/exec/scan.h"
#include "server/exec/shared_accumulator.h"
#include "server/exec/shares.h"
#include "server/result/accumulator.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {

// Runs one call with the dedicated-scan strategy: each scan in turn, on as many devices as can
// help. The call's rows go in *steps*, so that a selection under LIMIT can stop early.
class LargeCall {
 public:
  // The accumulator has been Reset() for the call, and its groups may refer to texts that this
  // holds. Launches are added to the builder's answer. All must outlive it.
  // The accumulator has the plan that `stages` gives.
  LargeCall(Scheduler& scheduler, const Query& query, size_t call, Accumulator& accumulator,
            AnswerBuilder& builder, DeviceStages stages = {});

  // Adds the call's rows of the query's source to the accumulator, and blocks. It may be called
  // again once the query has another source.
  //
  // If a device fails, a step is tried up to `attempts` times. After more than that the accumulator
  // is of no use. With one attempt the groups need not be held back until their step has succeeded.
  absl::Status AddRows(size_t attempts);

  // Tells it that the accumulator has groups from elsewhere.
  void NoteMergedStates() { has_groups_ = true; }

 private:
  struct DeviceScan {
    Scan scan;
    bool is_bound = false;  // to the current source, whichever of its rows are run
  };

  absl::Status AddStep(RowRange rows, bool holds_back);
  absl::Status RunScan(size_t stage, RowRange rows, SharedAccumulator& groups);
  // Returns the parts of `rows` that the scan must read.
  absl::StatusOr<std::vector<RowRange>> Prepare(DeviceScan& scan, RowRange rows) const;

  Scheduler& scheduler_;
  const Query& query_;
  size_t call_;
  Accumulator& accumulator_;
  AnswerBuilder& builder_;
  const DeviceStages stages_;
  MemoryCharge charge_;                        // for the scans' programs
  std::vector<std::deque<DeviceScan>> scans_;  // for each stage, one for each share
  bool has_groups_ = false;
  bool is_settled_ = false;  // by a LIMIT
  std::optional<Cutoff> cutoff_;
  bool device_selects_ = false;  // the first rows, as well as the host
  uint64_t sent_ = 0;            // entries that the latest step has sent to the host
};

}  // namespace gpuagg::engine
