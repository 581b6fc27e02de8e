#include "server/frontend/wire/wire_transport.h"

#include <utility>

#include "gpuagg/v1/aggregator.pb.h"
#include "proto/wire.h"
#include "server/data/enum_type.h"
#include "server/engine/request_columns.h"
#include "server/frontend/wire/parse_message.h"

namespace gpuagg::engine {
namespace {

using wire::BytesTag;
using wire::NumberTag;
using wire::WireReader;

absl::string_view BytesOf(const WireReader& reader) {
  return {reader.bytes().data(), reader.bytes().size()};
}

absl::string_view StringOf(WireReader& reader) {
  if (!IsUtf8(BytesOf(reader))) reader.Fail();
  return BytesOf(reader);
}

// Reads the parts of one message. As in protobuf, a nested message that comes twice is merged, and
// a field of the wrong kind is skipped.
class MessageReader {
 public:
  explicit MessageReader(const Limits& limits) : limits_(limits) {}

  WireReader Open(absl::string_view bytes) { return {{bytes.data(), bytes.size()}, ok_}; }

  // The outcome of reading a message of this type.
  template <typename Message>
  absl::Status Finish() {
    if (ok_) return absl::OkStatus();
    return refusal_.ok() ? NotAValid(*Message::descriptor()) : std::move(refusal_);
  }

  size_t list_bytes() const { return list_bytes_; }

  // Returns false, and ends the reading, if the count is past the limit.
  bool Allows(const char* what, size_t count, size_t limit,
              const char* state = sql_state::kProgramLimitExceeded) {
    if (count > limit) [[unlikely]]
      Refuse(what, limit, state);
    return count <= limit;
  }

  void ReadNumbers(const WireReader& field, const char* what, std::vector<uint64_t>& numbers) {
    field.ForEachNumber([&](uint64_t number) {
      if (Allows(what, numbers.size() + 1, limits_.max_calls)) numbers.push_back(number);
    });
  }

  // These also read a Field, which is numbered as a Column is.
  void AddColumn(const WireReader& field, RequestColumns& columns) {
    if (!Allows("columns", columns.size() + 1, limits_.max_columns, sql_state::kTooManyColumns))
      return;
    ReadColumn(field.message(), columns.emplace_back());
  }
  void AddParameter(const WireReader& field, RequestColumns& parameters) {
    if (!Allows("parameters", parameters.size() + 1, kMaxParameters)) return;
    ReadColumn(field.message(), parameters.emplace_back());
  }

  void ReadBatch(WireReader reader, RequestBatch& batch) {
    batch.is_given = true;
    while (reader.Next()) {
      if (reader.tag() == NumberTag(v1::Batch::kRowCountFieldNumber)) {
        batch.row_count = reader.number();
      } else if (reader.tag() == BytesTag(v1::Batch::kColumnsFieldNumber)) {
        AddColumn(reader, batch.columns);
      }
    }
  }

  void ReadCalls(WireReader reader, Request& request) {
    while (reader.Next()) {
      if (reader.tag() == NumberTag(v1::Calls::kCountFieldNumber)) {
        request.call_count = static_cast<uint32_t>(reader.number());
      } else if (reader.tag() == BytesTag(v1::Calls::kParametersFieldNumber)) {
        AddParameter(reader, request.parameters);
      } else if (reader.field() == v1::Calls::kRowStartsFieldNumber) {
        ReadNumbers(reader, "calls", request.row_starts);
      } else if (reader.field() == v1::Calls::kRowCountsFieldNumber) {
        ReadNumbers(reader, "calls", request.row_counts);
      }
    }
  }

  // Reads a ScanQuery or a DescribeRequest, and returns the number in the field `option`.
  template <typename Message>
  uint64_t ReadStatement(absl::string_view bytes, int option, Request& request) {
    uint64_t number = 0;
    for (WireReader reader = Open(bytes); reader.Next();) {
      if (reader.tag() == BytesTag(Message::kSqlFieldNumber)) {
        request.sql = StringOf(reader);
      } else if (reader.tag() == BytesTag(Message::kSchemaFieldNumber)) {
        AddColumn(reader, request.schema);
      } else if (reader.tag() == BytesTag(Message::kParametersFieldNumber)) {
        AddParameter(reader, request.parameters);
      } else if (reader.tag() == BytesTag(v1::ScanQuery::kTimeZoneFieldNumber)) {
        request.time_zone = StringOf(reader);
      } else if (reader.tag() == NumberTag(option)) {
        number = reader.number();
      }
    }
    return number;
  }

  // Counts memory that a list takes. Returns false, and ends the reading, if it is too much.
  bool AllowsListBytes(size_t bytes) {
    list_bytes_ += bytes;
    return Allows("bytes of a parsed message", list_bytes_, MaxParsedBytes(limits_));
  }

 private:
  [[gnu::cold]] void Refuse(const char* what, size_t limit, const char* state) {
    ok_ = false;
    refusal_ = WithSqlState(
        absl::ResourceExhaustedError(absl::StrCat("too many ", what, ": the limit is ", limit)),
        state);
  }

