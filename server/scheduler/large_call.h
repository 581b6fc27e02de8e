#pragma once

#include <cstddef>
#include <deque>

#include "absl/status/status.h"
#include "server/result/accumulator.h"
#include "server/scheduler/large_scan.h"
#include "server/scheduler/query.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {

// Runs every scan of one call, of any size, into an accumulator that has been Reset() for it.
class LargeCall {
 public:
  // All must outlive it.
  LargeCall(Scheduler& scheduler, const Query& query, size_t call, Accumulator& accumulator,
            Execution& execution);

  // Adds the call's rows of the query's source, which may be another one each time. Blocks.
  absl::Status AddRows();
  // Tells it that the accumulator has groups from elsewhere.
  void NoteMergedStates() { has_groups_ = true; }

 private:
  const Query& query_;
  size_t call_;
  Accumulator& accumulator_;
  std::deque<LargeScan> scans_;
  bool has_groups_ = false;
  bool is_settled_ = false;  // by a LIMIT
};

}  // namespace gpuagg::engine
