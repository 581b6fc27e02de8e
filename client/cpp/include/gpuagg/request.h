#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

#include "absl/types/span.h"
#include "gpuagg/column.h"
#include "gpuagg/types.h"

namespace gpuagg {

// The value of one `$n`.
class Value {
 public:
  static Value Bool(bool value) { return {TypeId::kBool, value}; }
  static Value Int2(int16_t value) { return {TypeId::kInt2, value}; }
  static Value Int4(int32_t value) { return {TypeId::kInt4, value}; }
  static Value Int8(int64_t value) { return {TypeId::kInt8, value}; }
  static Value Float4(float value) { return {TypeId::kFloat4, value}; }
  static Value Float8(double value) { return {TypeId::kFloat8, value}; }
  static Value Numeric(uint8_t precision, uint8_t scale, absl::int128 unscaled) {
    return {Type::Numeric(precision, scale), unscaled};  // little-endian, so it serves both widths
  }
  static Value Date(int32_t days) { return {TypeId::kDate, days}; }
  static Value Timestamp(int64_t microseconds) { return {TypeId::kTimestamp, microseconds}; }
  static Value TimestampTz(int64_t microseconds) { return {TypeId::kTimestampTz, microseconds}; }
  static Value Time(int64_t microseconds) { return {TypeId::kTime, microseconds}; }
  static Value Interval(gpuagg::Interval value) { return {TypeId::kInterval, value}; }
  static Value Uuid(const gpuagg::Uuid& value) { return {TypeId::kUuid, value}; }
  // Read like a quoted literal, as whatever type the SQL needs there. Does not copy `text`.
  static Value Text(std::string_view text) {
    Value value(TypeId::kText, std::array<int32_t, 2>{0, static_cast<int32_t>(text.size())});
    value.text_ = text;
    return value;
  }
  static Value Null(Type type) {
    Value value(type, int64_t{0});
    value.validity_ = 0;
    return value;
  }

  Type type() const { return type_; }

  // A column of one row, valid for as long as this value.
  ColumnView view() const {
    return {"",
            type_,
            1,
            {.values = stored_.data(),
             .validity = validity_ == 0 ? &validity_ : nullptr,
             .offsets = stored_.data(),
             .text = text_}};
  }

 private:
  template <typename T>
  Value(Type type, T stored) : type_(type) {
    std::memcpy(stored_.data(), &stored, sizeof stored);
  }

  Type type_;
  uint8_t validity_ = 1;
  std::array<char, sizeof(absl::int128)> stored_ = {};
  std::string_view text_;
};

// Rows of a resident table, counted from 0 in the order in which they were put.
struct RowRange {
  uint64_t start = 0;
  uint64_t count = 0;
};

// Many runs of one SQL text, each with its own parameters, its own rows, or both.
struct Calls {
  // Column n-1 holds $n, one row a call. Names are ignored.
  absl::Span<const ColumnView> parameters;
  // Call i reads row_counts[i] rows from row_starts[i]. Without `row_starts` each range follows
  // the one before it, from row 0. Without either, every call reads all rows.
  absl::Span<const uint64_t> row_starts;
  absl::Span<const uint64_t> row_counts;
  // Needed only for calls with neither parameters nor ranges.
  size_t count = 0;
};

// A request owns nothing: what it points to must last until the method that takes it returns.
// Braced lists last only to the end of their statement, so write them in the call itself.
// Set members by name, since later versions add to them.
struct Request {
  // One PostgreSQL SELECT on one table, or an EXPLAIN of one.
  std::string_view sql;
  // The rows that the FROM name stands for, whatever that name is. With no columns and no
  // `row_count`, it names a resident table.
  absl::Span<const ColumnView> columns;
  // Needed only to send rows with no columns, as for count(*).
  std::optional<size_t> row_count;
  // $1, $2 and so on of a single call. Not together with `calls`.
  absl::Span<const Value> parameters;
  std::optional<Calls> calls;
  // Asks for states that `Scan::Merge` takes, in place of final values.
  bool partial_states = false;
  // If positive, the request stops with DEADLINE_EXCEEDED once it has been in the server this long.
  std::chrono::milliseconds timeout{0};
  // Lets the server send a large result while it computes the rest. The server's max_result_bytes
  // then no longer bounds the `Result`.
  bool stream_result = true;
  // As PostgreSQL's TimeZone setting, such as "Europe/Paris". It decides the day and the hour of a
  // timestamptz. Empty: UTC.
  std::string_view time_zone;
};

// The query of a `Scan`. The notes on `Request` apply.
struct ScanRequest {
  std::string_view sql;
  absl::Span<const Field> schema;
  absl::Span<const Value> parameters;
  bool partial_states = false;
  std::string_view time_zone;
};

// SQL and the types that it will be given. The notes on `Request` apply.
struct Signature {
  std::string_view sql;
  absl::Span<const Field> schema;
  // A parameter that is missing here, or is text, has its type inferred.
  absl::Span<const Type> parameters;
  // Use the schema of the resident table that the SQL names, in place of `schema`.
  bool resident = false;
  // For the calls of a `Statement`. `Describe` ignores it.
  std::string_view time_zone;
};

}  // namespace gpuagg
