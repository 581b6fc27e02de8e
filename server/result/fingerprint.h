#pragma once

#include <cstdint>
#include <span>

#include "absl/strings/string_view.h"
#include "server/core/plan.h"
#include "server/core/value.h"

// Hashes that users store, inside partial states: they must never change.

namespace gpuagg::engine::result {

// 64-bit FNV-1a.
uint64_t Checksum(absl::string_view bytes);

// Identifies what a plan's states mean: the keys and states of its scans, with each parameter as
// its value. Columns count by their types and the order in which they first appear, and not by
// their places in a schema. WHERE does not count, so states of different rows can be merged; nor
// does anything after aggregation.
uint64_t Fingerprint(const Plan& plan, std::span<const Value> parameters);

}  // namespace gpuagg::engine::result
