#pragma once

#include <cstddef>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/base/limits.h"
#include "server/sql/plan_cache.h"
#include "server/storage/catalog.h"

namespace gpuagg::engine {

// Remembers which table each SQL text names, and forgets them all when full. Not thread-safe.
class TableNames {
 public:
  explicit TableNames(size_t capacity_bytes) : capacity_bytes_(capacity_bytes) {}

  // What these return is valid until the next Add().
  const std::string* Find(const std::string& sql) const;
  const std::string& Add(const std::string& sql, std::string name);

 private:
  const size_t capacity_bytes_;
  size_t bytes_ = 0;
  absl::flat_hash_map<std::string, std::string> names_;
};

// What all StatementPlanners share. Thread-safe.
class Planning {
 public:
  Planning(const table::Catalog& tables, const Limits& limits)
      : tables_(tables), limits_(limits), cache_(limits) {}

  // The resident table that the SQL names, for this owner. `recent` is the calling thread's own.
  absl::StatusOr<table::VersionPointer> FindTable(const std::string& sql, const table::Owner& owner,
                                                  TableNames& recent);

  PlanCache& cache() { return cache_; }

 private:
  static constexpr size_t kNameBytes = kMiB;

  absl::StatusOr<std::string> NameIn(const std::string& sql);

  const table::Catalog& tables_;
  const Limits& limits_;
  PlanCache cache_;
  absl::Mutex mutex_;
  TableNames names_ ABSL_GUARDED_BY(mutex_){kNameBytes};
};

}  // namespace gpuagg::engine
