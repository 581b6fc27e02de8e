#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "gpuagg/types.h"

namespace gpuagg {

enum class PutMode : uint8_t {
  // Fails with ALREADY_EXISTS if the table does.
  kCreate = 1,
  // Creates the table if there is none.
  kReplace,
  // These need the table, with the same columns and types in any order. New rows go at its end,
  // unless it has `order_by`.
  kAppend,
  kReplaceRange,
};

// The rows with start <= column < end. No NULL is in a range.
struct ValueRange {
  std::string_view column;
  // Read like quoted literals. An absent bound is open, but a range needs at least one.
  std::optional<std::string_view> start;
  std::optional<std::string_view> end;
};

// Text that a table keeps for its clients' own use, by key.
using TableMetadata = std::map<std::string, std::string, std::less<>>;

// What a `Put` does. The notes on `Request` apply.
struct PutRequest {
  // As SQL names it once any quotes are gone.
  std::string_view table;
  PutMode mode = PutMode::kCreate;
  absl::Span<const Field> schema;
  // For kReplaceRange. The table's rows in it are removed, and every new row must be in it, so
  // doing the put twice is the same as doing it once.
  std::optional<ValueRange> range;
  // Optional, at most 64 bytes. If a put with this id has taken effect on the table, this one
  // changes nothing, and fails with INVALID_ARGUMENT unless it has the same mode, range, columns
  // and rows. A table remembers its latest 65,536 ids, until it is dropped or replaced.
  std::string_view id;
  // At most 4 MiB. A put that adds to a table adds these entries too, and fails if the table has
  // another value for one of the keys.
  TableMetadata metadata;
  // The columns by which the server keeps the rows sorted, so that a filter on the leading ones
  // reads few rows. A put that adds to a table leaves this empty, or repeats the table's.
  std::vector<std::string> order_by;
};

// Returns a random `PutRequest::id`.
std::string NewPutId();

// One version of a resident table.
struct Table {
  std::string name;
  std::vector<Field> schema;
  uint64_t row_count = 0;
  // Grows with every put on the server, and starts again when the server does.
  uint64_t version = 0;
  std::chrono::sys_time<std::chrono::microseconds> put_time;
  uint64_t host_bytes = 0;
  // The rows that are also in device memory. The rest are sent there for each query.
  uint64_t device_row_count = 0;
  TableMetadata metadata;
  // Only clients with this one's `ClientOptions::owner_key` see it.
  bool is_private = false;
  std::vector<std::string> order_by;
  // With `order_by`, the rows are this many sorted runs, one after another. Otherwise it is 0.
  uint32_t run_count = 0;
};

}  // namespace gpuagg
