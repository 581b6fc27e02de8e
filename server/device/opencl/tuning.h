#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "server/compiler/cost.h"
#include "server/device/block.h"

namespace gpuagg::engine {

// The shape of the kernel on one device; kernels/vm/machine.cl explains the first three.
struct Tuning {
  // With fewer segments than this, work-groups are plentiful and a team is quicker.
  static constexpr size_t kMinSoloSegments = 32;

  size_t group_size = 1;
  size_t tile_rows = 64;
  size_t cache_words = 0;
  // A CPU fetches a tile's entries ahead from any larger table.
  size_t core_cache_words = size_t{64} << 10;

  // A segment with more rows than this gets a team; so does one of a few, however small.
  size_t max_solo_rows = 0;
  // Work-groups that a compute unit should have to choose from.
  size_t groups_per_compute_unit = 1;
  size_t min_segment_rows = 1;
  int slots = 1;
  // Enough for a launch of the smallest calls to fill the device.
  size_t arena_bytes = 0;

  // What a scan may cost on the generic kernel before one is compiled for it.
  uint64_t patience_nanoseconds = 0;

  bool has_teams() const { return cache_words > 0; }
  // See IS_LEAN in kernels/vm/machine.cl.
  bool has_lean_kernel() const { return group_size > 1; }
  bool WantsTeam(size_t rows, const Block::TaskRef& task) const {
    const bool is_too_costly_alone = rows > tile_rows && rows * task.row_cost > kGpuItemCost;
    return has_teams() && (task.shares_words || task.segment_count < kMinSoloSegments ||
                           rows > max_solo_rows || is_too_costly_alone);
  }
};

struct Capabilities {
  size_t max_work_group_size = 1;
  size_t local_memory_bytes = 0;
  bool has_fp64 = false;
  bool has_int64_atomics = false;
  bool is_nvidia = false;
};

Tuning CpuTuning();
Tuning GpuTuning(const Capabilities& capabilities);

std::string BuildOptions(const Tuning& tuning, const Capabilities& capabilities);

}  // namespace gpuagg::engine
