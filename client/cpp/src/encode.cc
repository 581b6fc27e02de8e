#include "client/cpp/src/encode.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "absl/strings/str_cat.h"
#include "client/cpp/src/errors.h"
#include "client/cpp/src/layout.h"
#include "google/protobuf/stubs/common.h"
#include "gpuagg/v1/aggregator.pb.h"
#include "proto/status_macros.h"
#include "proto/wire.h"

namespace gpuagg::internal {
namespace {

using wire::WireWriter;

static_assert(static_cast<int>(TypeId::kBool) == v1::BOOL &&
              static_cast<int>(TypeId::kText) == v1::TEXT);
static_assert(static_cast<int>(PutMode::kCreate) == v1::PUT_MODE_CREATE &&
              static_cast<int>(PutMode::kReplaceRange) == v1::PUT_MODE_REPLACE_RANGE);
// WriteNameAndType serves both Column and Field messages.
static_assert(int{v1::Column::kNameFieldNumber} == v1::Field::kNameFieldNumber &&
              int{v1::Column::kTypeFieldNumber} == v1::Field::kTypeFieldNumber &&
              int{v1::Column::kPrecisionFieldNumber} == v1::Field::kPrecisionFieldNumber &&
              int{v1::Column::kScaleFieldNumber} == v1::Field::kScaleFieldNumber);

bool IsUtf8(std::string_view text) {
  return google::protobuf::internal::IsStructurallyValidUTF8(text.data(),
                                                             static_cast<int>(text.size()));
}

absl::Status NotUtf8(const char* what) {
  return WithSqlState(absl::InvalidArgumentError(absl::StrCat(what, " is not valid UTF-8")),
                      kCharacterNotInRepertoire);
}

size_t RowCount(const Request& request) {
  return request.row_count.value_or(request.columns.empty() ? 0 : request.columns[0].row_count());
}

size_t VarintBytes(absl::Span<const uint64_t> numbers) {
  size_t bytes = 0;
  for (const uint64_t number : numbers) bytes += (std::bit_width(number | 1) + 6) / 7;
  return bytes;
}

void WriteNameAndType(WireWriter& writer, std::string_view name, Type type) {
  if (!name.empty()) writer.Bytes(v1::Field::kNameFieldNumber, name);
  writer.Number(v1::Field::kTypeFieldNumber, static_cast<uint64_t>(type.id));
  writer.Number(v1::Field::kPrecisionFieldNumber, type.precision);
  writer.Number(v1::Field::kScaleFieldNumber, type.scale);
}

// Like WriteNameAndType(), it serves both messages.
void WriteEnumType(WireWriter& writer, const EnumType& type) {
  for (const std::string& label : type.labels) writer.Bytes(v1::Field::kLabelsFieldNumber, label);
  if (!type.name.empty()) writer.Bytes(v1::Field::kEnumNameFieldNumber, type.name);
}

void WriteSchema(WireWriter& writer, int field, absl::Span<const Field> schema) {
  for (const Field& column : schema) {
    writer.Delimited(field, [&] {
      WriteNameAndType(writer, column.name, column.type);
      WriteEnumType(writer, column.enum_type);
    });
  }
}

void WriteBits(WireWriter& writer, int field, const void* bits, const ColumnView& column) {
  writer.Delimited(field, [&] {
    AppendBits(bits, column.buffers().first_row, column.row_count(), 0, writer.out());
  });
}

// Writes the offsets of `count` entries, rebased so that the first is 0.
void WriteOffsets(WireWriter& writer, int field, const void* offsets, size_t first, size_t count) {
  writer.Delimited(field, [&] {
    std::string& out = writer.out();
    const size_t start = out.size();
    out.append((count + 1) * sizeof(uint32_t), 0);
    char* to = &out[start];
    for (size_t i = 1; i <= count; ++i) {
      const uint32_t offset = Load<uint32_t>(offsets, first + i) - Load<uint32_t>(offsets, first);
      std::memcpy(to + i * sizeof offset, &offset, sizeof offset);
    }
  });
}

// The text of a dictionary, clamped to its buffer: only the entries that rows use have been
// validated, and the server checks the others.
std::string_view DictionaryBytes(const ColumnView::Buffers& buffers) {
  if (buffers.dictionary_size == 0) return {};
  const size_t begin = std::min<size_t>(Load<uint32_t>(buffers.offsets, 0), buffers.text.size());
  return buffers.text.substr(begin,
                             Load<uint32_t>(buffers.offsets, buffers.dictionary_size) - begin);
}

void WriteValues(WireWriter& writer, const ColumnView& column) {
  const ColumnView::Buffers& buffers = column.buffers();
  if (column.type().id == TypeId::kBool) {
    WriteBits(writer, v1::Column::kValuesFieldNumber, buffers.values, column);
  } else if (IsDictionary(column)) {
    writer.Bytes(v1::Column::kValuesFieldNumber,
                 ContiguousBytes({"", TypeId::kInt4, column.row_count(), buffers}));
    writer.Delimited(v1::Column::kDictionaryFieldNumber, [&] {
      WriteOffsets(writer, v1::Dictionary::kOffsetsFieldNumber, buffers.offsets, 0,
                   buffers.dictionary_size);
      writer.Bytes(v1::Dictionary::kValuesFieldNumber, DictionaryBytes(buffers));
    });
  } else {
    writer.Bytes(v1::Column::kValuesFieldNumber, ContiguousBytes(column));
    if (column.type().id != TypeId::kText) return;
    WriteOffsets(writer, v1::Column::kOffsetsFieldNumber, buffers.offsets, buffers.first_row,
                 column.row_count());
  }
}

void WriteColumn(WireWriter& writer, int field, const ColumnView& column) {
  writer.Delimited(field, [&] {
    WriteNameAndType(writer, column.name(), column.type());
    if (column.enum_type() != nullptr) WriteEnumType(writer, *column.enum_type());
    WriteValues(writer, column);
    if (column.buffers().validity == nullptr) return;
    WriteBits(writer, v1::Column::kValidityFieldNumber, column.buffers().validity, column);
  });
}

void WriteBatch(WireWriter& writer, int field, absl::Span<const ColumnView> columns,
                size_t row_count) {
  writer.Delimited(field, [&] {
    writer.Number(v1::Batch::kRowCountFieldNumber, row_count);
    for (const ColumnView& column : columns) {
      WriteColumn(writer, v1::Batch::kColumnsFieldNumber, column);
    }
  });
}

void WritePacked(WireWriter& writer, int field, absl::Span<const uint64_t> numbers) {
  if (numbers.empty()) return;
  writer.Delimited(field, [&] {
    for (const uint64_t number : numbers) writer.Varint(number);
  });
}

void WriteCalls(WireWriter& writer, const Request& request) {
  writer.Number(v1::Calls::kCountFieldNumber, CallCount(request));
  for (const Value& parameter : request.parameters) {
    WriteColumn(writer, v1::Calls::kParametersFieldNumber, parameter.view());
  }
  if (!request.calls) return;
  for (const ColumnView& parameter : request.calls->parameters) {
    WriteColumn(writer, v1::Calls::kParametersFieldNumber, parameter);
  }
  WritePacked(writer, v1::Calls::kRowStartsFieldNumber, request.calls->row_starts);
  WritePacked(writer, v1::Calls::kRowCountsFieldNumber, request.calls->row_counts);
}

v1::ResultForm FormOf(bool partial_states) {
  return partial_states ? v1::RESULT_FORM_PARTIAL_STATES : v1::RESULT_FORM_UNSPECIFIED;
}

absl::Status ValidateCalls(const Request& request, const Calls& calls) {
  if (!request.parameters.empty()) {
    return absl::InvalidArgumentError("with `calls`, the parameters belong in `calls.parameters`");
  }
  if (!calls.row_starts.empty() && calls.row_starts.size() != calls.row_counts.size()) {
    return absl::InvalidArgumentError("`row_starts` and `row_counts` differ in length");
  }
  if (!calls.row_counts.empty() && calls.row_counts.size() != CallCount(request)) {
    return absl::InvalidArgumentError("`count` is not the length of `row_counts`");
  }
  if (CallCount(request) > std::numeric_limits<uint32_t>::max()) {
    return absl::ResourceExhaustedError("`calls` holds too many calls");
  }
  if (CallCount(request) == 0) return absl::InvalidArgumentError("`calls` holds no call");
  return ValidateColumns(calls.parameters, CallCount(request));
}

}  // namespace

absl::Status ValidateColumns(absl::Span<const ColumnView> columns, size_t row_count) {
  for (const ColumnView& column : columns) {
    if (!IsUtf8(column.name())) return NotUtf8("a column's name");
    if (column.row_count() != row_count) {
      return absl::InvalidArgumentError(absl::StrCat("column \"", std::string(column.name()),
                                                     "\" has ", column.row_count(), " rows where ",
                                                     row_count, " are needed"));
    }
    RETURN_IF_ERROR(column.Validate());
  }
  return absl::OkStatus();
}

absl::Status ValidateStrings(std::string_view sql, absl::Span<const Field> schema,
                             std::string_view time_zone) {
  if (!IsUtf8(sql)) return NotUtf8("the SQL");
  if (!IsUtf8(time_zone)) return NotUtf8("the time zone");
  for (const Field& field : schema) {
    if (!IsUtf8(field.name)) return NotUtf8("a column's name");
  }
  return absl::OkStatus();
}

absl::Status ValidateTableName(std::string_view table) {
  if (IsUtf8(table)) return absl::OkStatus();
  return NotUtf8("the table's name");
}

absl::Status ValidatePut(const PutRequest& request) {
  if (request.range.has_value() != (request.mode == PutMode::kReplaceRange)) {
    return absl::InvalidArgumentError("kReplaceRange needs a `range`, and no other mode takes one");
  }
  const ValueRange range = request.range.value_or(ValueRange{});
  if (!IsUtf8(range.column) || !IsUtf8(range.start.value_or("")) ||
      !IsUtf8(range.end.value_or(""))) {
    return NotUtf8("the range");
  }
  if (!IsUtf8(request.id)) return NotUtf8("the put's id");
  for (const auto& [key, value] : request.metadata) {
    if (!IsUtf8(key) || !IsUtf8(value)) {
      return NotUtf8("the put's metadata");
    }
  }
  for (const std::string& column : request.order_by) {
    if (!IsUtf8(column)) return NotUtf8("a name in `order_by`");
  }
  absl::Status status = ValidateTableName(request.table);
  status.Update(ValidateStrings("", request.schema));
  return status;
}

size_t EncodedSizeBound(const ColumnView& column) {
  const ColumnView::Buffers& buffers = column.buffers();
  const size_t rows = column.row_count();
  size_t bytes = kOverheadBytes + column.name().size();
  if (column.enum_type() != nullptr) bytes += EncodedBytes(*column.enum_type());
  if (column.type().id == TypeId::kBool) return bytes + BytesForBits(rows);
  if (column.type().id == TypeId::kText) bytes += (rows + 1) * sizeof(int32_t);
  if (!IsDictionary(column)) return bytes + ContiguousBytes(column).size();
  return bytes + buffers.dictionary_size * sizeof(int32_t) + DictionaryBytes(buffers).size();
}

absl::Status TooLarge(size_t bytes, size_t max_message_bytes) {
  return absl::ResourceExhaustedError(
      absl::StrCat("the request takes ", bytes, " bytes, and a message holds at most ",
                   max_message_bytes, "; send it in smaller batches, as a scan does"));
}

size_t CallCount(const Request& request) {
  if (!request.calls) return 1;
  const Calls& calls = *request.calls;
  if (calls.count != 0) return calls.count;
  return calls.row_counts.empty() && !calls.parameters.empty() ? calls.parameters[0].row_count()
                                                               : calls.row_counts.size();
}

absl::StatusOr<size_t> Measure(const Request& request, size_t max_message_bytes) {
  absl::Status status = ValidateStrings(request.sql, {}, request.time_zone);
  status.Update(ValidateColumns(request.columns, RowCount(request)));
  for (const Value& parameter : request.parameters) status.Update(parameter.view().Validate());
  if (request.calls) status.Update(ValidateCalls(request, *request.calls));
  if (!status.ok()) return status;

  size_t bytes = kOverheadBytes + request.sql.size() + request.time_zone.size();
  for (const ColumnView& column : request.columns) bytes += EncodedSizeBound(column);
  for (const Value& parameter : request.parameters) bytes += EncodedSizeBound(parameter.view());
  if (request.calls) {
    for (const ColumnView& column : request.calls->parameters) bytes += EncodedSizeBound(column);
    bytes += VarintBytes(request.calls->row_starts) + VarintBytes(request.calls->row_counts);
  }
  if (bytes > max_message_bytes) return TooLarge(bytes, max_message_bytes);
  return bytes;
}

void EncodeRequest(const Request& request, uint64_t id, std::string& out) {
  using Message = v1::AggregateRequest;
  WireWriter writer(out);
  writer.Number(Message::kIdFieldNumber, id);
  writer.Bytes(Message::kSqlFieldNumber, request.sql);
  if (!request.columns.empty() || request.row_count) {
    WriteBatch(writer, Message::kBatchFieldNumber, request.columns, RowCount(request));
  }
  if (request.calls || !request.parameters.empty()) {
    writer.Delimited(Message::kCallsFieldNumber, [&] { WriteCalls(writer, request); });
  }
  writer.Number(Message::kResultFormFieldNumber, FormOf(request.partial_states));
  writer.Number(
      Message::kTimeoutMillisecondsFieldNumber,
      std::clamp<int64_t>(request.timeout.count(), 0, std::numeric_limits<uint32_t>::max()));
  writer.Number(Message::kStreamResultFieldNumber, request.stream_result ? 1 : 0);
  if (!request.time_zone.empty()) writer.Bytes(Message::kTimeZoneFieldNumber, request.time_zone);
}

void EncodeStreamedRequest(const Request& request, uint64_t id, std::string& out) {
  WireWriter(out).Delimited(v1::AggregateManyRequest::kRequestsFieldNumber,
                            [&] { EncodeRequest(request, id, out); });
}

void EncodeCancellation(uint64_t id, std::string& out) {
  WireWriter(out).Number(v1::AggregateManyRequest::kCancelIdsFieldNumber, id);
}

void EncodeScanQuery(const ScanRequest& request, std::string& out) {
  WireWriter writer(out);
  writer.Delimited(v1::AggregateScanRequest::kQueryFieldNumber, [&] {
    writer.Bytes(v1::ScanQuery::kSqlFieldNumber, request.sql);
    WriteSchema(writer, v1::ScanQuery::kSchemaFieldNumber, request.schema);
    for (const Value& parameter : request.parameters) {
      WriteColumn(writer, v1::ScanQuery::kParametersFieldNumber, parameter.view());
    }
    writer.Number(v1::ScanQuery::kResultFormFieldNumber, FormOf(request.partial_states));
    if (!request.time_zone.empty())
      writer.Bytes(v1::ScanQuery::kTimeZoneFieldNumber, request.time_zone);
  });
}

void EncodeScanState(std::string_view partial_state, std::string& out) {
  WireWriter(out).Bytes(v1::AggregateScanRequest::kPartialStatesFieldNumber, partial_state);
}

void EncodePutHeader(const PutRequest& request, std::string& out) {
  WireWriter writer(out);
  writer.Delimited(v1::PutTableRequest::kHeaderFieldNumber, [&] {
    writer.Bytes(v1::PutHeader::kTableFieldNumber, request.table);
    writer.Number(v1::PutHeader::kModeFieldNumber, static_cast<uint64_t>(request.mode));
    WriteSchema(writer, v1::PutHeader::kSchemaFieldNumber, request.schema);
    if (!request.id.empty()) writer.Bytes(v1::PutHeader::kPutIdFieldNumber, request.id);
    for (const auto& entry : request.metadata) {
      // On the wire a map's entry is a message of these two fields.
      writer.Delimited(v1::PutHeader::kMetadataFieldNumber, [&] {
        writer.Bytes(1, entry.first);
        writer.Bytes(2, entry.second);
      });
    }
    for (const std::string& column : request.order_by) {
      writer.Bytes(v1::PutHeader::kOrderByFieldNumber, column);
    }
    if (!request.range) return;
    const ValueRange& range = *request.range;
    writer.Delimited(v1::PutHeader::kRangeFieldNumber, [&] {
      writer.Bytes(v1::ValueRange::kColumnFieldNumber, range.column);
      if (range.start) writer.Bytes(v1::ValueRange::kStartFieldNumber, *range.start);
      if (range.end) writer.Bytes(v1::ValueRange::kEndFieldNumber, *range.end);
    });
  });
}

void EncodePutCommit(std::string& out) {
  WireWriter(out).Number(v1::PutTableRequest::kCommitFieldNumber, 1);
}

void EncodeUploadedBatch(absl::Span<const ColumnView> columns, size_t row_count, std::string& out) {
  static_assert(int{v1::AggregateScanRequest::kBatchFieldNumber} ==
                v1::PutTableRequest::kBatchFieldNumber);
  WireWriter writer(out);
  WriteBatch(writer, v1::PutTableRequest::kBatchFieldNumber, columns, row_count);
}

void EncodeListTables(std::string_view table, std::string& out) {
  if (!table.empty()) WireWriter(out).Bytes(v1::ListTablesRequest::kTableFieldNumber, table);
}

void EncodeDrop(std::string_view table, std::string& out) {
  WireWriter(out).Bytes(v1::DropTableRequest::kTableFieldNumber, table);
}

void EncodeSignature(const Signature& signature, std::string& out) {
  WireWriter writer(out);
  writer.Bytes(v1::DescribeRequest::kSqlFieldNumber, signature.sql);
  WriteSchema(writer, v1::DescribeRequest::kSchemaFieldNumber, signature.schema);
  writer.Number(v1::DescribeRequest::kResidentFieldNumber, signature.resident ? 1 : 0);
  for (const Type type : signature.parameters) {
    writer.Delimited(v1::DescribeRequest::kParametersFieldNumber,
                     [&] { WriteNameAndType(writer, "", type); });
  }
}

size_t EncodedBytes(const EnumType& type) {
  constexpr size_t kFieldHeaderBytes = 5;
  size_t bytes = type.name.empty() ? 0 : kFieldHeaderBytes + type.name.size();
  for (const std::string& label : type.labels) bytes += kFieldHeaderBytes + label.size();
  return bytes;
}

}  // namespace gpuagg::internal
