// Batches and requests.

#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/c/src/handles.h"

using gpuagg::ColumnView;
using gpuagg::Type;
using gpuagg::TypeId;
using gpuagg::Value;
using gpuagg::c::CheckPresent;
using gpuagg::c::CheckUsable;
using gpuagg::c::FromC;
using gpuagg::c::Set;
using gpuagg::c::TryMake;

namespace {

absl::Status AddColumn(gpuagg_batch& batch, const char* name, Type type,
                       const ColumnView::Buffers& buffers) {
  RETURN_IF_ERROR(CheckPresent(name));
  batch.columns.emplace_back(batch.names.emplace_back(name), type, batch.row_count, buffers);
  return absl::OkStatus();
}

// Makes the buffers of a text column, whose last offset gives the size of `text`. The client checks
// the other offsets against that size.
absl::StatusOr<ColumnView::Buffers> TextBuffers(size_t entry_count, const int32_t* offsets,
                                                const char* text, const uint8_t* validity) {
  static constexpr int32_t kNoEntries = 0;
  if (entry_count == 0) offsets = &kNoEntries;
  RETURN_IF_ERROR(CheckPresent(offsets));
  const int32_t size = offsets[entry_count];
  if (size < 0) return absl::InvalidArgumentError("an offset is negative");
  if (size > 0) RETURN_IF_ERROR(CheckPresent(text));
  return ColumnView::Buffers{
      .validity = validity, .offsets = offsets, .text = {text, static_cast<size_t>(size)}};
}

template <typename Narrow>
absl::StatusOr<Value> Narrowed(Value (*make)(Narrow), int64_t value) {
  if (value == static_cast<Narrow>(value)) return make(static_cast<Narrow>(value));
  return absl::OutOfRangeError(absl::StrCat(value, " does not fit its parameter's type"));
}

// Rounds to a float4. As in PostgreSQL, it fails if that overflows or underflows to zero.
absl::StatusOr<Value> Float4Value(double value) {
  const auto rounded = static_cast<float>(value);
  if (std::isinf(rounded) == std::isinf(value) && (rounded == 0) == (value == 0)) {
    return Value::Float4(rounded);
  }
  return absl::OutOfRangeError(absl::StrCat(value, " does not fit its parameter's type"));
}

absl::StatusOr<Value> IntegerValue(Type type, int64_t value) {
  switch (type.id) {
    case TypeId::kBool:
      return Value::Bool(value != 0);
    case TypeId::kInt2:
      return Narrowed(Value::Int2, value);
    case TypeId::kInt4:
      return Narrowed(Value::Int4, value);
    case TypeId::kDate:
      return Narrowed(Value::Date, value);
    case TypeId::kInt8:
      return Value::Int8(value);
    case TypeId::kNumeric:
      return Value::Numeric(type.precision, type.scale, value);
    case TypeId::kTimestamp:
      return Value::Timestamp(value);
    case TypeId::kTimestampTz:
      return Value::TimestampTz(value);
    case TypeId::kTime:
      return Value::Time(value);
    default:
      return absl::InvalidArgumentError(
          absl::StrCat(gpuagg::TypeName(type), " is not stored as an integer"));
  }
}

template <typename Make>
void AddParameter(gpuagg_request* request, gpuagg_type type, const Make& make) {
  Set(request, [&] {
    const absl::StatusOr<Type> known = FromC(type);
    if (!known.ok()) return known.status();
    const absl::StatusOr<Value> value = make(*known);
    if (!value.ok()) return value.status();
    request->parameters.push_back(*value);
    request->parameter_columns.push_back(request->kept_parameters.emplace_back(*value).view());
    return absl::OkStatus();
  });
}

}  // namespace

std::vector<gpuagg::Field> gpuagg_batch::Schema() const {
  std::vector<gpuagg::Field> schema;
  schema.reserve(columns.size());
  for (const ColumnView& column : columns) {
    schema.push_back({std::string(column.name()), column.type()});
    if (column.enum_type() != nullptr) schema.back().enum_type = *column.enum_type();
  }
  return schema;
}

