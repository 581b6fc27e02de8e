#include "server/sql/plan_cache.h"

#include <utility>

#include "server/base/request_scope.h"
#include "server/base/status.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kLargestPlansPerCache = 4;

}  // namespace

size_t CachedPlan::BytesWith(const std::string& key) const {
  // Plan::plan_version_1 holds the statement, which is about as long as the key.
  return sizeof *this + (plan != nullptr ? plan->bytes : 0) + lifted.bytes() + variant.size() +
         2 * key.size();
}

absl::StatusOr<std::shared_ptr<const CachedPlan>> PlanCache::Get(std::string key, Make make) {
  {
    const absl::MutexLock lock(&mutex_);
    if (const auto known = entries_.find(key); known != entries_.end()) {
      uses_.splice(uses_.begin(), uses_, known->second.use);
      return known->second.plan;
    }
  }
  ASSIGN_OR_RETURN(CachedPlan made, make());
  // Folding keeps an interruption as a constant's error, and such a plan must not be cached.
  RETURN_IF_ERROR(RequestScope::status());
  auto plan = std::make_shared<const CachedPlan>(std::move(made));
  const size_t bytes = plan->BytesWith(key);

  const absl::MutexLock lock(&mutex_);
  if (plan->plan != nullptr && !plan->is_copy) ++plans_made_;
  if (bytes > kCapacityBytes / kLargestPlansPerCache) return plan;
  const auto [entry, is_new] = entries_.insert({std::string(std::move(key)), Entry{plan, bytes}});
  if (!is_new) return entry->second.plan;
  entry->second.use = uses_.insert(uses_.begin(), &entry->first);
  for (bytes_ += bytes; bytes_ > kCapacityBytes; uses_.pop_back()) {
    const auto stalest = entries_.find(*uses_.back());
    bytes_ -= stalest->second.bytes;
    entries_.erase(stalest);
  }
  return plan;
}

uint64_t PlanCache::plans_made() const {
  const absl::MutexLock lock(&mutex_);
  return plans_made_;
}

}  // namespace gpuagg::engine
