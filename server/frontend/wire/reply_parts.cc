#include "server/frontend/wire/reply_parts.h"

#include <algorithm>
#include <cstring>
#include <string_view>

#include "server/base/integers.h"
#include "server/base/status.h"
#include "server/data/enum_type.h"
#include "server/engine/wire_layout.h"
#include "server/scalar/value_text.h"

namespace gpuagg::engine {
namespace {

using wire::WireWriter;

// A part starts at a whole byte of each bitmap.
constexpr size_t kRowsPerStep = 8;
constexpr size_t kBytesPerListElement = 48;
constexpr size_t kBytesPerMessage = 64;
constexpr size_t kBufferAlignment = 16;

v1::ValueList ListOf(const ColumnView& column, size_t first, size_t count, TimeZone zone) {
  v1::ValueList list;
  const DataType type = column.type;
  for (size_t row = 0; row < count; ++row) {
    const Value value = column.ValueAt(first + row);
    const bool is_null = IsNull(value);
    if (is_null) list.add_null_rows(row);
    if (type.id == TypeId::kBool) {
      list.add_bools(!is_null && std::get<Int128>(value) != 0);
    } else if (type.is_integer()) {
      list.add_ints(is_null ? 0 : static_cast<int64_t>(std::get<Int128>(value)));
    } else if (type.is_float()) {
      list.add_floats(is_null ? 0 : std::get<double>(value));
    } else {
      list.add_texts(is_null ? "" : FormatValue(value, type, zone));
    }
  }
  return list;
}

// Writes a field of padding, such that the bytes of a Delimited() field after it are aligned.
void AlignNextField(WireWriter& writer) {
  static constexpr char kZeros[kBufferAlignment] = {};
  constexpr size_t kHeaderBytes = 2 + 1 + WireWriter::kLengthBytes;  // of both fields
  const size_t end = writer.out().size() + kHeaderBytes;
  writer.Bytes(v1::Column::kPaddingFieldNumber, {kZeros, RoundUp(end, kBufferAlignment) - end});
}

void WriteBuffers(const Column& column, size_t first, size_t count, bool aligns,
                  WireWriter& writer) {
  std::string& out = writer.out();
  const auto write = [&](int field, std::string_view bytes) {
    if (!aligns) return writer.Bytes(field, bytes);
    AlignNextField(writer);
    writer.Delimited(field, [&] { out.append(bytes); });
  };
  const std::string_view values = column.values;
  if (column.type.id == TypeId::kBool) {
    write(v1::Column::kValuesFieldNumber, values.substr(first / 8, BitmapBytes(count)));
  } else if (!column.type.is_text()) {
    const size_t width = ValueBytes(column.type);
    write(v1::Column::kValuesFieldNumber, values.substr(first * width, count * width));
    ToWireLayout(column.type, {out.data() + out.size() - count * width, count * width});
  } else {
    const auto offset = [&](size_t row) { return ElementAt<int32_t>(column.offsets, first + row); };
    const int32_t start = offset(0);
    write(v1::Column::kValuesFieldNumber, values.substr(start, offset(count) - start));
    const size_t bytes = (count + 1) * sizeof(int32_t);
    write(v1::Column::kOffsetsFieldNumber,
          std::string_view(column.offsets).substr(first * sizeof(int32_t), bytes));
    char* const offsets = &out[out.size() - bytes];
    for (size_t row = 0; start > 0 && row <= count; ++row) {
      const int32_t moved = offset(row) - start;
      std::memcpy(offsets + row * sizeof moved, &moved, sizeof moved);
    }
  }
  if (column.validity.empty()) return;
  write(v1::Column::kValidityFieldNumber,
        std::string_view(column.validity).substr(first / 8, BitmapBytes(count)));
}

void WriteEnumType(const EnumType& type, WireWriter& writer) {
  const auto write = [&](int field, absl::string_view text) {
    writer.Delimited(field, [&] { writer.out().append(text.data(), text.size()); });
  };
  write(v1::Column::kEnumNameFieldNumber, type.name());
  for (const absl::string_view label : type.labels()) write(v1::Column::kLabelsFieldNumber, label);
}

void WriteExecution(const Execution& execution, WireWriter& writer) {
  using Message = v1::Execution;
  if (execution.device != nullptr)
    writer.Bytes(Message::kDeviceFieldNumber, execution.device->name);
  writer.Number(Message::kRequestsInLaunchFieldNumber, execution.requests_in_launch);
  writer.Number(Message::kLaunchesFieldNumber, execution.launches);
  writer.Number(Message::kQueueNanosecondsFieldNumber, execution.queue_nanoseconds);
  writer.Number(Message::kKernelNanosecondsFieldNumber, execution.kernel_nanoseconds);
}

}  // namespace

void EncodeError(const absl::Status& status, v1::Error& error) {
  error.set_code(static_cast<int32_t>(status.code()));
  error.set_message(std::string(status.message()));
  error.set_sql_position(SqlPositionOf(status));
  error.set_sql_state(SqlStateOf(status));
  error.set_is_transient(IsBusy(status));
}

size_t ReplyParts::BytesOf(size_t count) const {
  size_t bytes = kBytesPerMessage + (answer_.call_indexes.empty() ? 0 : count * sizeof(uint32_t));
  for (size_t i = 0; i < count && answer_.columns.empty(); ++i)
    bytes += answer_.partial_states[next_ + i].size();
  for (size_t i = 0; i < answer_.columns.size(); ++i) {
    const Column& column = answer_.columns[i];
    if (const EnumType* type = plan_.result_schema[i].enum_type.get()) {
      bytes += type->bytes() +
               count * std::ranges::max(type->labels(), {}, &absl::string_view::size).size();
    }
    const size_t width = std::max<size_t>(ValueBytes(column.type), sizeof(int32_t));
    bytes += kBytesPerMessage + count * (as_lists_ ? kBytesPerListElement : width);
    if (column.type.is_text()) {
      bytes += ElementAt<int32_t>(column.offsets, next_ + count) -
               ElementAt<int32_t>(column.offsets, next_);
    }
  }
  return bytes;
}

bool ReplyParts::AppendNext(std::string& reply) {
  using Reply = v1::AggregateReply;
  const size_t total = answer_.item_count();
  const size_t step = answer_.columns.empty() ? 1 : kRowsPerStep;
  size_t count =
      std::min(total - next_, std::max(part_bytes_ / kRowsPerStep / step, size_t{1}) * step);
  size_t bytes = BytesOf(count);
  while (bytes > part_bytes_ && count > step) {
    count = std::max(count / 2 / step, size_t{1}) * step;
    bytes = BytesOf(count);
  }
  if (is_streamed_) bytes += answer_.columns.size() * 2 * kBytesPerMessage;  // for the padding
  if (reply.size() + bytes > reply.capacity()) reply.reserve(reply.size() + bytes + kKiB);
  const size_t full_size = reply.size() + part_bytes_;
  WireWriter writer(reply);
  WriteItems(count, writer);
  next_ += count;
  if (is_streamed_) {
    writer.Number(Reply::kMoreFieldNumber, 1);
    return next_ < total;
  }
  const std::vector<CallError>& errors = answer_.call_errors;
  for (; next_ == total && next_error_ < errors.size() && reply.size() < full_size; ++next_error_) {
    v1::CallError error;
    error.set_call_index(errors[next_error_].call);
    EncodeError(errors[next_error_].status, *error.mutable_error());
    writer.Bytes(Reply::kCallErrorsFieldNumber, error.SerializeAsString());
  }
  if (next_ < total || next_error_ < errors.size()) {
    writer.Number(Reply::kMoreFieldNumber, 1);
    if (!answer_.columns.empty()) writer.Number(Reply::kRowsToComeFieldNumber, total - next_);
    return true;
  }

  writer.Delimited(Reply::kExecutionFieldNumber,
                   [&] { WriteExecution(answer_.execution, writer); });
  return false;
}

void ReplyParts::WriteItems(size_t count, WireWriter& writer) const {
  using Reply = v1::AggregateReply;
  if (!answer_.call_indexes.empty()) {
    writer.Delimited(Reply::kCallIndexesFieldNumber, [&] {
      for (size_t i = 0; i < count; ++i) writer.Varint(answer_.call_indexes[next_ + i]);
    });
  }
  if (answer_.columns.empty()) {
    for (size_t i = 0; i < count; ++i) {
      writer.Bytes(Reply::kPartialStatesFieldNumber, answer_.partial_states[next_ + i]);
    }
    return;
  }
  writer.Delimited(Reply::kResultFieldNumber, [&] {
    writer.Number(v1::Batch::kRowCountFieldNumber, count);
    for (size_t i = 0; i < answer_.columns.size(); ++i) {
      const EnumType* enum_type = plan_.result_schema[i].enum_type.get();
      Column labels;
      if (enum_type != nullptr)
        labels = LabelsOfRanks(answer_.columns[i].view(), next_, count, *enum_type);
      const Column& column = enum_type != nullptr ? labels : answer_.columns[i];
      const size_t first = enum_type != nullptr ? 0 : next_;
      writer.Delimited(v1::Batch::kColumnsFieldNumber, [&] {
        if (enum_type != nullptr) WriteEnumType(*enum_type, writer);
        writer.Bytes(v1::Column::kNameFieldNumber, plan_.result_schema[i].name);
        writer.Number(v1::Column::kTypeFieldNumber, static_cast<uint64_t>(column.type.id));
        writer.Number(v1::Column::kPrecisionFieldNumber, column.type.precision);
        writer.Number(v1::Column::kScaleFieldNumber, column.type.scale);
        if (!as_lists_) return WriteBuffers(column, first, count, is_streamed_, writer);
        writer.Bytes(v1::Column::kListFieldNumber,
                     ListOf(column.view(), first, count, plan_.time_zone).SerializeAsString());
      });
    }
  });
}

}  // namespace gpuagg::engine
