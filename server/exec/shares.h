#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/data/source.h"
#include "server/scheduler/device_set.h"
#include "server/scheduler/job.h"

namespace gpuagg::engine {

// One device's part of a large scan.
struct Share {
  Needs needs;  // pinned to that device
  // In order. All but the first start at a tile boundary.
  std::vector<RowRange> rows;
  Execution execution;  // once it has run

  DeviceState& device() const { return *needs.device; }
};

// Divides rows among the devices by their speeds. Rows in a pool go to the devices that read that
// pool, and a device that is too slow to help gets none. `rows` are as in a Share, and `passes` is
// how many calls read each.
absl::StatusOr<std::vector<Share>> SplitRows(DeviceSet& devices, const Source& source,
                                             std::span<const RowRange> rows, const Needs& needs,
                                             size_t passes = 1);

// The rows in all the ranges.
uint64_t CountOf(std::span<const RowRange> ranges);

// Runs all shares at once, and learns the devices' speeds from their times. Of several errors, it
// prefers one that is not a device's failure, since running again would not cure that one.
absl::Status RunShares(std::span<Share> shares, absl::FunctionRef<absl::Status(size_t index)> run);

}  // namespace gpuagg::engine
