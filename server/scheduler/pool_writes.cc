#include "server/scheduler/pool_writes.h"

#include <algorithm>
#include <map>

#include "server/core/limits.h"
#include "server/core/status.h"
#include "server/scheduler/awaited_job.h"

namespace gpuagg::engine {
namespace {

// Launches stand still while a pool is written, so it is written a little at a time.
constexpr size_t kMaxWriteBytes = 2 * kMiB;

// A device on trial takes writes too: that is when its pool is filled again.
Needs NeedsToWrite(Fleet& fleet, int pool) {
  const Needs needs{.pool = pool, .is_trial = true};
  if (!fleet.Able(needs).empty()) return needs;
  for (Member& member : fleet.members()) {
    if (const Needs pinned = needs.PinnedTo(member); !fleet.Able(pinned).empty()) return pinned;
  }
  return needs;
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