  static void ReadDictionary(WireReader reader, StringsView& dictionary) {
    while (reader.Next()) {
      if (reader.tag() == BytesTag(v1::Dictionary::kOffsetsFieldNumber)) {
        dictionary.offsets = BytesOf(reader);
      } else if (reader.tag() == BytesTag(v1::Dictionary::kValuesFieldNumber)) {
        dictionary.bytes = BytesOf(reader);
      }
    }
  }

  [[gnu::noinline]] void ReadList(WireReader reader, std::unique_ptr<ValueList>& list) {
    if (!AllowsListBytes(kBytesPerParsedMessage)) return;
    if (list == nullptr) list = std::make_unique<ValueList>();
    const auto add = [this](auto& values, auto value) {
      if (AllowsListBytes(sizeof(uint64_t))) values.push_back(value);
    };
    while (reader.Next()) {
      if (reader.field() == v1::ValueList::kBoolsFieldNumber) {
        reader.ForEachNumber([&](uint64_t number) { add(list->bools, number != 0); });
      } else if (reader.field() == v1::ValueList::kIntsFieldNumber) {
        reader.ForEachNumber(
            [&](uint64_t zigzag) { add(list->ints, zigzag >> 1 ^ -(zigzag & 1)); });
      } else if (reader.field() == v1::ValueList::kFloatsFieldNumber) {
        reader.ForEachDouble([&](double value) { add(list->floats, value); });
      } else if (reader.field() == v1::ValueList::kNullRowsFieldNumber) {
        reader.ForEachNumber([&](uint64_t row) { add(list->null_rows, row); });
      } else if (reader.tag() == BytesTag(v1::ValueList::kTextsFieldNumber) &&
                 AllowsListBytes(kBytesPerParsedString + reader.bytes().size())) {
        list->texts.push_back(StringOf(reader));
      }
    }
  }

  void ReadColumn(WireReader reader, RequestColumn& column) {
    while (reader.Next()) {
      switch (reader.tag()) {
        case BytesTag(v1::Column::kNameFieldNumber):
          column.name = StringOf(reader);
          break;
        case NumberTag(v1::Column::kTypeFieldNumber):
          column.type = static_cast<int>(reader.number());
          break;
        case NumberTag(v1::Column::kPrecisionFieldNumber):
          column.precision = static_cast<uint32_t>(reader.number());
          break;
        case NumberTag(v1::Column::kScaleFieldNumber):
          column.scale = static_cast<uint32_t>(reader.number());
          break;
        case BytesTag(v1::Column::kValuesFieldNumber):
          column.values = BytesOf(reader);
          break;
        case BytesTag(v1::Column::kValidityFieldNumber):
          column.validity = BytesOf(reader);
          break;
        case BytesTag(v1::Column::kOffsetsFieldNumber):
          column.offsets = BytesOf(reader);
          break;
        case BytesTag(v1::Column::kDictionaryFieldNumber):
          ReadDictionary(reader.message(),
                         column.dictionary ? *column.dictionary : column.dictionary.emplace());
          break;
        case BytesTag(v1::Column::kListFieldNumber):
          ReadList(reader.message(), column.list);
          break;
        case BytesTag(v1::Column::kLabelsFieldNumber):
          if (Allows("labels of an enum", column.labels.size() + 1, EnumType::kMaxLabels) &&
              Allows("labels in a message", ++labels_,
                     MaxParsedBytes(limits_) / kBytesPerParsedString)) {
            column.labels.push_back(StringOf(reader));
          }
          break;
        case BytesTag(v1::Column::kEnumNameFieldNumber):
          column.enum_name = StringOf(reader);
          break;
        default:
          break;
      }
    }
  }

