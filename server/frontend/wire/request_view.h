#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "gpuagg/v1/aggregator.pb.h"
#include "server/base/limits.h"
#include "server/data/column.h"

// Messages whose bytes stay where they arrived. Generated classes would copy each column, and
// scatter a small request over dozens of allocations. Fields are as in the .proto files, and
// nothing here has been checked beyond what protobuf checks, and the limits that bound its memory.

namespace gpuagg::engine {

inline constexpr size_t kMaxParameters = 65535;  // as in PostgreSQL

struct WireColumn {
  absl::string_view name;
  int type = 0;
  uint32_t precision = 0;
  uint32_t scale = 0;
  absl::string_view values;
  absl::string_view validity;
  absl::string_view offsets;
  std::optional<StringsView> dictionary;
  const v1::ValueList* list = nullptr;
};

using WireColumns = std::vector<WireColumn>;

struct WireBatch {
  uint64_t row_count = 0;
  WireColumns columns;
};

// A field is viewed as a column without rows.
WireColumns ViewOf(const google::protobuf::RepeatedPtrField<v1::Field>& fields);
WireColumns ViewOf(const google::protobuf::RepeatedPtrField<v1::Column>& columns);
WireBatch ViewOf(const v1::Batch& batch);

// An AggregateRequest. It keeps its memory from one to the next.
struct WireRequest {
  absl::Status Parse(absl::string_view bytes, const Limits& limits);

  uint64_t id = 0;
  absl::string_view sql;
  bool has_batch = false;
  WireBatch batch;
  uint32_t call_count = 0;
  WireColumns parameters;
  std::vector<uint64_t> row_starts;
  std::vector<uint64_t> row_counts;
  int result_form = 0;
  uint32_t timeout_milliseconds = 0;
  std::deque<v1::ValueList> lists;  // of all its columns
  size_t list_bytes = 0;
};

// An AggregateManyRequest, whose requests are still to be parsed.
struct WireRequests {
  absl::Status Parse(absl::string_view bytes, const Limits& limits);

  std::vector<absl::string_view> requests;
  std::vector<uint64_t> cancel_ids;
};

}  // namespace gpuagg::engine
