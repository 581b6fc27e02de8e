#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "server/plan/entries.h"
#include "server/result/group_table.h"
#include "server/result/texts.h"

namespace gpuagg::engine::result {

// Works out computed key number `key` (see compiler/computed_keys.h) for each entry of `batch`,
// which are among `entries`, and puts it in `keys`. Returns false if the pool has no room, or if
// the formula fails, and in that case sets `error`.
[[nodiscard]] bool ComputeKeys(const Entries& entries, std::span<const uint64_t* const> batch,
                               size_t key, TextPool& texts, KeyBatch& keys, absl::Status& error);

}  // namespace gpuagg::engine::result
