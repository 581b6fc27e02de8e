#pragma once

#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "server/exec/lookups.h"

// A resident table's whole look-up tables (lookups.h) are *compact*: each value takes 1, 4 or 8
// bytes. They are evaluated on all the host's cores and kept in the LookupCache, and large ones are
// also kept in the pool, so that a later query copies nothing.
//
// A function of one column is cached with the column's dictionary, which appends only add to. So
// after an append only the new entries are evaluated. Tables that share a domain are cached with
// the table's version, since their numbers depend on each other's dictionaries.

namespace gpuagg::engine {

struct CompactRequest {
  const LookupRequest& request;
  // What sparse tables would be made for now, and what they have been made for in all. Compact ones
  // are made or extended only if that costs no more.
  uint64_t rows;
  uint64_t sparse_rows;
  bool may_write_pool;
};

// Gives the tables, and for text Lookups::computed, but not the domain's list. Lookups::bytes is 0
// unless the cache has no room for them. Returns null if the tables are not worth making, or cannot
// be compact: their domain is ordered, or a value is an error. Fails as MakeLookups() does.
absl::StatusOr<std::shared_ptr<const Lookups>> FindCompactLookups(const CompactRequest& wanted);

}  // namespace gpuagg::engine
