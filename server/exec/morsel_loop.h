#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/base/request_scope.h"
#include "server/scheduler/job.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {

// The part of some work that one job holds: the items from `first` to `end`. The items are rows,
// calls, or parts of a table.
struct Morsel {
  uint64_t first = 0;
  uint64_t end = 0;
  // 0 or 1. Two morsels that are under way at once are in different lanes.
  size_t lane = 0;
};

// The one loop that takes work through a device, a morsel at a time. With two lanes, the host
// writes one morsel and reads another while the device runs.
struct MorselLoop {
  // Fills an empty job with items from `first` on, and returns where they end. If it takes none, it
  // is asked again once the other lane has been read. If there is no other lane, the loop ends.
  using Write = absl::FunctionRef<absl::StatusOr<uint64_t>(uint64_t first, size_t lane, Job& job)>;
  // Takes in the output of a morsel, and returns the item to go on from. An item before the
  // morsel's end is a retry: the loop discards the other lane, and writes from that item in this
  // lane again. The reader must first have mended the cause, as Scan::Recover() does.
  using Read = absl::FunctionRef<absl::StatusOr<uint64_t>(const Morsel& morsel, const Job& job)>;

  Scheduler& scheduler;
  Execution& execution;  // every launch is added to it
  const void* owner;     // see Job::owner
  // Asked before each morsel once there has been a launch, unless it is null or empty.
  const RequestScope::Interruption* interruption = nullptr;
  const void* client = nullptr;  // see Job::client

  // Runs the items from `first` to `end` in one or two lanes. No job is under way when it returns.
  absl::Status Run(uint64_t first, uint64_t end, size_t lanes, Write write, Read read) const;
};

}  // namespace gpuagg::engine
