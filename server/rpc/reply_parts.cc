#include "server/rpc/reply_parts.h"

#include <algorithm>
#include <string>
#include <utility>

#include "server/core/scalar/value_text.h"
#include "server/core/status.h"

namespace gpuagg::engine {
namespace {

// A part starts at a whole byte of each bitmap.
constexpr size_t kRowsPerStep = 8;
constexpr size_t kBytesPerListElement = 48;
constexpr size_t kBytesPerMessage = 64;

void CopyAsList(const ColumnView& column, size_t first, size_t count, v1::ValueList& list) {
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
      list.add_texts(is_null ? "" : FormatValue(value, type));
    }
  }
}

void CopyAsBuffers(const Column& column, size_t first, size_t count, v1::Column& part) {
  if (!column.validity.empty())
    part.mutable_validity()->assign(column.validity, first / 8, BitmapBytes(count));
  std::string& values = *part.mutable_values();
  if (column.type.id == TypeId::kBool) {
    values.assign(column.values, first / 8, BitmapBytes(count));
  } else if (!column.type.is_text()) {
    const size_t width = ValueBytes(column.type);
    values.assign(column.values, first * width, count * width);
  } else {
    const auto start = ElementAt<int32_t>(column.offsets, first);
    values.assign(column.values, start, ElementAt<int32_t>(column.offsets, first + count) - start);
    for (size_t row = first; row <= first + count; ++row) {
      const int32_t offset = ElementAt<int32_t>(column.offsets, row) - start;
      part.mutable_offsets()->append(reinterpret_cast<const char*>(&offset), sizeof offset);
    }
  }
}

void SwapBuffers(Column& column, v1::Column& part) {
  part.mutable_values()->swap(column.values);
  if (!column.validity.empty()) part.mutable_validity()->swap(column.validity);
  if (column.type.is_text()) part.mutable_offsets()->swap(column.offsets);
}

void EncodeExecution(const Execution& execution, v1::Execution& message) {
  if (execution.device != nullptr) message.set_device(execution.device->name);
  message.set_requests_in_launch(execution.requests_in_launch);
  message.set_launches(execution.launches);
  message.set_queue_nanoseconds(execution.queue_nanoseconds);
  message.set_kernel_nanoseconds(execution.kernel_nanoseconds);
}

}  // namespace

void EncodeError(const absl::Status& status, v1::Error& error) {
  error.set_code(static_cast<int32_t>(status.code()));
  error.set_message(std::string(status.message()));
  error.set_sql_position(SqlPositionOf(status));
}

size_t ReplyParts::ItemCount() const {
  return answer_.columns.empty() ? answer_.partial_states.size() : answer_.columns[0].rows;
}

size_t ReplyParts::BytesOf(size_t count) const {
  size_t bytes = kBytesPerMessage + (answer_.call_indexes.empty() ? 0 : count * sizeof(uint32_t));
  for (size_t i = 0; i < count && answer_.columns.empty(); ++i)
    bytes += answer_.partial_states[next_ + i].size();
  for (const Column& column : answer_.columns) {
    const size_t width = std::max<size_t>(ValueBytes(column.type), sizeof(int32_t));
    bytes += kBytesPerMessage + count * (as_lists_ ? kBytesPerListElement : width);
    if (column.type.is_text()) {
      bytes += ElementAt<int32_t>(column.offsets, next_ + count) -
               ElementAt<int32_t>(column.offsets, next_);
    }
  }
  return bytes;
}

size_t ReplyParts::Next(v1::AggregateReply& reply) {
  const size_t total = ItemCount();
  const size_t step = answer_.columns.empty() ? 1 : kRowsPerStep;
  size_t count =
      std::min(total - next_, std::max(part_bytes_ / kRowsPerStep / step, size_t{1}) * step);
  size_t bytes = BytesOf(count);
  while (bytes > part_bytes_ && count > step) {
    count = std::max(count / 2 / step, size_t{1}) * step;
    bytes = BytesOf(count);
  }
  MoveItems(count, reply);
  next_ += count;
  reply.set_more(next_ < total);
  if (reply.more()) return bytes;

  for (const CallError& failed : answer_.call_errors) {
    v1::CallError& error = *reply.add_call_errors();
    error.set_call_index(failed.call);
    EncodeError(failed.status, *error.mutable_error());
    bytes += kBytesPerMessage;
  }
  EncodeExecution(answer_.execution, *reply.mutable_execution());
  return bytes;
}

void ReplyParts::MoveItems(size_t count, v1::AggregateReply& reply) {
  if (!answer_.call_indexes.empty()) {
    const uint32_t* indexes = answer_.call_indexes.data() + next_;
    reply.mutable_call_indexes()->Add(indexes, indexes + count);
  }
  if (answer_.columns.empty()) {
    for (size_t i = 0; i < count; ++i)
      reply.add_partial_states(std::move(answer_.partial_states[next_ + i]));
    return;
  }
  v1::Batch& batch = *reply.mutable_result();
  batch.set_row_count(count);
  for (size_t i = 0; i < answer_.columns.size(); ++i) {
    Column& column = answer_.columns[i];
    v1::Column& part = *batch.add_columns();
    part.set_name(plan_.outputs[i].name);
    EncodeType(column.type, part);
    if (as_lists_) {
      CopyAsList(column.view(), next_, count, *part.mutable_list());
    } else if (count == column.rows) {
      SwapBuffers(column, part);
    } else {
      CopyAsBuffers(column, next_, count, part);
    }
  }
}

}  // namespace gpuagg::engine
