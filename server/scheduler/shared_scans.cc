#include "server/scheduler/shared_scans.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/time/clock.h"
#include "server/core/request_scope.h"
#include "server/scheduler/launch_budget.h"
#include "server/scheduler/rider.h"
#include "server/scheduler/scheduler.h"
#include "server/scheduler/shared_pass.h"

namespace gpuagg::engine {
namespace {

constexpr uint64_t kMaxCheapRowCost = 128;
constexpr uint64_t kMaxBudgetsOfShortPass = 16;
constexpr absl::Duration kPollInterval = absl::Milliseconds(50);
// A shorter wait would split up the passes of a busy dashboard on a CPU.
constexpr absl::Duration kMaxWaitForCrowdedPass = absl::Milliseconds(250);

}  // namespace

void SharedScans::Run(std::span<Rider> riders, uint64_t row_cost) {
  // A leader works for other requests too: its own must neither stop the pass nor pay for it.
  const RequestScope::Entry no_request(nullptr);
  const RiderPlan& plan = *riders[0].plan;
  const bool is_apart = !scheduler_.fleet().MayJoin({}, {.fp64 = plan.alone.needs_fp64});
  const Line line{.table = plan.query->table.get(),
                  .first_row = plan.rows.first,
                  .rows = plan.rows.count,
                  .is_kept_for_fp64 = is_apart,
                  .is_cheap = row_cost <= kMaxCheapRowCost,
                  .sole_query = row_cost > kMaxSharedRowCost ? plan.query : nullptr};
  Caller caller{.riders = riders,
                .client = plan.query->client,
                .row_cost = row_cost,
                .unreleased = riders.size()};

  const absl::MutexLock lock(&mutex_);
  const auto [entry, is_first] = lines_.try_emplace(line);
  LineState& state = entry->second;
  state.waiting.push_back(&caller);
  caller.must_lead = is_first;
  AwaitTurn(caller, state);
  if (!caller.must_lead) return;

  const std::vector<Caller*> callers = TakeCallers(line, state.waiting);
  const uint64_t pass = state.pass = ++passes_;
  state.wait_until =
      IsCrowded(line, callers) ? absl::Now() + kMaxWaitForCrowdedPass : absl::InfiniteFuture();
  if (scheduler_.coalesces() && !state.waiting.empty()) AppointLeader(state);
  for (Caller* taken : callers) taken->is_in_pass = true;
  mutex_.Unlock();
  const auto run_pass = [this, line, pass, callers] { RunPass(line, pass, callers); };
  const bool runs_apart =
      callers.size() > 1 && IsLong(line, callers) && long_passes_.Run(run_pass).ok();
  if (!runs_apart) run_pass();
  mutex_.Lock();
  while (caller.unreleased > 0) caller.wake.Wait(&mutex_);
}

uint64_t SharedScans::RowCostOf(std::span<Caller* const> callers) {
  uint64_t row_cost = 0;
  for (const Caller* caller : callers) row_cost += caller->row_cost;
  return row_cost;
}

bool SharedScans::IsLong(const Line& line, std::span<Caller* const> callers) {
  const uint64_t budget = LaunchBudget::OfFastest(scheduler_.fleet(), {}).total();
  return line.rows * RowCostOf(callers) > kMaxBudgetsOfShortPass * budget;
}

bool SharedScans::IsCrowded(const Line& line, std::span<Caller* const> callers) {
  return line.sole_query == nullptr && RowCostOf(callers) > kMaxSharedRowCost &&
         IsLong(line, callers);
}

std::vector<SharedScans::Caller*> SharedScans::TakeCallers(const Line& line,
                                                           std::vector<Caller*>& waiting) {
  auto end = scheduler_.coalesces() ? waiting.end() : waiting.begin() + 1;
  if (scheduler_.coalesces() && IsCrowded(line, waiting)) {
    absl::flat_hash_map<const void*, uint64_t> costs;
    for (const Caller* caller : waiting) costs[caller->client] += caller->row_cost;
    const auto is_heavy = [&](const void* client) { return costs.at(client) > kMaxSharedRowCost; };
    const void* leader = waiting[0]->client;
    end = std::stable_partition(waiting.begin(), end, [&](const Caller* caller) {
      return caller->client == leader || (!is_heavy(leader) && !is_heavy(caller->client));
    });
  }
  std::vector<Caller*> callers(waiting.begin(), end);
  waiting.erase(waiting.begin(), end);
  return callers;
}

void SharedScans::AppointLeader(LineState& state) {
  state.pass = 0;
  state.waiting[0]->must_lead = true;
  state.waiting[0]->wake.Signal();
}

void SharedScans::RunPass(const Line& line, uint64_t pass, std::span<Caller* const> callers) {
  const std::vector<Caller*> served = Lead(callers);
  absl::ReleasableMutexLock lock(&mutex_);
  if (const auto entry = lines_.find(line); entry != lines_.end() && entry->second.pass == pass) {
    if (entry->second.waiting.empty()) {
      lines_.erase(entry);
    } else {
      AppointLeader(entry->second);
    }
  }
  lock.Release();
  // Waking them all takes long enough for the device to miss it, so the next pass has started.
  for (Caller* done : served) Release(*done);
}

void SharedScans::AwaitTurn(Caller& caller, LineState& state) {
  const auto must_wait = [&] { return caller.unreleased > 0 && !caller.must_lead; };
  while (must_wait()) {
    const bool timed_out = caller.wake.WaitWithTimeout(&mutex_, kPollInterval);
    // A pass checks its own riders for interruptions.
    if (!timed_out || caller.is_in_pass || !must_wait()) continue;
    if (&caller == state.waiting[0] && absl::Now() > state.wait_until) return AppointLeader(state);
    const Query& query = *caller.riders[0].plan->query;
    mutex_.Unlock();
    const absl::Status interruption = query.CheckInterruption();
    mutex_.Lock();
    if (interruption.ok() || caller.is_in_pass || !must_wait()) continue;
    std::erase(state.waiting, &caller);
    for (Rider& rider : caller.riders) rider.status = interruption;
    return;
  }
}

void SharedScans::Release(Caller& caller) {
  const absl::MutexLock lock(&mutex_);
  if (--caller.unreleased == 0) caller.wake.Signal();
}

std::vector<SharedScans::Caller*> SharedScans::Lead(std::span<Caller* const> callers) noexcept {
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
