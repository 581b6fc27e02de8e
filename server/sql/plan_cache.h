#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/container/node_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/base/limits.h"
#include "server/compiler/prepared_plan.h"
#include "server/sql/lifted_literals.h"

namespace gpuagg::engine {

// A plan for one text, or for one variant of a shape: see lifted_literals.h.
struct CachedPlan {
  // Null if the texts of this variant must each be planned as they stand.
  std::shared_ptr<const PreparedPlan> plan;
  sql::LiftedLiterals lifted;
  std::string variant;
  // Whether it was copied from another plan, and so does not count as made.
  bool is_copy = false;

  // The memory that it takes in a cache, under this key.
  size_t BytesWith(const std::string& key) const;
};

// Keeps the plans that were used last, since parsing costs more than running a small request.
// Thread-safe.
class PlanCache {
 public:
  using PlanPointer = std::shared_ptr<const PreparedPlan>;
  using Make = absl::FunctionRef<absl::StatusOr<CachedPlan>()>;

  // The capacity bounds the memory of plans and their keys. A plan that would take more than a
  // quarter of it is not cached.
  static constexpr size_t kCapacityBytes = 32 * kMiB;

  // Returns the cached plan, or else makes it. The key must hold all that the plan depends on. The
  // caller must charge for the plan while using it, since it may be evicted meanwhile.
  absl::StatusOr<std::shared_ptr<const CachedPlan>> Get(std::string key, Make make);

  uint64_t plans_made() const;

 private:
  struct Entry {
    std::shared_ptr<const CachedPlan> plan;
    size_t bytes;
    std::list<const std::string*>::iterator use;
  };

  mutable absl::Mutex mutex_;
  absl::node_hash_map<std::string, Entry> entries_ ABSL_GUARDED_BY(mutex_);
  std::list<const std::string*> uses_ ABSL_GUARDED_BY(mutex_);  // the latest first
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  uint64_t plans_made_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace gpuagg::engine
