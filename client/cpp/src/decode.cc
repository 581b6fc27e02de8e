#include "client/cpp/src/decode.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <span>
#include <string>

#include "client/cpp/src/errors.h"
#include "client/cpp/src/layout.h"
#include "gpuagg/v1/aggregator.pb.h"
#include "proto/wire.h"

namespace gpuagg::internal {
namespace {

using wire::WireReader;

bool HoldsExactly(std::string_view buffer, size_t count, size_t width) {
  return buffer.size() % width == 0 && buffer.size() / width == count;
}

// The fields of a Column message, which point into its bytes.
struct WireColumn {
  // Returns nullopt if the buffers do not hold exactly `rows` valid rows.
  std::optional<ColumnView> View(size_t rows) const {
    ColumnView::Buffers buffers = {.values = values.data()};
    bool fits = validity.empty() || validity.size() == BytesForBits(rows);
    if (!validity.empty()) buffers.validity = validity.data();
    if (const size_t width = WidthOf(type); width != 0) {
      fits &= HoldsExactly(values, rows, width);
    } else if (type.id == TypeId::kBool) {
      fits &= values.size() == BytesForBits(rows);
    } else {
      const auto entries = static_cast<int64_t>(offsets.size() / sizeof(int32_t)) - 1;
      buffers.offsets = offsets.data();
      buffers.text = dictionary_text.value_or(values);
      if (dictionary_text) buffers.dictionary_size = std::max<int64_t>(entries, 0);
      fits &= dictionary_text ? HoldsExactly(values, rows, sizeof(int32_t))
                              : rows == 0 || (entries > 0 && static_cast<size_t>(entries) == rows);
    }
    const ColumnView view(name, type, rows, buffers);
    return fits && view.Validate().ok() ? std::optional(view) : std::nullopt;
  }