  const Limits& limits_;
  bool ok_ = true;
  absl::Status refusal_;  // set if a limit ended the reading
  size_t list_bytes_ = 0;
  size_t labels_ = 0;
};

absl::StatusOr<table::PutHeader> DecodePutHeader(absl::string_view bytes, const Limits& limits) {
  v1::PutHeader wire;
  RETURN_IF_ERROR(ParseMessage(bytes, limits, wire));
  if (wire.mode() == v1::PUT_MODE_UNSPECIFIED || !v1::PutMode_IsValid(wire.mode())) {
    return absl::InvalidArgumentError("the put's mode is missing or unknown");
  }
  table::PutHeader header{wire.table(), static_cast<table::PutMode>(wire.mode())};
  RequestColumns fields;
  for (const v1::Field& field : wire.schema()) {
    fields.push_back({field.name(), field.type(), field.precision(), field.scale()});
    fields.back().labels.assign(field.labels().begin(), field.labels().end());
    fields.back().enum_name = field.enum_name();
  }
  RETURN_IF_ERROR(ReadSchema(fields, limits, header.schema));
  header.id = wire.put_id();
  header.order_by.assign(wire.order_by().begin(), wire.order_by().end());
  for (const auto& entry : wire.metadata()) header.metadata.emplace(entry.first, entry.second);
  if (wire.has_range()) {
    table::RangeText& range = header.range.emplace(table::RangeText{wire.range().column()});
    if (wire.range().has_start()) range.start = wire.range().start();
    if (wire.range().has_end()) range.end = wire.range().end();
  }
  return header;
}

}  // namespace

absl::Status WireTransport::Decode(absl::string_view bytes, Request& request) const {
  using Message = v1::AggregateRequest;
  request.id = request.batch.row_count = request.call_count = request.timeout_milliseconds = 0;
  request.sql = request.time_zone = {};
  request.result_form = ResultForm::kDefault;
  request.streams_result = false;
  request.batch.is_given = false;
  request.batch.columns.clear();
  request.parameters.clear();
  request.row_starts.clear();
  request.row_counts.clear();

  // Encoders write the id first, so even a request that does not parse is refused under its own.
  MessageReader parts(limits_);
  for (WireReader reader = parts.Open(bytes); reader.Next();) {
    switch (reader.tag()) {
      case NumberTag(Message::kIdFieldNumber):
        request.id = reader.number();
        break;
      case BytesTag(Message::kSqlFieldNumber):
        request.sql = StringOf(reader);
        break;
      case BytesTag(Message::kTimeZoneFieldNumber):
        request.time_zone = StringOf(reader);
        break;
      case BytesTag(Message::kBatchFieldNumber):
        parts.ReadBatch(reader.message(), request.batch);
        break;
      case BytesTag(Message::kCallsFieldNumber):
        parts.ReadCalls(reader.message(), request);
        break;
      case NumberTag(Message::kResultFormFieldNumber):
        request.result_form = static_cast<ResultForm>(reader.number());
        break;
      case NumberTag(Message::kTimeoutMillisecondsFieldNumber):
        request.timeout_milliseconds = static_cast<uint32_t>(reader.number());
        break;
      case NumberTag(Message::kStreamResultFieldNumber):
        request.streams_result = reader.number() != 0;
        break;
      default:
        break;
    }
  }
  request.list_bytes = parts.list_bytes();
  return parts.Finish<Message>();
}

absl::Status WireTransport::Decode(absl::string_view bytes, ManyMessage& message) const {
  using Message = v1::AggregateManyRequest;
  message.requests.clear();
  message.cancel_ids.clear();
  MessageReader parts(limits_);
  for (WireReader reader = parts.Open(bytes); reader.Next();) {
    if (reader.tag() == BytesTag(Message::kRequestsFieldNumber) &&
        parts.Allows("requests in a message", message.requests.size() + 1,
                     limits_.max_requests_per_message)) {
      message.requests.push_back(BytesOf(reader));
    } else if (reader.field() == Message::kCancelIdsFieldNumber) {
      parts.ReadNumbers(reader, "ids to cancel in a message", message.cancel_ids);
    }
  }
  return parts.Finish<Message>();
}

absl::Status WireTransport::Decode(absl::string_view bytes, ScanMessage& message) const {
  using Message = v1::AggregateScanRequest;
  message = {};
  MessageReader parts(limits_);
  for (WireReader reader = parts.Open(bytes); reader.Next();) {
    if (reader.tag() == BytesTag(Message::kQueryFieldNumber)) {
      message.query.emplace();
      message.query_bytes += reader.bytes();  // joining two messages merges them
    } else if (reader.tag() == BytesTag(Message::kBatchFieldNumber)) {
      parts.ReadBatch(reader.message(), message.batch);
    } else if (reader.tag() == BytesTag(Message::kPartialStatesFieldNumber) &&
               parts.AllowsListBytes(kBytesPerParsedString)) {
      message.partial_states.push_back(BytesOf(reader));
    }
  }
  if (message.query) {
    message.query->result_form = static_cast<ResultForm>(parts.ReadStatement<v1::ScanQuery>(
        message.query_bytes, v1::ScanQuery::kResultFormFieldNumber, *message.query));
  }
  return parts.Finish<Message>();
}

absl::Status WireTransport::Decode(absl::string_view bytes, PutMessage& message) const {
  using Message = v1::PutTableRequest;
  message = {};
  std::optional<std::string> header;
  MessageReader parts(limits_);
  for (WireReader reader = parts.Open(bytes); reader.Next();) {
    if (reader.tag() == BytesTag(Message::kHeaderFieldNumber)) {
      (header ? *header : header.emplace()) += reader.bytes();
    } else if (reader.tag() == BytesTag(Message::kBatchFieldNumber)) {
      parts.ReadBatch(reader.message(), message.batch);
    } else if (reader.tag() == NumberTag(Message::kCommitFieldNumber)) {
      message.commits = reader.number() != 0;
    }
  }
  RETURN_IF_ERROR(parts.Finish<Message>());
  if (!header) return absl::OkStatus();
  ASSIGN_OR_RETURN(message.header, DecodePutHeader(*header, limits_));
  return absl::OkStatus();
}

absl::Status WireTransport::DecodeDescribe(absl::string_view bytes, Request& request,
                                           bool& is_resident) const {
  using Message = v1::DescribeRequest;
  MessageReader parts(limits_);
  is_resident = parts.ReadStatement<Message>(bytes, Message::kResidentFieldNumber, request) != 0;
  return parts.Finish<Message>();
}

}  // namespace gpuagg::engine
