#pragma once

#include <cstddef>
#include <cstdint>

#include "server/compiler/cost.h"
#include "server/device/block.h"

namespace gpuagg::engine {

// The shape of the kernel on one device. A *team* is a work-group that shares one segment, and a
// *solo* segment is run by one work-item.
struct Tuning {
  // With fewer segments than this, work-groups are plentiful and a team is quicker.
  static constexpr size_t kMinSoloSegments = 32;

  // kernels/vm/machine.cl explains these three.
  size_t group_size = 1;
  size_t tile_rows = 64;
  size_t cache_words = 0;

  // A segment with more rows than this gets a team.
  size_t max_solo_rows = 0;
  // Work-groups that a compute unit should have to choose from.
  size_t groups_per_compute_unit = 1;
  size_t min_segment_rows = 1;
  int slots = 1;
  // Enough for a launch of the smallest calls to fill the device.
  size_t arena_bytes = 0;
  // Enough for the groups of a launch of a few milliseconds.
  size_t scratch_bytes = 0;

  // The time that a scan must have spent on the generic kernel to be given a specialised one.
  uint64_t compile_after_nanoseconds = 0;

  bool has_teams() const { return cache_words > 0; }
  // See IS_LEAN in kernels/vm/machine.cl.
  bool has_lean_kernel() const { return group_size > 1; }
  bool WantsTeam(size_t rows, const Block::TaskRef& task) const {
    const bool is_too_costly_alone = rows > tile_rows && rows * task.row_cost > kGpuItemCost;
    return has_teams() && (task.shares_words || task.segment_count < kMinSoloSegments ||
                           rows > max_solo_rows || is_too_costly_alone);
  }
};

}  // namespace gpuagg::engine
