#include "server/exec/shared_scans.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/time/clock.h"
#include "server/base/request_scope.h"
#include "server/scheduler/launch_budget.h"

namespace gpuagg::engine {
namespace {

constexpr uint64_t kMaxCheapRowCost = 128;
constexpr uint64_t kMaxBudgetsOfShortPass = 16;
constexpr absl::Duration kPollInterval = absl::Milliseconds(50);
// A shorter wait would split up the passes of a busy dashboard on a CPU.
constexpr absl::Duration kMaxWaitForCrowdedPass = absl::Milliseconds(250);
// Beyond the first, this many calls of one shape cost no more than one call, thanks to their index.
constexpr uint64_t kIndexedCallsPerRowCost = 16;

}  // namespace

void SharedScans::Run(SharedScanQuery& shared, uint64_t row_cost) {
  std::vector<SharedScanCall*> calls;
  calls.reserve(shared.calls.size());
  for (SharedScanCall& call : shared.calls) calls.push_back(&call);
  RunCalls(shared, calls, row_cost);

  std::erase_if(calls, [](const auto* call) { return !call->status.ok() || !call->shares_fault; });
  for (SharedScanCall* call : calls) call->RestartWithoutIndex();
  if (!calls.empty()) RunCalls(shared, calls, row_cost);
}

void SharedScans::RunCalls(SharedScanQuery& shared, std::span<SharedScanCall* const> calls,
                           uint64_t row_cost) {
  // A leader works for other requests too: its own must neither stop the pass nor pay for it.
  const RequestScope::Entry no_request(nullptr);
  const Query& query = shared.scan.query();
  const bool is_apart =
      !scheduler_.devices().MayJoin({}, {.fp64 = shared.scan.program().needs_fp64});
  const QueueKey key{.table = query.table.get(),
                     .first_row = shared.rows.first,
                     .rows = shared.rows.count,
                     .is_kept_for_fp64 = is_apart,
                     .is_cheap = row_cost <= kMaxCheapRowCost,
                     .sole_query = row_cost > kMaxSharedRowCost ? &query : nullptr};
  Caller caller{.query = shared,
                .calls = calls,
                .client = query.client,
                .row_cost = DivideUp(row_cost, shared.calls.size()),
                .unreleased = calls.size()};

  const absl::MutexLock lock(&mutex_);
  const auto [entry, is_first] = queues_.try_emplace(key);
  Queue& queue = entry->second;
  queue.waiting.push_back(&caller);
  caller.must_lead = is_first;
  AwaitTurn(caller, queue);
  if (!caller.must_lead) return;

  const std::vector<Caller*> callers = TakeCallers(key, queue.waiting);
  const uint64_t pass = queue.pass = ++passes_;
  queue.wait_until =
      IsCrowded(key, callers) ? absl::Now() + kMaxWaitForCrowdedPass : absl::InfiniteFuture();
  if (scheduler_.coalesces() && !queue.waiting.empty()) AppointLeader(queue);
  for (Caller* taken : callers) taken->is_in_pass = true;
  mutex_.Unlock();
  const auto run_pass = [this, key, pass, callers] { RunPass(key, pass, callers); };
  const bool runs_apart =
      callers.size() > 1 && IsLong(key, callers) && long_passes_.Run(run_pass).ok();
  if (!runs_apart) run_pass();
  mutex_.Lock();
  while (caller.unreleased > 0) caller.wake.Wait(&mutex_);
}

uint64_t SharedScans::RowCostOf(std::span<Caller* const> callers) {
  uint64_t row_cost = 0;
  absl::flat_hash_set<size_t> shapes;
  for (const Caller* caller : callers) {
    for (const SharedScanCall* call : caller->calls) {
      const bool is_indexed = call->shape && !shapes.insert(*call->shape).second;
      row_cost += DivideUp(caller->row_cost, is_indexed ? kIndexedCallsPerRowCost : 1);
    }
  }
  return row_cost;
}

bool SharedScans::IsLong(const QueueKey& key, std::span<Caller* const> callers) {
  const uint64_t budget = LaunchBudget::OfFastest(scheduler_.devices(), {}).total();
  return key.rows * RowCostOf(callers) > kMaxBudgetsOfShortPass * budget;
}

bool SharedScans::IsCrowded(const QueueKey& key, std::span<Caller* const> callers) {
  return key.sole_query == nullptr && RowCostOf(callers) > kMaxSharedRowCost &&
         IsLong(key, callers);
}

std::vector<SharedScans::Caller*> SharedScans::TakeCallers(const QueueKey& key,
                                                           std::vector<Caller*>& waiting) {
  auto end = scheduler_.coalesces() ? waiting.end() : waiting.begin() + 1;
  if (scheduler_.coalesces() && IsCrowded(key, waiting)) {
    absl::flat_hash_map<const void*, std::vector<Caller*>> by_client;
    for (Caller* caller : waiting) by_client[caller->client].push_back(caller);
    absl::flat_hash_map<const void*, uint64_t> costs;
    for (const auto& [client, own] : by_client) costs[client] = RowCostOf(own);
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

void SharedScans::AppointLeader(Queue& queue) {
  queue.pass = 0;
  queue.waiting[0]->must_lead = true;
  queue.waiting[0]->wake.Signal();
}

void SharedScans::RunPass(const QueueKey& key, uint64_t pass,
                          std::span<Caller* const> callers) noexcept {
  std::vector<SharedScanCall*> calls;
  absl::flat_hash_map<const SharedScanQuery*, Caller*> caller_of;
  for (Caller* caller : callers) {
    caller_of[&caller->query] = caller;
    calls.insert(calls.end(), caller->calls.begin(), caller->calls.end());
  }
  // A call that ends early is released at once. This lists the caller of each of the others.
  std::vector<Caller*> served;
  RunSharedPass(scheduler_, calls, [&](SharedScanCall& call) {
    Caller& caller = *caller_of.at(call.query);
    call.must_leave() ? Release(caller) : served.push_back(&caller);
  });
  absl::ReleasableMutexLock lock(&mutex_);
  if (const auto entry = queues_.find(key); entry != queues_.end() && entry->second.pass == pass) {
    if (entry->second.waiting.empty()) {
      queues_.erase(entry);
    } else {
      AppointLeader(entry->second);
    }
  }
  lock.Release();
  // Waking them all would leave the device idle, so it comes after the next pass has a leader.
  for (Caller* done : served) Release(*done);
}

void SharedScans::AwaitTurn(Caller& caller, Queue& queue) {
  const auto must_wait = [&] { return caller.unreleased > 0 && !caller.must_lead; };
  while (must_wait()) {
    const bool timed_out = caller.wake.WaitWithTimeout(&mutex_, kPollInterval);
    // A pass checks its own calls for interruptions.
    if (!timed_out || caller.is_in_pass || !must_wait()) continue;
    if (&caller == queue.waiting[0] && absl::Now() > queue.wait_until) return AppointLeader(queue);
    const Query& query = caller.query.scan.query();
    mutex_.Unlock();
    const absl::Status interruption = query.CheckInterruption();
    mutex_.Lock();
    if (interruption.ok() || caller.is_in_pass || !must_wait()) continue;
    std::erase(queue.waiting, &caller);
    for (SharedScanCall* call : caller.calls) call->status = interruption;
    return;
  }
}

void SharedScans::Release(Caller& caller) {
  const absl::MutexLock lock(&mutex_);
  if (--caller.unreleased == 0) caller.wake.Signal();
}

}  // namespace gpuagg::engine
