#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/core/source.h"
#include "server/scheduler/fleet.h"

namespace gpuagg::engine {

// One device's part of a large scan.
struct Share {
  Needs needs;  // pinned to that device
  // In order. All but the first start at a tile boundary.
  std::vector<RowRange> rows;
  // The time that its kernels took, once it has run.
  uint64_t kernel_nanoseconds = 0;

  Member& member() const { return *needs.member; }
};

// Gives the rows of a pool to the devices that read it, and the others to all, by speed. A device
// that is too slow to help gets none. `rows` are as in a Share. `passes` is how often each is run.
absl::StatusOr<std::vector<Share>> SplitRows(Fleet& fleet, const Source& source,
                                             std::span<const RowRange> rows, const Needs& needs,
                                             size_t passes = 1);

// Runs each share on a thread of its own, the first on this one, and learns the devices' speeds
// from them. Of several errors, it returns one that running again would not cure.
absl::Status RunShares(std::span<Share> shares, absl::FunctionRef<absl::Status(size_t index)> run);

}  // namespace gpuagg::engine
