#include "server/scheduler/pool_writes.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <utility>

#include "server/core/limits.h"
#include "server/core/status.h"
#include "server/scheduler/awaited_job.h"

namespace gpuagg::engine {
namespace {

// Launches stand still while a pool is written, so it is written a little at a time.
constexpr size_t kMaxWriteBytes = 2 * kMiB;
// A hash table has two entries for each row, and an entry is several times as wide as a narrow row.
constexpr size_t kGroupBytesPerPoolByte = 16;

// A device on trial takes writes too: that is when its pool is filled again.
Needs NeedsToWrite(Fleet& fleet, int pool) {
  const Needs needs{.pool = pool, .is_trial = true};
  if (!fleet.Able(needs).empty()) return needs;
  for (Member& member : fleet.members()) {
    if (const Needs pinned = needs.PinnedTo(member); !fleet.Able(pinned).empty()) return pinned;
  }
  return needs;
}

using Growth = std::function<absl::StatusOr<bool>(Device&)>;

// Runs it on a dispatcher, whose watchdog notices a hang. Returns whether the buffer has grown.
bool Grow(Scheduler& scheduler, const Needs& needs, int slot, Growth growth) {
  const auto has_grown = std::make_shared<std::atomic<bool>>(false);
  AwaitedJob awaited;
  Job& job = awaited.Begin();
  job.needs = needs;
  job.slot = slot;
  job.buffer_update = [has_grown, growth = std::move(growth)](Device& device, int /*slot*/,
                                                              Loan& /*loan*/) {
    ASSIGN_OR_RETURN(*has_grown, growth(device));
    return absl::OkStatus();
  };
  awaited.Submit(scheduler);
  return awaited.Wait().ok() && *has_grown;
}

// A buffer that cannot grow costs a large GROUP BY more passes, and nothing else.
void GrowGroupBuffers(Scheduler& scheduler, Member& member, size_t pool_bytes) {
  const DeviceInfo& info = member.info;
  const size_t bytes =
      pool_bytes == info.pool.bytes
          ? info.group_buffer_bytes
          : std::min(info.group_buffer_bytes, RoundUp(kGroupBytesPerPoolByte * pool_bytes, kMiB));
  for (int slot = 0; slot < member.group_buffers.slots(); ++slot) {
    if (member.group_buffers.words_of(slot) >= bytes / kWordBytes) continue;
    const auto growth = [slot, bytes](Device& device) {
      return device.GrowGroupBuffer(slot, bytes);
    };
    if (!Grow(scheduler, Needs{.is_trial = true}.PinnedTo(member), slot, growth)) return;
    member.group_buffers.Extend(slot, bytes);
  }
}

}  // namespace

absl::Status WritePool(Scheduler& scheduler, int pool, size_t offset, absl::string_view bytes) {
  const size_t step = std::min(kMaxWriteBytes, scheduler.max_block_bytes());
  AwaitedJob awaited;
  for (size_t done = 0; done < bytes.size(); done += step) {
    // The write would wait for that launch, and so hang another part of the device.
    if (IsHung(scheduler.fleet(), pool)) return absl::UnavailableError("a launch hangs");
    Job& job = awaited.Begin();
    job.needs = NeedsToWrite(scheduler.fleet(), pool);
    job.buffer_update = [at = offset + done, part = bytes.substr(done, step)](
                            Device& device, int slot, Loan& loan) {
      return device.WritePool(slot, at, part, loan);
    };
    awaited.Submit(scheduler);
    RETURN_IF_ERROR(awaited.Wait());
  }
  return absl::OkStatus();
}

bool GrowPool(Scheduler& scheduler, int pool, size_t bytes) {
  Fleet& fleet = scheduler.fleet();
  const auto growth = [bytes](Device& device) { return device.GrowPool(bytes); };
  if (IsHung(fleet, pool) || !Grow(scheduler, NeedsToWrite(fleet, pool), kAnySlot, growth))
    return false;
  for (Member& member : fleet.members()) {
    if (member.info.pool.number == pool) GrowGroupBuffers(scheduler, member, bytes);
  }
  return true;
}

bool IsHung(const Fleet& fleet, int pool) {
  return std::ranges::any_of(fleet.members(), [&](const Member& member) {
    return member.info.pool.number == pool && member.hung_launches > 0;
  });
}

std::vector<PoolInfo> RankPools(const Fleet& fleet) {
  std::vector<PoolInfo> pools;
  std::map<int, double> speeds;
  for (const Member& member : fleet.members()) {
    const PoolInfo& pool = member.info.pool;
    if (pool.number == kNoPool) continue;
    if (!speeds.contains(pool.number)) pools.push_back(pool);
    speeds[pool.number] += member.speed;
  }
  std::ranges::stable_sort(pools, std::greater(),
                           [&](const PoolInfo& pool) { return speeds[pool.number]; });
  return pools;
}

}  // namespace gpuagg::engine
