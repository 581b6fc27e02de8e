#include "server/scheduler/shared_scans.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "server/scheduler/rider.h"
#include "server/scheduler/scheduler.h"
#include "server/scheduler/shared_pass.h"

namespace gpuagg::engine {

void SharedScans::Run(std::span<Rider> riders) {
  const RiderPlan& plan = *riders[0].plan;
  const Rows rows{plan.query->table.get(), plan.rows.first, plan.rows.count};
  Caller caller{.riders = riders, .unreleased = riders.size()};

  const absl::MutexLock lock(&mutex_);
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
  Lead(callers);
  mutex_.Lock();
  if (waiting.empty()) {
    waiting_.erase(lane);
  } else {
    waiting[0]->must_lead = true;
    waiting[0]->wake.Signal();
  }
}

void SharedScans::Lead(std::span<Caller* const> callers) {
  std::vector<Rider*> riders;
  absl::flat_hash_map<const Rider*, Caller*> caller_of;
  for (Caller* caller : callers) {
    for (Rider& rider : caller->riders) caller_of[riders.emplace_back(&rider)] = caller;
  }
  RunSharedPass(scheduler_, riders, [&](Rider& rider) {
    Caller& caller = *caller_of[&rider];
    const absl::MutexLock lock(&mutex_);
    if (--caller.unreleased == 0) caller.wake.Signal();
  });
}

}  // namespace gpuagg::engine
