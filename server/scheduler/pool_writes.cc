#include "server/scheduler/pool_writes.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <utility>

#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/scheduler/awaited_job.h"

namespace gpuagg::engine {
namespace {

// Launches stand still while a pool is written, so it is written a little at a time.
constexpr size_t kMaxWriteBytes = 2 * kMiB;
// A hash table has two entries for each row, and an entry is several times as wide as a narrow row.
constexpr size_t kGroupBytesPerPoolByte = 16;

// A device on trial takes writes too: that is when its pool is filled again.
Needs NeedsToWrite(DeviceSet& devices, int pool) {
  const Needs needs{.pool = pool, .is_trial = true};
  if (!devices.Able(needs).empty()) return needs;
  for (DeviceState& device : devices.all()) {
    if (const Needs pinned = needs.PinnedTo(device); !devices.Able(pinned).empty()) return pinned;
  }
  return needs;
}

using Growth = std::function<absl::StatusOr<bool>(Device&)>;

// Runs `growth` on a dispatcher, so that the watchdog notices a hang. Returns whether the buffer
// has grown.
bool Grow(Scheduler& scheduler, const Needs& needs, int slot, Growth growth) {
  const auto has_grown = std::make_shared<std::atomic<bool>>(false);
  AwaitedJob awaited;
  Job& job = awaited.Begin();
  job.needs = needs;
  job.slot = slot;
  job.buffer_update = [has_grown, growth = std::move(growth)](Device& device, int /*slot*/,
                                                              RevocableAccess& /*access*/) {
    ASSIGN_OR_RETURN(*has_grown, growth(device));
    return absl::OkStatus();
  };
  awaited.Submit(scheduler);
  return awaited.Wait().ok() && *has_grown;
}

// A buffer that cannot grow costs a large GROUP BY more passes, and nothing else.
void GrowGroupBuffers(Scheduler& scheduler, DeviceState& device, size_t pool_bytes) {
  const DeviceInfo& info = device.info;
  const size_t bytes =
      pool_bytes == info.pool.bytes
          ? info.group_buffer_bytes
          : std::min(info.group_buffer_bytes, RoundUp(kGroupBytesPerPoolByte * pool_bytes, kMiB));
  for (int slot = 0; slot < device.group_buffers.slots(); ++slot) {
    if (device.group_buffers.words_of(slot) >= bytes / kWordBytes) continue;
    const auto growth = [slot, bytes](Device& driver) {
      return driver.GrowGroupBuffer(slot, bytes);
    };
    if (!Grow(scheduler, Needs{.is_trial = true}.PinnedTo(device), slot, growth)) return;
    device.group_buffers.Extend(slot, bytes);
  }
}

}  // namespace

absl::Status WritePool(Scheduler& scheduler, int pool, size_t offset, absl::string_view bytes) {
  const size_t step = std::min(kMaxWriteBytes, scheduler.max_block_bytes());
  AwaitedJob awaited;
  for (size_t done = 0; done < bytes.size(); done += step) {
    // The write would wait for that launch, and so hang another part of the device.
    if (IsHung(scheduler.devices(), pool)) return absl::UnavailableError("a launch hangs");
    Job& job = awaited.Begin();
    job.needs = NeedsToWrite(scheduler.devices(), pool);
    job.buffer_update = [at = offset + done, part = bytes.substr(done, step)](
                            Device& device, int slot, RevocableAccess& access) {
      return device.WritePool(slot, at, part, access);
    };
    awaited.Submit(scheduler);
    RETURN_IF_ERROR(awaited.Wait());
  }
  return absl::OkStatus();
}

bool GrowPool(Scheduler& scheduler, int pool, size_t bytes) {
  DeviceSet& devices = scheduler.devices();
  const auto growth = [bytes](Device& device) { return device.GrowPool(bytes); };
  if (IsHung(devices, pool) || !Grow(scheduler, NeedsToWrite(devices, pool), kAnySlot, growth))
    return false;
  for (DeviceState& device : devices.all()) {
    if (device.info.pool.number == pool) GrowGroupBuffers(scheduler, device, bytes);
  }
  return true;
}

bool IsHung(const DeviceSet& devices, int pool) {
  return std::ranges::any_of(devices.all(), [&](const DeviceState& device) {
    return device.info.pool.number == pool && device.hung_launches > 0;
  });
}

std::vector<PoolInfo> RankPools(const DeviceSet& devices) {
  std::vector<PoolInfo> pools;
  std::map<int, double> speeds;
  for (const DeviceState& device : devices.all()) {
    const PoolInfo& pool = device.info.pool;
    if (pool.number == kNoPool) continue;
    if (!speeds.contains(pool.number)) pools.push_back(pool);
    speeds[pool.number] += device.speed;
  }
  std::ranges::stable_sort(pools, std::greater(),
                           [&](const PoolInfo& pool) { return speeds[pool.number]; });
  return pools;
}

}  // namespace gpuagg::engine
