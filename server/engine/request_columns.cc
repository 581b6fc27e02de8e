#include "server/engine/request_columns.h"

#include <simdjson.h>

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "server/base/utf8.h"
#include "server/data/enum_type.h"
#include "server/data/types.h"
#include "server/engine/wire_layout.h"
#include "server/scalar/value_text.h"

namespace gpuagg::engine {
namespace {

// Only a batch without columns can reach this, since no message holds so many values.
constexpr size_t kMaxBatchRows = size_t{1} << 30;

template <typename... Parts>
absl::Status Malformed(const Parts&... message) {
  return InvalidInput(sql_state::kInvalidBinaryRepresentation, absl::StrCat(message...));
}

absl::Status OutOfRange(const absl::AlphaNum& value, absl::string_view type) {
  return InvalidInput(sql_state::kNumericValueOutOfRange,
                      absl::StrCat(value, " is out of range for type ", type));
}

absl::Status CheckLength(const char* buffer, size_t actual, size_t wanted, size_t rows) {
  if (actual == wanted) return absl::OkStatus();
  return Malformed(buffer, " has ", actual, " bytes, but ", rows, " rows need ", wanted);
}

absl::Status CheckStrings(const StringsView& strings) {
  if (strings.offsets.size() % sizeof(int32_t) != 0) {
    return Malformed("offsets has ", strings.offsets.size(),
                     " bytes, which is no number of int32s");
  }
  const absl::string_view bytes = strings.bytes;
  int32_t previous = 0;
  for (size_t i = 0; i < strings.offsets.size() / sizeof(int32_t); ++i) {
    const auto offset = ElementAt<int32_t>(strings.offsets, i);
    if (offset < previous || std::cmp_greater(offset, bytes.size())) {
      return Malformed("offset ", i, " is ", offset, ", outside ", previous, " to ", bytes.size());
    }
    if (std::cmp_less(offset, bytes.size()) && ContinuesCharacter(bytes[offset])) {
      return InvalidInput(sql_state::kCharacterNotInRepertoire,
                          absl::StrCat("offset ", i, " is inside a UTF-8 character"));
    }
    previous = offset;
  }
  if (!IsUtf8(bytes)) {
    return InvalidInput(sql_state::kCharacterNotInRepertoire, "the text is not valid UTF-8");
  }
  return absl::OkStatus();
}

absl::StatusOr<ColumnView> ViewBuffers(const RequestColumn& column, DataType type, size_t rows) {
  ColumnView view{type, rows, column.values, column.validity};
  if (!view.validity.empty()) {
    RETURN_IF_ERROR(CheckLength("validity", view.validity.size(), BitmapBytes(rows), rows));
  }
  if (!type.is_text()) {
    if (column.dictionary.has_value()) return Malformed("only a text column can have a dictionary");
    const size_t wanted = type.id == TypeId::kBool ? BitmapBytes(rows) : rows * ValueBytes(type);
    RETURN_IF_ERROR(CheckLength("values", view.values.size(), wanted, rows));
    return view;
  }
  view.has_dictionary = column.dictionary.has_value();
  if (column.dictionary) {
    RETURN_IF_ERROR(CheckLength("values", view.values.size(), rows * sizeof(int32_t), rows));
    view.strings = *column.dictionary;
  } else {
    if (rows > 0 || !column.offsets.empty()) {
      RETURN_IF_ERROR(
          CheckLength("offsets", column.offsets.size(), (rows + 1) * sizeof(int32_t), rows));
    }
    view.strings = {column.offsets, std::exchange(view.values, {})};
  }
  RETURN_IF_ERROR(CheckStrings(view.strings));
  return view;
}

absl::StatusOr<Value> ListElement(const ValueList& list, size_t row, DataType type, TimeZone zone) {
  if (!list.texts.empty()) return ParseValue(list.texts[row], type, zone);
  if (!list.bools.empty() && type.id == TypeId::kBool) return Int128{list.bools[row] ? 1 : 0};
  if (!list.floats.empty() && type.is_float()) {
    const double value = list.floats[row];
    const bool overflows =
        type.id == TypeId::kFloat4 && std::isfinite(value) && std::isinf(static_cast<float>(value));
    if (overflows) return OutOfRange(value, "real");
    return value;
  }
  if (!list.ints.empty() && type.is_integer()) {
    const int64_t value = list.ints[row];
    if (!RangeOfType(type).Contains({value, value})) return OutOfRange(value, TypeName(type));
    return Int128{value};
  }
  return InvalidInput(
      sql_state::kDatatypeMismatch,
      absl::StrCat("this kind of list cannot hold type ", TypeName(type), "; \"texts\" holds any"));
}

absl::StatusOr<ColumnView> ReadList(const RequestColumn& column, DataType type, size_t rows,
                                    Column& storage, TimeZone zone) {
  const ValueList& list = *column.list;
  const size_t longest =
      std::max({list.bools.size(), list.ints.size(), list.floats.size(), list.texts.size()});
  if (longest != list.size()) return Malformed("it has more than one list");
  if (longest != rows) return Malformed("its list has ", longest, " rows, not ", rows);
  if (!column.values.empty() || !column.validity.empty()) {
    return Malformed("it has both a list and buffers");
  }
  std::vector<bool> is_null(rows);
  for (const uint64_t row : list.null_rows) {
    if (row >= rows) return Malformed("null_rows has ", row, ", but there are ", rows, " rows");
    is_null[row] = true;
  }
  storage.Reset(type);
  for (size_t row = 0; row < longest; ++row) {
    const absl::StatusOr<Value> value = is_null[row] ? Value() : ListElement(list, row, type, zone);
    if (!value.ok())
      return InvalidInput(SqlStateOf(value.status()),
                          absl::StrCat("row ", row, ": ", value.status().message()));
    storage.Append(*value);
  }
  return storage.view();
}

bool IsSentAsText(const RequestColumn& column, const Field& field) {
  return column.type == static_cast<int>(TypeId::kText) &&
         (field.enum_type != nullptr || field.type.id >= TypeId::kTime);
}

absl::Status ReadEnum(const RequestColumn& column, Field& field) {
  if (!field.type.is_text()) return Malformed("only a text column can have labels");
  ASSIGN_OR_RETURN(
      field.enum_type,
      EnumType::Make(column.enum_name.empty() ? column.name : column.enum_name, column.labels));
  field.type = {TypeId::kInt4};
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<DataType> TypeOf(const RequestColumn& column) {
  const int type = column.type;
  const uint32_t precision = column.precision;
  const uint32_t scale = column.scale;
  if (type < static_cast<int>(TypeId::kBool) || type > static_cast<int>(TypeId::kUuid) ||
      type == static_cast<int>(TypeId::kUnconstrained)) {
    return InvalidInput(sql_state::kUndefinedObject, "its type is missing or unknown");
  }
  if (type != static_cast<int>(TypeId::kNumeric)) return DataType{static_cast<TypeId>(type)};
  if (precision == 0 || std::cmp_greater(precision, kMaxDigits) || scale > kMaxDigits) {
    return InvalidInput(
        sql_state::kInvalidParameterValue,
        absl::StrCat("numeric(", precision, ",", scale, ") needs a precision from 1 to ",
                     kMaxDigits, " and a scale of at most ", kMaxDigits));
  }
  return DataType::Numeric(static_cast<int>(precision), static_cast<int>(scale));
}

absl::Status ReadSchema(const RequestColumns& fields, const Limits& limits, Schema& schema) {
  if (fields.size() > limits.max_columns) {
    return WithSqlState(CheckLimit("columns", fields.size(), limits.max_columns),
                        sql_state::kTooManyColumns);
  }
  schema.resize(fields.size());
  for (size_t i = 0; i < fields.size(); ++i) {
    const absl::StatusOr<DataType> type = TypeOf(fields[i]);
    if (!type.ok()) return InColumn(fields[i].name, type.status());
    schema[i].name.assign(fields[i].name.data(), fields[i].name.size());
    schema[i].type = *type;
    schema[i].enum_type = nullptr;
    if (fields[i].labels.empty()) continue;
    const absl::Status status = ReadEnum(fields[i], schema[i]);
    if (!status.ok()) return InColumn(fields[i].name, status);
  }
  return absl::OkStatus();
}

absl::StatusOr<size_t> RowCountOf(const RequestBatch& batch) {
  size_t rows = batch.row_count;
  if (rows == 0 && !batch.columns.empty() && batch.columns[0].list != nullptr) {
    rows = batch.columns[0].list->size();
  }
  RETURN_IF_ERROR(CheckLimit("rows in a batch", rows, kMaxBatchRows));
  return rows;
}

absl::Status CheckBatchColumn(const RequestColumn* column, const Field& field) {
  if (column == nullptr)
    return InColumn(field.name, InvalidInput(sql_state::kUndefinedColumn, "a batch lacks it"));
  const absl::StatusOr<DataType> type = TypeOf(*column);
  if (type.ok() && (*type == WireTypeOf(field) || IsSentAsText(*column, field)))
    return absl::OkStatus();
  return InColumn(field.name, InvalidInput(sql_state::kDatatypeMismatch,
                                           "its type in a batch is not the schema's " +
                                               TypeName(WireTypeOf(field))));
}

bool IsViewedInPlace(const RequestColumn& column) {
  return column.type < static_cast<int>(TypeId::kText) ||
         column.type == static_cast<int>(TypeId::kTime);
}

absl::StatusOr<ColumnView> ViewOf(const RequestColumn& column, const Field& field, size_t rows,
                                  Column& storage, TimeZone zone) {
  const DataType type = WireTypeOf(field);
  if (IsSentAsText(column, field)) {
    Column listed;
    ASSIGN_OR_RETURN(const ColumnView texts,
                     ViewOf(column, {.type = {TypeId::kText}}, rows, listed));
    return ReadTexts(texts, field, storage);
  }
  if (column.list != nullptr) return ReadList(column, type, rows, storage, zone);
  absl::StatusOr<ColumnView> view = ViewBuffers(column, type, rows);
  return type.id < TypeId::kTime || !view.ok() ? view : FromWireLayout(*view, storage);
}

absl::Status InColumn(absl::string_view name, const absl::Status& status) {
  return WithMessage(status, absl::StrCat("column \"", name, "\": ", status.message()));
}

bool IsUtf8(absl::string_view text) { return simdjson::validate_utf8(text.data(), text.size()); }

}  // namespace gpuagg::engine
