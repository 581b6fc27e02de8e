#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "absl/synchronization/mutex.h"
#include "server/base/limits.h"

namespace gpuagg::engine {

struct Lookups;
struct LookupRequest;

// Keeps the whole look-up tables and the text domains (lookups.h) that were used last, for the
// versions of resident tables that they were made from. Thread-safe.
class LookupCache {
 public:
  using Pointer = std::shared_ptr<const Lookups>;

  // What a request still uses is not dropped, so the capacity bounds that too.
  explicit LookupCache(size_t capacity_bytes) : capacity_bytes_(capacity_bytes) {}
  static size_t CapacityFor(const Limits& limits);

  // Sets `key` to all that the request's whole tables depend on: the version, the expressions and
  // the values of their parameters. Returns false if they cannot be cached.
  static bool MakeKey(const LookupRequest& request, std::string& key);

  // Returns null if there is none.
  Pointer Find(absl::string_view key);
  // Keeps `lookups` if it can make room. `version` is Query::table, which it does not keep alive.
  // REQUIRES: no cell is an error.
  void Add(absl::string_view key, const std::shared_ptr<const void>& version, Pointer lookups);

  size_t bytes() const;

 private:
  struct Entry {
    std::string key;
    std::weak_ptr<const void> version;
    Pointer lookups;
    size_t bytes;
  };
  using Entries = std::list<Entry>;

  // Moves the entry to `dropped`, which the caller frees outside the lock.
  void Drop(Entries::iterator entry, Entries& dropped) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void DropOldVersions(Entries& dropped) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t capacity_bytes_;
  mutable absl::Mutex mutex_;
  Entries entries_ ABSL_GUARDED_BY(mutex_);  // the one that was used last comes last
  absl::flat_hash_map<absl::string_view, Entries::iterator> index_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t bytes_since_sweep_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace gpuagg::engine