gpuagg_batch* gpuagg_batch_new(size_t row_count) {
  gpuagg_batch* batch = nullptr;
  gpuagg_error_free(TryMake(&batch, [&] { return absl::StatusOr<size_t>(row_count); }));
  return batch;
}

void gpuagg_batch_add(gpuagg_batch* batch, const char* name, gpuagg_type type, const void* values,
                      const uint8_t* validity) {
  Set(batch, [&] {
    if (type == GPUAGG_TEXT) return absl::InvalidArgumentError("text needs gpuagg_batch_add_text");
    const absl::StatusOr<Type> known = FromC(type);
    if (!known.ok()) return known.status();
    return AddColumn(*batch, name, *known, {.values = values, .validity = validity});
  });
}

void gpuagg_batch_add_text(gpuagg_batch* batch, const char* name, const int32_t* offsets,
                           const char* text, const uint8_t* validity) {
  Set(batch, [&] {
    const auto buffers = TextBuffers(batch->row_count, offsets, text, validity);
    return buffers.ok() ? AddColumn(*batch, name, TypeId::kText, *buffers) : buffers.status();
  });
}

void gpuagg_batch_add_dictionary(gpuagg_batch* batch, const char* name, const int32_t* indexes,
                                 size_t entry_count, const int32_t* offsets, const char* text,
                                 const uint8_t* validity) {
  Set(batch, [&] {
    auto buffers = TextBuffers(entry_count, offsets, text, validity);
    if (!buffers.ok()) return buffers.status();
    buffers->values = indexes;
    buffers->dictionary_size = static_cast<int64_t>(entry_count);
    return AddColumn(*batch, name, TypeId::kText, *buffers);
  });
}

void gpuagg_batch_set_enum(gpuagg_batch* batch, const char* enum_name, const char* const* labels,
                           size_t label_count) {
  Set(batch, [&] {
    if (batch->columns.empty() || batch->columns.back().type() != TypeId::kText ||
        label_count == 0) {
      return absl::InvalidArgumentError("an enum needs a text column and a label");
    }
    RETURN_IF_ERROR(CheckPresent(labels));
    gpuagg::EnumType& type = batch->enum_types.emplace_back();
    if (enum_name != nullptr) type.name = enum_name;
    for (size_t i = 0; i < label_count; ++i) {
      RETURN_IF_ERROR(CheckPresent(labels[i]));
      type.labels.emplace_back(labels[i]);
    }
    batch->columns.back() = batch->columns.back().WithEnum(&type);
    return absl::OkStatus();
  });
}

gpuagg_error* gpuagg_batch_from_arrow(const ArrowSchema* schema, const ArrowArray* array,
                                      gpuagg_batch** batch) {
  return TryMake(batch, [&]() -> absl::StatusOr<gpuagg_batch> {
    RETURN_IF_ERROR(CheckPresent(schema, array));
    absl::StatusOr<gpuagg::ArrowImporter> importer = gpuagg::ArrowImporter::Create(*schema);
    if (!importer.ok()) return importer.status();
    std::vector<size_t> all(importer->schema().size());
    std::iota(all.begin(), all.end(), 0);
    absl::StatusOr<std::vector<ColumnView>> columns = importer->Import(*array, all);
    if (!columns.ok()) return columns.status();
    return gpuagg_batch{.row_count = static_cast<size_t>(array->length),
                        .columns = *std::move(columns),
                        .importer = *std::move(importer)};
  });
}

void gpuagg_batch_free(gpuagg_batch* batch) { delete batch; }

