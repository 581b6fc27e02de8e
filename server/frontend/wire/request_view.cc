#include "server/frontend/wire/request_view.h"

#include "absl/strings/str_cat.h"
#include "google/protobuf/stubs/common.h"
#include "proto/wire.h"
#include "server/base/status.h"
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
  const absl::string_view text = BytesOf(reader);
  if (!google::protobuf::internal::IsStructurallyValidUTF8(text.data(),
                                                           static_cast<int>(text.size()))) {
    reader.Fail();
  }
  return text;
}

// One request's, with what passed a limit, if anything did.
struct Reading {
  const Limits& limits;
  absl::Status refusal;

  bool Allows(WireReader& reader, const char* what, size_t count, size_t limit) {
    if (count <= limit) [[likely]]
      return true;
    refusal =
        absl::ResourceExhaustedError(absl::StrCat("too many ", what, ": the limit is ", limit));
    reader.Fail();
    return false;
  }
};

void ReadNumbers(WireReader& reader, std::vector<uint64_t>& numbers, const char* what, size_t limit,
                 Reading& reading) {
  reader.ForEachNumber([&](uint64_t number) {
    if (reading.Allows(reader, what, numbers.size() + 1, limit)) numbers.push_back(number);
  });
}

// As in protobuf, a message that comes twice is merged, and a field of the wrong kind is unknown.

void ReadDictionary(WireReader reader, StringsView& dictionary) {
  while (reader.Next()) {
    if (reader.tag() == BytesTag(v1::Dictionary::kOffsetsFieldNumber)) {
      dictionary.offsets = BytesOf(reader);
    } else if (reader.tag() == BytesTag(v1::Dictionary::kValuesFieldNumber)) {
      dictionary.bytes = BytesOf(reader);
    }
  }
}

void ReadColumn(WireReader reader, WireColumn& column, WireRequest& request, Reading& reading) {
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
        if (column.list == nullptr) column.list = &request.lists.emplace_back();
        reading.refusal =
            MergeMessage(BytesOf(reader), reading.limits, request.list_bytes, request.lists.back());
        if (!reading.refusal.ok()) reader.Fail();
        break;
      default:
        break;
    }
  }
}

void ReadBatch(WireReader reader, WireRequest& request, Reading& reading) {
  request.has_batch = true;
  while (reader.Next()) {
    if (reader.tag() == NumberTag(v1::Batch::kRowCountFieldNumber)) {
      request.batch.row_count = reader.number();
    } else if (reader.tag() == BytesTag(v1::Batch::kColumnsFieldNumber) &&
               reading.Allows(reader, "columns", request.batch.columns.size() + 1,
                              reading.limits.max_columns)) {
      ReadColumn(reader.message(), request.batch.columns.emplace_back(), request, reading);
    }
  }
}

void ReadCalls(WireReader reader, WireRequest& request, Reading& reading) {
  while (reader.Next()) {
    if (reader.tag() == NumberTag(v1::Calls::kCountFieldNumber)) {
      request.call_count = static_cast<uint32_t>(reader.number());
    } else if (reader.tag() == BytesTag(v1::Calls::kParametersFieldNumber) &&
               reading.Allows(reader, "parameters", request.parameters.size() + 1,
                              kMaxParameters)) {
      ReadColumn(reader.message(), request.parameters.emplace_back(), request, reading);
    } else if (reader.field() == v1::Calls::kRowStartsFieldNumber) {
      ReadNumbers(reader, request.row_starts, "calls", reading.limits.max_calls, reading);
    } else if (reader.field() == v1::Calls::kRowCountsFieldNumber) {
      ReadNumbers(reader, request.row_counts, "calls", reading.limits.max_calls, reading);
    }
  }
}

}  // namespace

WireColumns ViewOf(const google::protobuf::RepeatedPtrField<v1::Field>& fields) {
  WireColumns views;
  for (const v1::Field& field : fields) {
    views.push_back({field.name(), field.type(), field.precision(), field.scale()});
  }
  return views;
}

WireColumns ViewOf(const google::protobuf::RepeatedPtrField<v1::Column>& columns) {
  WireColumns views;
  for (const v1::Column& column : columns) {
    WireColumn& view = views.emplace_back(
        WireColumn{column.name(), column.type(), column.precision(), column.scale(),
                   column.values(), column.validity(), column.offsets()});
    if (column.has_dictionary()) {
      view.dictionary = StringsView{column.dictionary().offsets(), column.dictionary().values()};
    }
    if (column.has_list()) view.list = &column.list();
  }
  return views;
}

WireBatch ViewOf(const v1::Batch& batch) { return {batch.row_count(), ViewOf(batch.columns())}; }

absl::Status WireRequest::Parse(absl::string_view bytes, const Limits& limits) {
  using Message = v1::AggregateRequest;
  id = list_bytes = batch.row_count = call_count = timeout_milliseconds = result_form = 0;
  sql = {};
  has_batch = false;
  batch.columns.clear();
  parameters.clear();
  row_starts.clear();
  row_counts.clear();
  if (!lists.empty()) lists.clear();

  bool ok = true;
  Reading reading{limits};
  for (WireReader reader({bytes.data(), bytes.size()}, ok); reader.Next();) {
    switch (reader.tag()) {
      case NumberTag(Message::kIdFieldNumber):
        id = reader.number();
        break;
      case BytesTag(Message::kSqlFieldNumber):
        sql = StringOf(reader);
        break;
      case BytesTag(Message::kBatchFieldNumber):
        ReadBatch(reader.message(), *this, reading);
        break;
      case BytesTag(Message::kCallsFieldNumber):
        ReadCalls(reader.message(), *this, reading);
        break;
      case NumberTag(Message::kResultFormFieldNumber):
        result_form = static_cast<int>(reader.number());
        break;
      case NumberTag(Message::kTimeoutMillisecondsFieldNumber):
        timeout_milliseconds = static_cast<uint32_t>(reader.number());
        break;
      default:
        break;
    }
  }
  RETURN_IF_ERROR(std::move(reading.refusal));
  return ok ? absl::OkStatus() : NotAValid(Message::descriptor()->full_name());
}

absl::Status WireRequests::Parse(absl::string_view bytes, const Limits& limits) {
  using Message = v1::AggregateManyRequest;
  requests.clear();
  cancel_ids.clear();
  bool ok = true;
  Reading reading{limits};
  for (WireReader reader({bytes.data(), bytes.size()}, ok); reader.Next();) {
    if (reader.tag() == BytesTag(Message::kRequestsFieldNumber) &&
        reading.Allows(reader, "requests in a message", requests.size() + 1,
                       limits.max_requests_per_message)) {
      requests.push_back(BytesOf(reader));
    } else if (reader.field() == Message::kCancelIdsFieldNumber) {
      ReadNumbers(reader, cancel_ids, "ids to cancel in a message", limits.max_calls, reading);
    }
  }
  RETURN_IF_ERROR(std::move(reading.refusal));
  return ok ? absl::OkStatus() : NotAValid(Message::descriptor()->full_name());
}

}  // namespace gpuagg::engine