  std::string_view name;
  Type type = TypeId{};
  std::string_view values;
  std::string_view validity;
  std::string_view offsets;
  std::optional<std::string_view> dictionary_text;
};

void ReadDictionary(WireReader reader, WireColumn& column) {
  column.dictionary_text = "";
  while (reader.Next()) {
    if (reader.field() == v1::Dictionary::kOffsetsFieldNumber) column.offsets = reader.bytes();
    if (reader.field() == v1::Dictionary::kValuesFieldNumber) {
      column.dictionary_text = reader.bytes();
    }
  }
}

WireColumn ReadColumn(WireReader reader) {
  WireColumn column;
  while (reader.Next()) {
    switch (reader.field()) {
      case v1::Column::kNameFieldNumber:
        column.name = reader.bytes();
        break;
      case v1::Column::kTypeFieldNumber:
        column.type.id = static_cast<TypeId>(reader.number());
        break;
      case v1::Column::kPrecisionFieldNumber:
        column.type.precision = reader.number();
        break;
      case v1::Column::kScaleFieldNumber:
        column.type.scale = reader.number();
        break;
      case v1::Column::kValuesFieldNumber:
        column.values = reader.bytes();
        break;
      case v1::Column::kValidityFieldNumber:
        column.validity = reader.bytes();
        break;
      case v1::Column::kOffsetsFieldNumber:
        column.offsets = reader.bytes();
        break;
      case v1::Column::kDictionaryFieldNumber:
        ReadDictionary(reader.message(), column);
        break;
      default:
        break;
    }
  }
  return column;
}

// Fields may come in any order, so one that the others depend on is looked for first.
uint64_t FindNumber(WireReader reader, int field) {
  while (reader.Next()) {
    if (reader.field() == field) return reader.number();
  }
  return 0;
}

// A streamed result can have more text in a column than 32-bit offsets reach.
bool HasRoomFor(const ColumnView& part, const Column& column) {
  return part.buffers().text.size() + column.view().buffers().text.size() <=
         std::numeric_limits<int32_t>::max();
}

void AppendBatch(WireReader reader, Answer& answer) {
  const size_t rows = FindNumber(reader, v1::Batch::kRowCountFieldNumber);
  const bool is_first = answer.column_count == 0 && answer.row_count == 0;
  size_t index = 0;
  while (reader.Next()) {
    if (reader.field() != v1::Batch::kColumnsFieldNumber) continue;
    const std::optional<ColumnView> part = ReadColumn(reader.message()).View(rows);
    if (!part) return reader.Fail();
    if (is_first) {
      if (index == answer.columns.size()) answer.columns.emplace_back("", part->type());
      answer.columns[index].Reset(part->name(), part->type());
      ++answer.column_count;
    } else if (index >= answer.column_count ||
               answer.columns[index].view().type() != part->type()) {
      return reader.Fail();
    }
    answer.is_too_large |= !is_first && !HasRoomFor(*part, answer.columns[index]);
    if (!answer.is_too_large) answer.columns[index].Append(*part);
    ++index;
  }
  if (rows > 0 && index != answer.column_count) return reader.Fail();
  answer.row_count += rows;
}

// Reserves room for the rows of later parts. Growing step by step would copy the rows, and fault in
// twice their memory.
void MakeRoom(uint64_t rows_to_come, Answer& answer) {
  // Only a streamed result is larger, and that gives no count. So a larger one is not believed.
  constexpr uint64_t kMaxResultBytes = uint64_t{1} << 31;
  const std::span columns(answer.columns.data(), answer.column_count);
  size_t row_bytes = 0;
  for (const Column& column : columns) {
    const Type type = column.view().type();
    row_bytes += type.id == TypeId::kText ? sizeof(int32_t) : WidthOf(type);
  }
  if (row_bytes == 0 || rows_to_come > kMaxResultBytes / row_bytes) return;
  for (Column& column : columns) column.Reserve(answer.row_count + rows_to_come);
}

Answer::CallError ReadCallError(WireReader reader) {
  Answer::CallError failure;
  std::string_view error;
  while (reader.Next()) {
    if (reader.field() == v1::CallError::kErrorFieldNumber) error = reader.bytes();
    if (reader.field() == v1::CallError::kCallIndexFieldNumber) {
      failure.call_index = reader.number();
    }
  }
  failure.error = DecodeError(error);
  return failure;
}

// Resets `execution`, but keeps the memory of the device's name.
void Clear(Execution& execution) {
  execution = {.device = std::move(execution.device)};
  execution.device.clear();
}

void ReadExecution(WireReader reader, Execution& execution) {
  while (reader.Next()) {
    switch (reader.field()) {
      case v1::Execution::kDeviceFieldNumber:
        execution.device = reader.bytes();
        break;
      case v1::Execution::kRequestsInLaunchFieldNumber:
        execution.requests_in_launch = reader.number();
        break;
      case v1::Execution::kLaunchesFieldNumber:
        execution.launches = reader.number();
        break;
      case v1::Execution::kQueueNanosecondsFieldNumber:
        execution.queue_time = std::chrono::nanoseconds(reader.number());
        break;
      case v1::Execution::kKernelNanosecondsFieldNumber:
        execution.kernel_time = std::chrono::nanoseconds(reader.number());
        break;
      default:
        break;
    }
  }
}

Type TypeOf(const v1::Field& field) {
  Type type = Type::Numeric(field.precision(), field.scale());
  type.id = static_cast<TypeId>(field.type());
  return type;
}

Field FieldOf(const v1::Field& field) {
  return {field.name(),
          TypeOf(field),
          {{field.labels().begin(), field.labels().end()}, field.enum_name()}};
}

Table TableOf(const v1::Table& message) {
  Table table = {.name = message.name(),
                 .row_count = message.row_count(),
                 .version = message.version(),
                 .host_bytes = message.host_bytes(),
                 .device_row_count = message.device_row_count(),
                 .is_private = message.is_private(),
                 .order_by = {message.order_by().begin(), message.order_by().end()},
                 .run_count = message.run_count()};
  for (const auto& entry : message.metadata()) table.metadata.emplace(entry.first, entry.second);
  table.put_time += std::chrono::microseconds(message.put_time_microseconds());
  for (const v1::Field& field : message.schema()) {
    table.schema.push_back(FieldOf(field));
  }
  return table;
}

bool Parse(std::string_view bytes, google::protobuf::MessageLite& message) {
  return message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

}  // namespace

absl::Status MalformedReply() { return ProtocolViolation("the server sent a malformed reply"); }

bool SplitReplies(std::string_view message, std::vector<StreamedReply>& replies) {
  replies.clear();
  bool ok = true;
  for (WireReader reader(message, ok); reader.Next();) {
    if (reader.field() != v1::AggregateManyReply::kRepliesFieldNumber) continue;
    replies.push_back(
        {FindNumber(reader.message(), v1::AggregateReply::kIdFieldNumber), reader.bytes()});
  }
  return ok;
}

absl::StatusOr<bool> DecodePart(std::string_view reply, Answer& answer) {
  using Reply = v1::AggregateReply;
  if (answer.item_count() == 0) Clear(answer.execution);
  bool ok = true;
  bool more = false;
  for (WireReader reader(reply, ok); reader.Next();) {
    switch (reader.field()) {
      case Reply::kErrorFieldNumber:
        return DecodeError(reader.bytes());
      case Reply::kResultFieldNumber:
        AppendBatch(reader.message(), answer);
        break;
      case Reply::kCallIndexesFieldNumber:
        reader.ForEachNumber([&](uint64_t index) { answer.call_indexes.push_back(index); });
        break;
      case Reply::kCallErrorsFieldNumber:
        answer.call_errors.push_back(ReadCallError(reader.message()));
        break;
      case Reply::kPartialStatesFieldNumber:
        answer.partial_states.emplace_back(reader.bytes());
        break;
      case Reply::kMoreFieldNumber:
        more = reader.number() != 0;
        break;
      case Reply::kRowsToComeFieldNumber:
        MakeRoom(reader.number(), answer);
        break;
      case Reply::kExecutionFieldNumber:
        ReadExecution(reader.message(), answer.execution);
        break;
      default:
        break;
    }
  }
  if (!ok) return MalformedReply();
  if (more || !answer.is_too_large) return more;
  return absl::ResourceExhaustedError(
      "a column of the result has 2 GiB of text or more, which a Result cannot hold");
}

absl::Status DecodeError(std::string_view error) {
  v1::Error message;
  if (!Parse(error, message) || message.code() == 0) return MalformedReply();
  absl::Status status(static_cast<absl::StatusCode>(message.code()), message.message());
  status = WithSqlState(std::move(status), message.sql_state());
  if (message.is_transient()) status = WithTag(std::move(status), ErrorTag::kBusy);
  return WithSqlPosition(std::move(status), message.sql_position());
}

absl::StatusOr<Description> DecodeDescription(std::string_view reply) {
  v1::DescribeReply message;
  if (!Parse(reply, message)) return MalformedReply();
  Description description;
  description.used_columns.assign(message.used_columns().begin(), message.used_columns().end());
  for (const v1::Field& field : message.parameters()) {
    description.parameters.push_back(TypeOf(field));
  }
  for (const v1::Field& field : message.results()) {
    description.results.push_back(FieldOf(field));
  }
  return description;
}

absl::StatusOr<Table> DecodeTable(std::string_view reply) {
  v1::Table message;
  if (!Parse(reply, message)) return MalformedReply();
  return TableOf(message);
}

absl::StatusOr<std::vector<Table>> DecodeTables(std::string_view reply, bool needs_owner) {
  v1::ListTablesReply message;
  if (!Parse(reply, message)) return MalformedReply();
  if (needs_owner && !message.has_owner()) {
    return absl::FailedPreconditionError(
        "the server cannot keep tables private; upgrade it, and let any proxy pass the header "
        "gpuagg-owner-key");
  }
  std::vector<Table> tables;
  for (const v1::Table& table : message.tables()) tables.push_back(TableOf(table));
  return tables;
}

absl::Status DecodeHealth(std::string_view reply) {
  constexpr int kStatusField = 1;
  constexpr uint64_t kServing = 1;
  bool ok = true;
  if (FindNumber(WireReader(reply, ok), kStatusField) == kServing) return absl::OkStatus();
  return absl::UnavailableError("the server is not serving");
}

}  // namespace gpuagg::internal
