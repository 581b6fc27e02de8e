#include "server/device/opencl/tuning.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "server/base/limits.h"

namespace gpuagg::engine {

Tuning CpuTuning() {
  return {.group_size = 1,
          .tile_rows = 64,
          .groups_per_compute_unit = 1,
          .min_segment_rows = 16 * 1024,
          .slots = 2,
          .arena_bytes = 16 * kMiB,
          .compile_after_nanoseconds = 200'000'000};
}

Tuning GpuTuning(const DeviceInfo& device) {
  // Drivers keep a little local memory for themselves.
  const size_t cache_bytes = std::min(device.local_memory_bytes - kKiB, 40 * kKiB);
  Tuning tuning{.group_size = std::bit_floor(std::min<size_t>(device.max_work_group_size, 256)),
                .tile_rows = 8,
                .cache_words = device.has_int64_atomics ? cache_bytes / kWordBytes : 0,
                .max_solo_rows = 64,
                .groups_per_compute_unit = 4,
                .slots = 4,
                .arena_bytes = 32 * kMiB,
                .compile_after_nanoseconds = 20'000'000};
  tuning.min_segment_rows = tuning.has_teams() ? 2 * tuning.group_size * tuning.tile_rows : 256;
  return tuning;
}

std::string BuildOptions(const Tuning& tuning, bool has_fp64, bool is_nvidia) {
  // A CPU prefetches a tile's entries from any group table that is larger than this.
  constexpr size_t kCoreCacheWords = size_t{64} << 10;
  return absl::StrCat("-cl-std=CL1.2 -DGROUP_SIZE=", tuning.group_size,
                      " -DTILE_ROWS=", tuning.tile_rows, " -DCACHE_WORDS=", tuning.cache_words,
                      " -DCORE_CACHE_WORDS=", kCoreCacheWords, " -DHAS_FP64=", has_fp64 ? 1 : 0,
                      " -DVOLATILE_IS_ATOMIC=", is_nvidia ? 1 : 0);
}

}  // namespace gpuagg::engine
