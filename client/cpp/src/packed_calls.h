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

  // Checks one call against the signature, and returns the bytes that it adds to PackedCalls.
  absl::StatusOr<size_t> Measure(const Call& call) const;

  std::string sql;
  std::string time_zone;
  std::vector<Field> schema;  // empty for a resident table
  std::vector<Type> parameter_types;
  std::chrono::milliseconds timeout;
  // An upper bound on the encoded size of PackedCalls, not counting the calls.
  size_t overhead_bytes = 0;
  bool may_be_packed = true;

  // Where this statement's PackedCalls are being filled. Guarded by the SendQueue's lock.
  uint64_t open_bundle = 0;  // a bundle's sequence number
  size_t open_entry = 0;
};

// Calls of one statement, gathered into one many-calls request.
class PackedCalls {
 public:
  explicit PackedCalls(const Prepared& prepared);

  // Copies a call. It allocates only when a buffer grows. REQUIRES: the call has passed
  // `Prepared::Measure`, and has a range exactly if the earlier calls have one.
  void Add(const Call& call, Callback&& callback);

  size_t call_count() const { return callbacks_.size(); }
  // The bytes that the calls take, as `Prepared::Measure` counts them.
  size_t MeasureCalls() const;

  // Appends one request of an AggregateManyRequest.
  void Encode(uint64_t id, std::string& out);

  // Removes the later half of the calls, and returns them.
  std::unique_ptr<PackedCalls> Split();

  // Gives each call its share of the result, and then removes the calls.
  void Complete(const absl::StatusOr<Result>& result);

 private:
  const Prepared& prepared_;
  std::vector<Column> columns_;
  std::vector<Column> parameters_;
  // Each is empty, or has an element for every call.
  std::vector<uint64_t> row_starts_;
  std::vector<uint64_t> row_counts_;
  std::vector<Callback> callbacks_;
  std::vector<ColumnView> views_;  // scratch space for Encode()
};

}  // namespace gpuagg::internal
