#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <span>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/synchronization/mutex.h"
#include "server/scheduler/worker_pool.h"

namespace gpuagg::engine {

class Scheduler;
struct Rider;

// Lets the calls that wait for the same rows of a table read them once between them. It works like
// a group commit: whoever finds no pass under way leads one, for all who are waiting. Thread-safe.
class SharedScans {
 public:
  explicit SharedScans(Scheduler& scheduler) : scheduler_(scheduler) {}

  // A pass lasts as long as all its calls take, so a query shares one only with queries of about
  // its own cost for a row. Past this cost, its calls share a pass only with each other.
  static constexpr uint64_t kMaxSharedRowCost = 1024;

  // Sets the outcomes of one query's riders, which read the same rows at `row_cost` between them.
  // Blocks.
  void Run(std::span<Rider> riders, uint64_t row_cost);

 private:
  struct Caller {
    std::span<Rider> riders;
    uint64_t row_cost = 0;
    size_t unreleased = 0;
    bool must_lead = false;
    bool is_in_pass = false;
    absl::CondVar wake;
  };
  // Callers share a pass if they agree in all of this.
  struct Line {
    const void* table;  // its version
    uint64_t first_row;
    uint64_t rows;
    bool is_kept_for_fp64;
    bool is_cheap;
    const void* sole_query;  // null if any may join

    auto operator<=>(const Line&) const = default;
  };

  using Lines = std::map<Line, std::vector<Caller*>>;

  bool IsLong(const Line& line, std::span<Caller* const> callers);
  // Runs a pass, and then makes the next in line the leader.
  void RunPass(Lines::iterator line, std::span<Caller* const> callers);
  // Waits until the caller is served or must lead. One that is interrupted leaves the line.
  void AwaitTurn(Caller& caller, std::vector<Caller*>& line) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns the callers of the riders that it has not released, once for each. An exception would
  // leave them waiting for good.
  std::vector<Caller*> Lead(std::span<Caller* const> callers) noexcept;
  void Release(Caller& caller);

  Scheduler& scheduler_;
  absl::Mutex mutex_;
  // Has an entry for as long as a pass over those rows is under way.
  Lines waiting_ ABSL_GUARDED_BY(mutex_);
  // A long pass runs here, so that its leader can be cancelled or time out while the others go on.
  WorkerPool long_passes_{std::numeric_limits<size_t>::max()};
};

}  // namespace gpuagg::engine
