#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/synchronization/mutex.h"
#include "absl/time/time.h"
#include "server/base/worker_pool.h"
#include "server/exec/shared_scan_call.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {

// Lets the calls that wait for the same rows of a table read them once between them. It works like
// a group commit: whoever finds no pass under way leads one, for all who are waiting.
//
// A pass is crowded if it is long, and its callers together cost more than kMaxSharedRowCost. Later
// callers wait only briefly for such a pass, and a stream that crowds one by itself gets a pass of
// its own. Thread-safe.
class SharedScans {
 public:
  explicit SharedScans(Scheduler& scheduler) : scheduler_(scheduler) {}

  // A pass lasts as long as all its calls take, so a query shares one only with queries of about
  // its own cost for a row. Past this cost, its calls share a pass only with each other.
  static constexpr uint64_t kMaxSharedRowCost = 1024;

  // Sets the outcomes of the query's calls, which together cost `row_cost` for each row. Blocks.
  void Run(SharedScanQuery& query, uint64_t row_cost);

 private:
  // A thread in Run().
  struct Caller {
    SharedScanQuery& query;
    std::span<SharedScanCall* const> calls;
    const void* client = nullptr;
    uint64_t row_cost = 0;  // of each call, if it ran alone
    size_t unreleased = 0;  // of its calls
    bool must_lead = false;
    bool is_in_pass = false;
    absl::CondVar wake;
  };
  // Callers share a pass if they agree in all of this.
  struct QueueKey {
    const void* table;  // its version
    uint64_t first_row;
    uint64_t rows;
    bool is_kept_for_fp64;
    bool is_cheap;
    const void* sole_query;  // null if any may join

    auto operator<=>(const QueueKey&) const = default;
  };

  struct Queue {
    std::vector<Caller*> waiting;
    uint64_t pass = 0;  // the number of the pass that they wait for; 0 if one of them must lead
    absl::Time wait_until = absl::InfiniteFuture();
  };

  // Takes these calls of the query through one pass.
  void RunCalls(SharedScanQuery& shared, std::span<SharedScanCall* const> calls, uint64_t row_cost);
  static uint64_t RowCostOf(std::span<Caller* const> callers);
  bool IsLong(const QueueKey& key, std::span<Caller* const> callers);
  bool IsCrowded(const QueueKey& key, std::span<Caller* const> callers);
  // Removes from `waiting` the callers of the pass that its first leads, and returns them.
  std::vector<Caller*> TakeCallers(const QueueKey& key, std::vector<Caller*>& waiting);
  // Runs a pass. If the queue still waits for it, the first in the queue then leads the next.
  // An exception would leave the callers waiting for good.
  void RunPass(const QueueKey& key, uint64_t pass, std::span<Caller* const> callers) noexcept;
  static void AppointLeader(Queue& queue);
  // Waits until the caller is served or must lead. A caller that is interrupted leaves the queue.
  void AwaitTurn(Caller& caller, Queue& queue) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Release(Caller& caller);

  Scheduler& scheduler_;
  absl::Mutex mutex_;
  // Has an entry for as long as the latest pass over those rows is under way.
  std::map<QueueKey, Queue> queues_ ABSL_GUARDED_BY(mutex_);
  uint64_t passes_ ABSL_GUARDED_BY(mutex_) = 0;
  // A long pass runs here, so that its leader can be cancelled or time out while the others go on.
  WorkerPool long_passes_;
};

// Reads once the rows that all the calls want, and sets their outcomes. Every morsel serves all the
// calls. Those with the same bytecode are fused into one task, which loads each tile only once.
// See fused_calls.h.
//
// `release` is called once for each call, by one thread at a time, and early if the call fails. The
// pass does not touch the call after that. Blocks.
void RunSharedPass(Scheduler& scheduler, std::span<SharedScanCall* const> calls,
                   absl::FunctionRef<void(SharedScanCall&)> release);

}  // namespace gpuagg::engine
