#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "gpuagg/client.h"

namespace gpuagg::internal {

// What the calls of one statement have in common.
struct Prepared {
  explicit Prepared(const Signature& signature);

  // Checks one call against the signature, and returns the bytes it adds to a pack.
  absl::StatusOr<size_t> Measure(absl::Span<const ColumnView> columns,
                                 absl::Span<const Value> parameters) const;

  std::string sql;
  std::vector<Field> schema;
  std::vector<Type> parameter_types;
  // A bound on the encoded size of a pack, less its calls.
  size_t empty_pack_bytes = 0;

  // The rest is the outbox's, under its lock.
  uint64_t open_parcel = 0;  // the sequence number of the parcel that last got a pack
  size_t open_entry = 0;
};

// Calls of one statement, gathered into one many-calls request.
class Pack {
 public:
  explicit Pack(const Prepared& prepared);

  // The call must have passed `Prepared::Measure`. Allocates only to grow.
  void Add(absl::Span<const ColumnView> columns, absl::Span<const Value> parameters,
           Callback&& callback);

  size_t call_count() const { return callbacks_.size(); }
  // The bytes that the calls take, as `Prepared::Measure` counts them.
  size_t MeasureCalls() const;

  // Appends one request of an AggregateManyRequest.
  void Encode(uint64_t id, std::string& out);

  // Moves the later half of the calls to a new pack.
  std::unique_ptr<Pack> Split();

  // Gives each call its share of the result, and leaves the pack empty.
  void Complete(const absl::StatusOr<Result>& result);

 private:
  const Prepared& prepared_;
  std::vector<Column> columns_;
  std::vector<Column> parameters_;
  std::vector<uint64_t> row_counts_;
  std::vector<Callback> callbacks_;
  std::vector<ColumnView> views_;  // kept for its memory
};

}  // namespace gpuagg::internal
