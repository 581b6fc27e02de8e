#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "server/data/source.h"
#include "server/exec/query.h"

// Reads single rows on the host.

namespace gpuagg::engine {

// The value as a kernel holds it, or nullopt for NULL.
std::optional<Int128> HeldValue(const ChunkColumn& column, size_t row);

// Reads Plan::columns in the rows of the root, and so probes the joins as a kernel would.
class RowReader {
 public:
  // The query must outlive it. The joins' probes take the parameters of this call.
  RowReader(const Query& query, size_t call);

  const Query& query() const { return *query_; }
  std::optional<Int128> Held(int column, const SourceChunk& chunk, uint32_t row) const;
  // Sets each of these columns among `values`, which are as Plan::columns.
  absl::Status Read(std::span<const Expr> columns, const SourceChunk& chunk, uint32_t row,
                    std::span<Value> values) const;

 private:
  std::optional<Int128> HeldProbe(const Expr& probe, const SourceChunk& chunk, uint32_t row) const;
  std::optional<uint32_t> MatchOf(size_t join, const SourceChunk& chunk, uint32_t row) const;

  const Query* query_;
  std::vector<Value> parameters_;
};

// REQUIRES: the value is neither a text nor an unconstrained numeric.
std::optional<Int128> HeldOf(const Value& value);

// Fails if a numeric has more digits than its type.
absl::StatusOr<Value> ValueOfHeld(std::optional<Int128> held, DataType type,
                                  const SourceColumn& column);

}  // namespace gpuagg::engine
