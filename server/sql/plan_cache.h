#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/base/limits.h"
#include "server/compiler/prepared_plan.h"
#include "server/sql/planner.h"

namespace gpuagg::engine {

struct StatementHash {
  size_t operator()(const Statement& statement) const;
};
struct StatementEqual {
  bool operator()(const Statement& a, const Statement& b) const;
};

// Keeps the plans that were used last, since parsing costs more than running a small request.
// Thread-safe.
class PlanCache {
 public:
  using PlanPointer = std::shared_ptr<const PreparedPlan>;

  // The capacity bounds the memory of plans and their statements. A plan that would take more than
  // a quarter of it is not cached.
  static constexpr size_t kDefaultCapacityBytes = 32 * kMiB;

  // One thread's small cache in front of the shared one. A hit in it takes no lock.
  class Front {
   public:
    explicit Front(PlanCache& cache) : cache_(cache) {}

    absl::StatusOr<PlanPointer> Get(const Statement& statement);

   private:
    PlanCache& cache_;
    absl::flat_hash_map<Statement, PlanPointer, StatementHash, StatementEqual> plans_;
    size_t bytes_ = 0;
  };

  explicit PlanCache(const Limits& limits, size_t capacity_bytes = kDefaultCapacityBytes)
      : limits_(limits), capacity_bytes_(capacity_bytes) {}

  // Returns the cached plan, or makes it. The RequestScope is charged only while the plan is made.
  // The caller must charge for the plan while using it, since it may be evicted meanwhile.
  absl::StatusOr<PlanPointer> Get(const Statement& statement);

  uint64_t plans_made() const;

 private:
  struct Entry {
    PlanPointer plan;
    size_t bytes;
    std::list<const Statement*>::iterator use;
  };

  const Limits& limits_;
  const size_t capacity_bytes_;
  mutable absl::Mutex mutex_;
  absl::node_hash_map<Statement, Entry, StatementHash, StatementEqual> entries_
      ABSL_GUARDED_BY(mutex_);
  std::list<const Statement*> uses_ ABSL_GUARDED_BY(mutex_);  // the latest first
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t plans_made_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace gpuagg::engine
