#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "gpuagg/client.h"

namespace gpuagg::internal {

// One call of a statement.
struct Call {
  absl::Span<const ColumnView> columns;
  absl::Span<const Value> parameters;
  std::optional<RowRange> range;
};

// What the calls of one statement have in common.
struct Prepared {
  Prepared(const Signature& signature, std::chrono::milliseconds timeout);

  // Checks one call against the signature, and returns the bytes it adds to a pack.
  absl::StatusOr<size_t> Measure(const Call& call) const;

  std::string sql;
  std::vector<Field> schema;  // empty for a resident table
  std::vector<Type> parameter_types;
  std::chrono::milliseconds timeout;
  // A bound on the encoded size of a pack, less its calls.
  size_t empty_pack_bytes = 0;
  bool may_be_packed = true;

  // The rest is the outbox's, under its lock.
  uint64_t open_parcel = 0;  // the sequence number of the parcel that last got a pack
  size_t open_entry = 0;
};

// Calls of one statement, gathered into one many-calls request.
class Pack {
 public:
  explicit Pack(const Prepared& prepared);

  // The call must have passed `Prepared::Measure`. All of a pack's calls have a range, or none
  // does. Allocates only to grow.
  void Add(const Call& call, Callback&& callback);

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
  // Each is empty, or has an element for every call.
  std::vector<uint64_t> row_starts_;
  std::vector<uint64_t> row_counts_;
  std::vector<Callback> callbacks_;
  std::vector<ColumnView> views_;  // kept for its memory
};

}  // namespace gpuagg::internal
