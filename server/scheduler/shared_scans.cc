#include "server/scheduler/shared_scans.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "server/scheduler/rider.h"
#include "server/scheduler/scheduler.h"
#include "server/scheduler/shared_pass.h"

namespace gpuagg::engine {

void SharedScans::Run(std::span<Rider> riders) {
  const RiderPlan& plan = *riders[0].plan;
  const bool is_apart = !scheduler_.fleet().MayJoin({}, {.fp64 = plan.alone.needs_fp64});
  const Rows rows{plan.query->table.get(), plan.rows.first, plan.rows.count, is_apart};
  Caller caller{.riders = riders, .unreleased = riders.size()};

  absl::ReleasableMutexLock lock(&mutex_);
  const auto [lane, is_first] = waiting_.try_emplace(rows);
  std::vector<Caller*>& waiting = lane->second;
  waiting.push_back(&caller);
  caller.must_lead = is_first;
  while (caller.unreleased > 0 && !caller.must_lead) caller.wake.Wait(&mutex_);
  if (!caller.must_lead) return;

  // The leader is always the first in line.
  const auto end = scheduler_.coalesces() ? waiting.end() : waiting.begin() + 1;
  const std::vector<Caller*> callers(waiting.begin(), end);
  waiting.erase(waiting.begin(), end);
  mutex_.Unlock();
  const std::vector<Caller*> served = Lead(callers);
  mutex_.Lock();
  if (waiting.empty()) {
    waiting_.erase(lane);
  } else {
    waiting[0]->must_lead = true;
    waiting[0]->wake.Signal();
  }
  lock.Release();
  // Waking them all takes long enough for the device to miss it, so the next pass has started.
  for (Caller* done : served) Release(*done);
}

void SharedScans::Release(Caller& caller) {
  const absl::MutexLock lock(&mutex_);
  if (--caller.unreleased == 0) caller.wake.Signal();
}

std::vector<SharedScans::Caller*> SharedScans::Lead(std::span<Caller* const> callers) {
  std::vector<Rider*> riders;
  absl::flat_hash_map<const Rider*, Caller*> caller_of;
  for (Caller* caller : callers) {
    for (Rider& rider : caller->riders) caller_of[riders.emplace_back(&rider)] = caller;
  }
  absl::Mutex served_mutex;
  std::vector<Caller*> served;
  RunSharedPass(scheduler_, riders, [&](Rider& rider) {
    Caller& caller = *caller_of.at(&rider);
    if (!rider.status.ok() || rider.has_outliers) return Release(caller);
    const absl::MutexLock lock(&served_mutex);
    served.push_back(&caller);
  });
  return served;
}

}  // namespace gpuagg::engine
