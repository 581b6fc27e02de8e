#include "server/device/opencl/sizing.h"

#include <algorithm>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "server/base/limits.h"
#include "server/device/opencl/packer.h"

namespace gpuagg::engine {
namespace {

constexpr uint64_t kMaxGroupBufferBytes = 2 * kGiB;
constexpr uint64_t kSmallBufferBytes = 256 * kMiB;
constexpr uint64_t kFirstPoolBytes = 16 * kMiB;

uint64_t WholePages(uint64_t bytes) { return bytes - bytes % (4 * kKiB); }

absl::Status CheckSizes(const DeviceInfo& info, uint64_t most) {
  for (const auto& [flag, bytes, overhead] :
       {std::tuple("--arena-bytes", info.arena_bytes, Packer::kOverheadBytes),
        std::tuple("--group-buffer-bytes", info.group_buffer_bytes, size_t{0}),
        std::tuple("--pool-bytes", info.pool.bytes, size_t{kernels::kTileSlackBytes})}) {
    if (bytes + overhead <= most) continue;
    return absl::InvalidArgumentError(absl::StrCat("its buffers are too small for ", flag, " ",
                                                   bytes, "; the most is ", most - overhead));
  }
  return absl::OkStatus();
}

}  // namespace

// By default the arenas take at most a sixteenth of the memory, the group buffers an eighth and the
// pool half. A pool that doubles needs another quarter while it is copied.
absl::Status SizeBuffers(const DeviceMemory& memory, const DeviceOptions& options,
                         DevicePlan& plan) {
  DeviceInfo& info = plan.info;
  const uint64_t total =
      memory.is_unified ? std::min(info.memory_bytes, options.host_bytes) : info.memory_bytes;
  const uint64_t per_slot = total / info.slots / options.sub_devices;
  // With room for what a buffer needs beyond its nominal size.
  uint64_t largest = memory.max_buffer_bytes - std::min(kMiB, memory.max_buffer_bytes / 2);
  if (options.is_small) largest = std::min(largest, kSmallBufferBytes);
  // A CPU's buffers are ordinary memory, whose pages cost nothing until they are written.
  const bool is_pageable = plan.shares_host_memory && info.kind == "cpu";

  info.arena_bytes = options.arena_bytes > 0
                         ? options.arena_bytes
                         : WholePages(std::min({plan.tuning.arena_bytes, per_slot / 32, largest}));
  info.group_buffer_bytes =
      options.group_buffer_bytes > 0
          ? options.group_buffer_bytes
          : WholePages(std::min({kMaxGroupBufferBytes, per_slot / 8, largest}));
  // A pinned pool stays in the host's memory when its tables are dropped, so it is kept smaller.
  const bool pins_pool = memory.is_unified && !is_pageable;
  const uint64_t pool_room = pins_pool ? std::min(total / 2, options.host_bytes / 4) : total / 2;
  info.pool.bytes = options.pool_bytes.value_or(WholePages(std::min(pool_room, largest)));
  info.pool.first_bytes = kFirstPoolBytes;
  info.pool.is_pageable = is_pageable;
  // Group buffers grow with the pool, so without one that can, they start at their full size.
  if (options.group_buffer_bytes == 0 && !is_pageable && info.pool.bytes > kFirstPoolBytes) {
    info.first_group_buffer_bytes =
        options.is_small ? info.group_buffer_bytes : WholePages(info.group_buffer_bytes / 8);
  }

  // Staged arenas have a copy on each side.
  const size_t arenas = memory.is_unified && plan.memory == MemoryMode::kStaged ? 4 : 2;
  info.host_bytes =
      info.slots * (arenas * info.arena_bytes + (memory.is_unified ? info.group_buffer_bytes : 0)) +
      (pins_pool ? info.pool.bytes / options.sub_devices : 0);
  return CheckSizes(info, memory.max_buffer_bytes);
}

}  // namespace gpuagg::engine
