#include "server/scalar/regex/cache.h"

#include <algorithm>

#include "absl/synchronization/mutex.h"
#include "server/base/status.h"

namespace gpuagg::engine::regex {
namespace {

constexpr size_t kMaxEntries = 32;  // as in PostgreSQL
// In the steps of a RequestScope.
constexpr size_t kStepsToCompileByte = 256;
// Few patterns fill more of RE2's memory than this, and each thread has its own copy of each.
constexpr size_t kChargedBytes = Regex::kMaxBytes / 16;

}  // namespace

Cache::Compiled Cache::Get(const Regex::Spec& spec) {
  static auto* const shared = new Cache;
  static absl::Mutex shared_mutex(absl::kConstInit);
  Cache& cache = own_ != nullptr ? *own_ : *shared;
  absl::Mutex* const mutex = own_ != nullptr ? nullptr : &shared_mutex;
  {
    const absl::MutexLockMaybe lock(mutex);
    if (const Compiled* known = cache.Find(spec)) return *known;
  }
  if (!RequestScope::Spend(kStepsToCompileByte * spec.pattern.size()))
    return RequestScope::status();
  if (own_ != nullptr) {
    RETURN_IF_ERROR(cache.charge_.Cover((cache.entries_.size() + 1) * kChargedBytes));
  }
  Compiled compiled = Regex::Compile(spec);
  const absl::MutexLockMaybe lock(mutex);
  if (spec.pattern.size() <= kChargedBytes) cache.Add(spec, compiled);
  return compiled;
}

const Cache::Compiled* Cache::Find(const Regex::Spec& spec) {
  const auto found = std::ranges::find(entries_, spec, &Entry::spec);
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return &found->compiled;
}

void Cache::Add(const Regex::Spec& spec, const Compiled& compiled) {
  if (entries_.size() == kMaxEntries) entries_.pop_back();
  Entry& entry = entries_.emplace_front(Entry{std::string(spec.pattern), spec, compiled});
  entry.spec.pattern = entry.pattern;
}

}  // namespace gpuagg::engine::regex
