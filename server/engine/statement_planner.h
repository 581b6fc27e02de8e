#pragma once

#include <cstddef>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/synchronization/mutex.h"
#include "server/engine/request.h"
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
struct SharedPlans {
  const table::Catalog& tables;
  const Limits& limits;
  PlanCache cache{limits};
  absl::Mutex mutex;
  TableNames names ABSL_GUARDED_BY(mutex){kMiB};
};

// Builds statements from requests, and finds their plans. Not thread-safe. It takes no lock of its
// own, and allocates nothing, for a statement that it has seen lately.
class StatementPlanner {
 public:
  explicit StatementPlanner(SharedPlans& shared, const table::Owner& owner = {})
      : shared_(shared), recent_plans_(shared.cache) {
    set_owner(owner);
  }

  // Whom the next statements are for. Owners share no plans, or else the count of plans made would
  // tell one what SQL another has run.
  void set_owner(const table::Owner& owner);

  // Starts a statement on rows that have these fields.
  absl::Status Start(absl::string_view sql, const RequestColumns& fields,
                     const RequestColumns& parameters);
  // Starts a statement on the resident table that it names, and returns that table.
  absl::StatusOr<table::VersionPointer> StartOnTable(absl::string_view sql,
                                                     const RequestColumns& parameters);

  // The statement may be changed between calls of Plan().
  Statement& statement() { return statement_; }
  absl::StatusOr<PlanCache::PlanPointer> Plan() { return recent_plans_.Get(statement_); }

  const Limits& limits() const { return shared_.limits; }

 private:
  absl::Status SetSqlAndParameters(absl::string_view sql, const RequestColumns& parameters);
  absl::StatusOr<std::string> FindTableName();

  SharedPlans& shared_;
  PlanCache::Front recent_plans_;
  TableNames recent_names_{32 * kKiB};
  table::Owner owner_;
  Statement statement_;
};

}  // namespace gpuagg::engine
