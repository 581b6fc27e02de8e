#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "server/base/status.h"
#include "server/data/column.h"
#include "server/storage/put.h"

// What a transport decodes its messages into. These types view the message's bytes, and keep their
// own memory from one message to the next, so a small request is decoded without a copy or an
// allocation. The transport checks only that names, SQL and the texts of lists are UTF-8, and the
// limits that bound its own memory. The engine checks everything else.

namespace gpuagg::engine {

// The error for a message that is malformed, or that may not come where it did.
inline absl::Status ProtocolViolation(absl::string_view message) {
  return WithSqlState(absl::InvalidArgumentError(message), sql_state::kProtocolViolation);
}

inline constexpr size_t kMaxParameters = 65535;  // as in PostgreSQL

// A column's values one by one, for clients that have no Arrow buffers. Only one of the first four
// lists may be used.
struct ValueList {
  std::vector<bool> bools;
  std::vector<int64_t> ints;
  std::vector<double> floats;
  std::vector<absl::string_view> texts;
  std::vector<uint64_t> null_rows;

  size_t size() const { return bools.size() + ints.size() + floats.size() + texts.size(); }
};

// A column as buffers in Arrow's layout, or as a list. A field of a schema has neither.
struct RequestColumn {
  absl::string_view name;
  int type = 0;  // a TypeId, if it is valid
  uint32_t precision = 0;
  uint32_t scale = 0;
  absl::string_view values;
  absl::string_view validity;
  absl::string_view offsets;
  std::optional<StringsView> dictionary;
  std::unique_ptr<ValueList> list;
  std::vector<absl::string_view> labels;  // of an enum
  absl::string_view enum_name;
};

using RequestColumns = std::vector<RequestColumn>;

struct RequestBatch {
  bool is_given = false;
  uint64_t row_count = 0;  // may be left 0 if the columns are lists
  RequestColumns columns;
};

// Numbered as on the wire. The default is lists for a request that has any, and otherwise Arrow.
enum class ResultForm : int { kDefault, kArrow, kLists, kPartialStates };

// SQL and its calls, on the request's own batch or else on the resident table that the SQL names.
struct Request {
  uint64_t id = 0;
  absl::string_view sql;
  absl::string_view time_zone;  // empty for UTC
  RequestBatch batch;
  RequestColumns schema;    // in place of the batch, for a scan or a description
  uint32_t call_count = 0;  // may be left 0 if the ranges or a list of parameters give it
  RequestColumns parameters;
  std::vector<uint64_t> row_starts;
  std::vector<uint64_t> row_counts;
  ResultForm result_form = ResultForm::kDefault;
  bool streams_result = false;        // on a stream, its rows may be sent as they are made
  uint32_t timeout_milliseconds = 0;  // 0 for none
  size_t list_bytes = 0;              // the memory that its lists hold; 0 only if it has none
};

// One message of a stream of many requests.
struct ManyMessage {
  std::vector<absl::string_view> requests;  // still encoded, so that a bad one fails alone
  std::vector<uint64_t> cancel_ids;
};

// One message of a batch scan.
struct ScanMessage {
  // Only the first message has a query. It views `query_bytes`, since it outlives the message.
  std::optional<Request> query;
  std::string query_bytes;
  RequestBatch batch;
  std::vector<absl::string_view> partial_states;
};

// One message of a put.
struct PutMessage {
  std::optional<table::PutHeader> header;  // only in the first; the session sets its owner
  RequestBatch batch;
  bool commits = false;  // only in the last
};

}  // namespace gpuagg::engine