absl::StatusOr<gpuagg::Request> gpuagg_request::View() const {
  RETURN_IF_ERROR(status.Get());
  gpuagg::Request view{
      .sql = sql, .parameters = parameters, .partial_states = partial_states, .timeout = timeout};
  // Callers, such as the extension, rely on the server's limit to bound a result's memory.
  view.stream_result = false;
  view.time_zone = time_zone;
  if (rows != nullptr) {
    RETURN_IF_ERROR(CheckUsable(rows));
    view.columns = rows->columns;
    view.row_count = rows->row_count;
  }
  if (calls == nullptr && row_counts.empty()) return view;
  view.calls = {.row_starts = row_starts, .row_counts = row_counts};
  if (calls != nullptr) {
    RETURN_IF_ERROR(CheckUsable(calls));
    view.calls->parameters = calls->columns;
    view.calls->count = calls->row_count;
  } else if (row_counts.size() == 1) {
    view.parameters = {};
    view.calls->parameters = parameter_columns;
  }
  return view;
}

gpuagg_request* gpuagg_request_new(const char* sql) {
  gpuagg_request* request = nullptr;
  gpuagg_error_free(TryMake(&request, [] { return absl::StatusOr<std::string>(""); }));
  Set(request, [&] {
    if (sql != nullptr) request->sql = sql;
    return CheckPresent(sql);
  });
  return request;
}

void gpuagg_request_add_int(gpuagg_request* request, gpuagg_type type, int64_t value) {
  AddParameter(request, type, [&](Type known) { return IntegerValue(known, value); });
}

void gpuagg_request_add_float(gpuagg_request* request, gpuagg_type type, double value) {
  AddParameter(request, type, [&](Type known) -> absl::StatusOr<Value> {
    if (known.id == TypeId::kFloat4) return Float4Value(value);
    if (known.id == TypeId::kFloat8) return Value::Float8(value);
    return absl::InvalidArgumentError(absl::StrCat(gpuagg::TypeName(known), " is not a float"));
  });
}

void gpuagg_request_add_text(gpuagg_request* request, const char* text, size_t size) {
  AddParameter(request, GPUAGG_TEXT, [&](Type /*known*/) -> absl::StatusOr<Value> {
    if (size == 0) return Value::Text("");
    RETURN_IF_ERROR(CheckPresent(text));
    if (size > std::numeric_limits<int32_t>::max()) {
      return absl::ResourceExhaustedError("a parameter has 2 GiB of text");
    }
    return Value::Text(request->texts.emplace_back(text, size));
  });
}

void gpuagg_request_add_null(gpuagg_request* request, gpuagg_type type) {
  AddParameter(request, type, Value::Null);
}

void gpuagg_request_set_rows(gpuagg_request* request, const gpuagg_batch* rows) {
  Set(request, [&] { return CheckPresent(request->rows = rows); });
}

void gpuagg_request_set_calls(gpuagg_request* request, const gpuagg_batch* parameters) {
  Set(request, [&] { return CheckPresent(request->calls = parameters); });
}

void gpuagg_request_set_ranges(gpuagg_request* request, size_t call_count,
                               const uint64_t* row_starts, const uint64_t* row_counts) {
  Set(request, [&] {
    if (call_count == 0) return absl::InvalidArgumentError("a request needs at least one call");
    RETURN_IF_ERROR(CheckPresent(row_starts, row_counts));
    request->row_starts.assign(row_starts, row_starts + call_count);
    request->row_counts.assign(row_counts, row_counts + call_count);
    return absl::OkStatus();
  });
}

void gpuagg_request_set_timeout(gpuagg_request* request, uint32_t milliseconds) {
  if (request != nullptr) request->timeout = std::chrono::milliseconds(milliseconds);
}

void gpuagg_request_set_time_zone(gpuagg_request* request, const char* name) {
  Set(request, [&] {
    if (name != nullptr) request->time_zone = name;
    return CheckPresent(name);
  });
}

void gpuagg_request_set_partial_states(gpuagg_request* request, bool wanted) {
  if (request != nullptr) request->partial_states = wanted;
}

void gpuagg_request_free(gpuagg_request* request) { delete request; }
