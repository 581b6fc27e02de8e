#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "server/data/source.h"
#include "server/exec/query.h"

// Reads single rows on the host.

namespace gpuagg::engine {

// The value as a kernel holds it, or nullopt for NULL.
std::optional<Int128> HeldValue(const ChunkColumn& column, size_t row);
// Likewise for one of Plan::columns, in a row of the root. It may be a column of a join's side.
std::optional<Int128> HeldValue(const Query& query, int column, const SourceChunk& chunk,
                                uint32_t row);

// REQUIRES: the value is neither a text nor an unconstrained numeric.
std::optional<Int128> HeldOf(const Value& value);

// Fails if a numeric has more digits than its type.
absl::StatusOr<Value> ValueOfHeld(std::optional<Int128> held, DataType type,
                                  const SourceColumn& column);

}  // namespace gpuagg::engine
