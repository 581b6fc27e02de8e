#include "server/sql/plan_cache.h"

#include <algorithm>
#include <utility>

#include "absl/hash/hash.h"
#include "server/base/request_scope.h"
#include "server/base/status.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kFrontShareOfCapacity = 64;
constexpr size_t kLargestPlansPerCache = 4;
// Preparing a plan copies parts of it, and analyses all of it in a second tree.
constexpr size_t kPlanCopiesToPrepare = 3;

size_t BytesOfEntry(const Statement& statement, const PreparedPlan& plan) {
  size_t bytes = sizeof statement + statement.sql.size();
  for (const Field& field : statement.schema) bytes += sizeof field + field.name.size();
  for (const Parameter& parameter : statement.parameters) {
    const auto* text = parameter.value ? std::get_if<std::string>(&*parameter.value) : nullptr;
    bytes += sizeof parameter + (text != nullptr ? text->size() : 0);
  }
  // The cache has one copy of the statement, and Plan::plan_version_1 another.
  return plan.bytes + 2 * bytes;
}

}  // namespace

size_t StatementHash::operator()(const Statement& statement) const {
  size_t hash = absl::HashOf(statement.sql, statement.cache_scope);
  for (const Field& field : statement.schema) hash = absl::HashOf(hash, field.name, field.type.id);
  for (const Parameter& parameter : statement.parameters) {
    const auto* text = parameter.value ? std::get_if<std::string>(&*parameter.value) : nullptr;
    if (text != nullptr) hash = absl::HashOf(hash, *text);
  }
  return hash;
}

bool StatementEqual::operator()(const Statement& a, const Statement& b) const {
  return a.cache_scope == b.cache_scope && a.sql == b.sql && a.schema == b.schema &&
         std::ranges::equal(a.parameters, b.parameters, [](const Parameter& x, const Parameter& y) {
           return x.type == y.type && x.value.has_value() == y.value.has_value() &&
                  (!x.value || IsSame(*x.value, *y.value));
         });
}

absl::StatusOr<PlanCache::PlanPointer> PlanCache::Front::Get(const Statement& statement) {
  if (const auto known = plans_.find(statement); known != plans_.end()) return known->second;
  ASSIGN_OR_RETURN(PlanPointer plan, cache_.Get(statement));
  const size_t bytes = BytesOfEntry(statement, *plan);
  const size_t capacity_bytes = cache_.capacity_bytes_ / kFrontShareOfCapacity;
  if (bytes > capacity_bytes) return plan;
  if (bytes_ + bytes > capacity_bytes) {
    plans_.clear();
    bytes_ = 0;
  }
  bytes_ += bytes;
  // The thread's pointer has its own reference count, so that threads do not contend for one.
  PlanPointer own(std::make_shared<PlanPointer>(plan), plan.get());
  plans_.emplace(statement, own);
  return own;
}

absl::StatusOr<PlanCache::PlanPointer> PlanCache::Get(const Statement& statement) {
  {
    const absl::MutexLock lock(&mutex_);
    if (const auto known = entries_.find(statement); known != entries_.end()) {
      uses_.splice(uses_.begin(), uses_, known->second.use);
      return known->second.plan;
    }
  }
  ASSIGN_OR_RETURN(Plan plan, PlanStatement(statement, limits_));
  MemoryCharge charge;
  RETURN_IF_ERROR(charge.Cover(kPlanCopiesToPrepare * BytesOf(plan)));
  ASSIGN_OR_RETURN(PlanPointer prepared, Prepare(std::move(plan)));
  // Folding keeps an interruption as a constant's error, and such a plan must not be cached.
  RETURN_IF_ERROR(RequestScope::status());
  const size_t bytes = BytesOfEntry(statement, *prepared);
  Statement key = statement;  // copied first, since the map cannot recover if a copy throws

  const absl::MutexLock lock(&mutex_);
  ++plans_made_;
  if (bytes > capacity_bytes_ / kLargestPlansPerCache) return prepared;
  const auto [entry, is_new] = entries_.try_emplace(std::move(key), Entry{prepared, bytes});
  if (!is_new) return entry->second.plan;
  entry->second.use = uses_.insert(uses_.begin(), &entry->first);
  for (bytes_ += bytes; bytes_ > capacity_bytes_; uses_.pop_back()) {
    const auto stalest = entries_.find(*uses_.back());
    bytes_ -= stalest->second.bytes;
    entries_.erase(stalest);
  }
  return prepared;
}

uint64_t PlanCache::plans_made() const {
  const absl::MutexLock lock(&mutex_);
  return plans_made_;
}

}  // namespace gpuagg::engine
