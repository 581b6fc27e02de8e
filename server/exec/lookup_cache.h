#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <span>
#include <string>

#include "absl/base/thread_annotations.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "absl/synchronization/mutex.h"
#include "server/base/limits.h"
#include "server/data/spare_room.h"

namespace gpuagg::engine {

struct Expr;
struct LookupRequest;

// Keeps the whole look-up tables and the text domains (lookups.h) that were used last. Each has a
// *source*, which is a resident table's version or a dictionary's lineage, and is of no use once
// that has expired. Thread-safe.
class LookupCache {
 public:
  // The kind of its key says what it points to.
  using Pointer = std::shared_ptr<void>;

  // What a request still uses is not dropped, so the capacity bounds that too.
  explicit LookupCache(size_t capacity_bytes) : capacity_bytes_(capacity_bytes) {}
  static size_t CapacityFor(const Limits& limits);

  // Lets tables be kept in a pool too. REQUIRES: no query has run, and `room` outlives the cache.
  void UseSpareRoom(SpareRoom& room) { spare_room_ = &room; }
  SpareRoom* spare_room() const { return spare_room_; }

  static bool CanKeepTables(const LookupRequest& request);
  // A key has all that the request's whole tables depend on: the source, the expressions and the
  // values of their parameters. The first is for compact tables (compact_lookups.h). The second is
  // for a Lookups, which also has the domain's constants; it is empty if those are of many calls.
  // REQUIRES: CanKeepTables().
  static std::string KeyOfCompact(const LookupRequest& request, const void* source);
  static std::string KeyOfLookups(const LookupRequest& request);
  // A key for something of this kind that is made from values of a table's version. Their columns
  // are numbered as in its schema, and they have no parameters.
  static std::string KeyOfValues(char kind, const void* version, std::span<const Expr> values);

  // Returns null if there is none.
  Pointer Find(absl::string_view key);
  // Keeps `value`, or records its new size, if it can make room. Returns what the key has
  // afterwards, which may be null or an earlier value. It does not keep `source` alive.
  Pointer Add(absl::string_view key, const std::shared_ptr<const void>& source, Pointer value,
              size_t value_bytes);
  // Drops everything. It allocates nothing.
  void Clear();

  size_t bytes() const;

 private:
  struct Entry {
    std::string key;
    std::weak_ptr<const void> source;
    Pointer value;
    size_t bytes;
  };
  using Entries = std::list<Entry>;

  // Moves the entry to `dropped`, which the caller frees outside the lock.
  void Drop(Entries::iterator entry, Entries& dropped) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void DropExpired(Entries& dropped) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const size_t capacity_bytes_;
  SpareRoom* spare_room_ = nullptr;
  mutable absl::Mutex mutex_;
  Entries entries_ ABSL_GUARDED_BY(mutex_);  // the one that was used last comes last
  absl::flat_hash_map<absl::string_view, Entries::iterator> index_ ABSL_GUARDED_BY(mutex_);
  size_t bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t bytes_since_sweep_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace gpuagg::engine
