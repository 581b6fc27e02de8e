#include <algorithm>
#include <utility>

#include "client/c/src/handles.h"

using gpuagg::ColumnView;
using gpuagg::TypeId;
using gpuagg::c::CheckPresent;
using gpuagg::c::Try;
using gpuagg::c::TryMake;

namespace {

// Returns the column if that cell exists and is not NULL, and otherwise null. The C++ getters would
// abort on a wrong index.
const ColumnView* ColumnWithValue(const gpuagg_result* result, size_t column, size_t row) {
  return gpuagg_result_is_null(result, column, row) ? nullptr : &result->columns[column];
}

bool IsFloat(TypeId id) { return id == TypeId::kFloat4 || id == TypeId::kFloat8; }

const gpuagg::Execution& ExecutionOf(const gpuagg_result* result) {
  static const gpuagg::Execution kNone;
  return result == nullptr ? kNone : result->result.execution();
}

}  // namespace

gpuagg_result::gpuagg_result(gpuagg::Result given) : result(std::move(given)) {
  for (size_t i = 0; i < result.column_count(); ++i) {
    names.emplace_back(columns.emplace_back(result.column(i)).name());
  }
}

size_t gpuagg_result_row_count(const gpuagg_result* result) {
  return result == nullptr ? 0 : result->result.row_count();
}

size_t gpuagg_result_column_count(const gpuagg_result* result) {
  return result == nullptr ? 0 : result->columns.size();
}

const char* gpuagg_result_column_name(const gpuagg_result* result, size_t column) {
  return column < gpuagg_result_column_count(result) ? result->names[column].c_str() : nullptr;
}

gpuagg_type gpuagg_result_column_type(const gpuagg_result* result, size_t column) {
  if (column >= gpuagg_result_column_count(result)) return 0;
  return gpuagg::c::ToC(result->columns[column].type());
}

bool gpuagg_result_is_null(const gpuagg_result* result, size_t column, size_t row) {
  return column >= gpuagg_result_column_count(result) ||
         row >= result->columns[column].row_count() || result->columns[column].IsNull(row);
}

int64_t gpuagg_result_int(const gpuagg_result* result, size_t column, size_t row) {
  const ColumnView* view = ColumnWithValue(result, column, row);
  if (view == nullptr) return 0;
  const TypeId id = view->type().id;
  if (IsFloat(id) || id == TypeId::kNumeric || id == TypeId::kText || id == TypeId::kInterval ||
      id == TypeId::kUuid)
    return 0;
  return id == TypeId::kBool ? static_cast<int64_t>(view->GetBool(row)) : view->GetInt(row);
}

double gpuagg_result_float(const gpuagg_result* result, size_t column, size_t row) {
  const ColumnView* view = ColumnWithValue(result, column, row);
  return view != nullptr && IsFloat(view->type().id) ? view->GetFloat(row) : 0;
}

void gpuagg_result_numeric(const gpuagg_result* result, size_t column, size_t row, int64_t* high,
                           uint64_t* low) {
  const ColumnView* view = ColumnWithValue(result, column, row);
  const bool is_numeric = view != nullptr && view->type().id == TypeId::kNumeric;
  const absl::int128 value = is_numeric ? view->GetNumeric(row) : 0;
  if (high != nullptr) *high = absl::Int128High64(value);
  if (low != nullptr) *low = absl::Int128Low64(value);
}

gpuagg_interval gpuagg_result_interval(const gpuagg_result* result, size_t column, size_t row) {
  const ColumnView* view = ColumnWithValue(result, column, row);
  if (view == nullptr || view->type().id != TypeId::kInterval) return {};
  const gpuagg::Interval value = view->GetInterval(row);
  return {value.months, value.days, value.microseconds};
}

const uint8_t* gpuagg_result_uuid(const gpuagg_result* result, size_t column, size_t row) {
  const ColumnView* view = ColumnWithValue(result, column, row);
  if (view == nullptr || view->type().id != TypeId::kUuid) return nullptr;
  const ColumnView::Buffers& buffers = view->buffers();
  return static_cast<const uint8_t*>(buffers.values) +
         (buffers.first_row + row) * sizeof(gpuagg::Uuid);
}

const char* gpuagg_result_text(const gpuagg_result* result, size_t column, size_t row,
                               size_t* size) {
  const ColumnView* view = ColumnWithValue(result, column, row);
  const bool is_text = view != nullptr && view->type().id == TypeId::kText;
  const std::string_view text = is_text ? view->GetText(row) : "";
  if (size != nullptr) *size = text.size();
  if (!is_text) return nullptr;
  return text.empty() ? "" : text.data();
}

size_t gpuagg_result_format(const gpuagg_result* result, size_t column, size_t row, char* buffer,
                            size_t capacity) {
  std::string text;
  gpuagg_error_free(Try([&] {
    const ColumnView* view = ColumnWithValue(result, column, row);
    text = view == nullptr ? "NULL" : view->ToString(row);
    return absl::OkStatus();
  }));
  if (buffer != nullptr && capacity > 0) buffer[text.copy(buffer, capacity - 1)] = '\0';
  return text.size();
}

size_t gpuagg_result_call_count(const gpuagg_result* result) {
  return result == nullptr ? 0 : result->result.call_count();
}

size_t gpuagg_result_failed_call_count(const gpuagg_result* result) {
  return result == nullptr ? 0 : result->result.failed_call_count();
}

gpuagg_error* gpuagg_result_call(const gpuagg_result* result, size_t call, gpuagg_result** rows) {
  return TryMake(rows, [&]() -> absl::StatusOr<gpuagg::Result> {
    RETURN_IF_ERROR(CheckPresent(result));
    return result->result.call(call);
  });
}

size_t gpuagg_result_partial_state_count(const gpuagg_result* result) {
  return result == nullptr ? 0 : result->result.partial_states().size();
}

const void* gpuagg_result_partial_state(const gpuagg_result* result, size_t state, size_t* size) {
  const std::string* bytes = state < gpuagg_result_partial_state_count(result)
                                 ? &result->result.partial_states()[state]
                                 : nullptr;
  if (size != nullptr) *size = bytes == nullptr ? 0 : bytes->size();
  return bytes == nullptr ? nullptr : bytes->data();
}

const char* gpuagg_result_device(const gpuagg_result* result) {
  return ExecutionOf(result).device.c_str();
}

uint32_t gpuagg_result_launches(const gpuagg_result* result) {
  return ExecutionOf(result).launches;
}

uint32_t gpuagg_result_requests_in_launch(const gpuagg_result* result) {
  return ExecutionOf(result).requests_in_launch;
}

uint64_t gpuagg_result_queue_nanoseconds(const gpuagg_result* result) {
  return ExecutionOf(result).queue_time.count();
}

uint64_t gpuagg_result_kernel_nanoseconds(const gpuagg_result* result) {
  return ExecutionOf(result).kernel_time.count();
}

gpuagg_error* gpuagg_result_to_arrow(const gpuagg_result* result, ArrowSchema* schema,
                                     ArrowArray* array) {
  return Try([&] {
    RETURN_IF_ERROR(CheckPresent(result, schema, array));
    return gpuagg::ExportArrow(result->result, schema, array);
  });
}

gpuagg_error* gpuagg_result_to_arrow_stream(const gpuagg_result* result, ArrowArrayStream* stream) {
  return Try([&] {
    RETURN_IF_ERROR(CheckPresent(result, stream));
    return gpuagg::ExportArrow(result->result, stream);
  });
}

void gpuagg_result_free(gpuagg_result* result) { delete result; }
