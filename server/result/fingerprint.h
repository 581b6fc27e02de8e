#pragma once

#include <cstdint>
#include <span>

#include "absl/strings/string_view.h"
#include "server/data/value.h"
#include "server/plan/plan.h"

// Hashes that users store, inside partial states: they must never change.

namespace gpuagg::engine::result {

// 64-bit FNV-1a.
uint64_t Checksum(absl::string_view bytes);

// Identifies what a plan's states mean: the filters, keys and states of its scans, with each column
// as its name and type and each parameter as its value. The table's name does not count, so that
// shards can be merged, and nor does anything after aggregation.
uint64_t Fingerprint(const Plan& plan, std::span<const Value> parameters);

// What version 1 stored for Version1Plan::plan. It has no filters, and knows a column only by its
// type and the order in which it first appears.
uint64_t Version1Fingerprint(const Plan& plan, std::span<const Value> parameters);

}  // namespace gpuagg::engine::result
