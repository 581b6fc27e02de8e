#include "server/frontend/wire/decode_column.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "google/protobuf/stubs/common.h"
#include "server/base/status.h"
#include "server/base/utf8.h"
#include "server/data/column_stats.h"
#include "server/scalar/value_text.h"

namespace gpuagg::engine {
namespace {

// No message can hold the values of more. It binds only a batch without columns.
constexpr size_t kMaxBatchRows = size_t{1} << 30;

template <typename... Pieces>
absl::Status Invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

absl::Status CheckLength(const char* buffer, size_t actual, size_t wanted, size_t rows) {
  if (actual == wanted) return absl::OkStatus();
  return Invalid(buffer, " has ", actual, " bytes, but ", rows, " rows need ", wanted);
}

absl::Status CheckStrings(const StringsView& strings) {
  if (strings.offsets.size() % sizeof(int32_t) != 0) {
    return Invalid("offsets has ", strings.offsets.size(), " bytes, which is no number of int32s");
  }
  const absl::string_view bytes = strings.bytes;
  int32_t previous = 0;
  for (size_t i = 0; i < strings.offsets.size() / sizeof(int32_t); ++i) {
    const auto offset = ElementAt<int32_t>(strings.offsets, i);
    if (offset < previous || std::cmp_greater(offset, bytes.size())) {
      return Invalid("offset ", i, " is ", offset, ", outside ", previous, " to ", bytes.size());
    }
    if (std::cmp_less(offset, bytes.size()) && ContinuesCharacter(bytes[offset])) {
      return Invalid("offset ", i, " is inside a UTF-8 character");
    }
    previous = offset;
  }
  if (!google::protobuf::internal::IsStructurallyValidUTF8(bytes.data(),
                                                           static_cast<int>(bytes.size()))) {
    return Invalid("the text is not valid UTF-8");
  }
  return absl::OkStatus();
}

absl::StatusOr<ColumnView> ViewBuffers(const WireColumn& column, DataType type, size_t rows) {
  ColumnView view{type, rows, column.values, column.validity};
  if (!view.validity.empty()) {
    RETURN_IF_ERROR(CheckLength("validity", view.validity.size(), BitmapBytes(rows), rows));
  }
  if (!type.is_text()) {
    if (column.dictionary.has_value()) return Invalid("only a text column can have a dictionary");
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

absl::StatusOr<Value> ListElement(const v1::ValueList& list, int row, DataType type) {
  if (list.texts_size() > 0) return ParseValue(list.texts(row), type);
  if (list.bools_size() > 0 && type.id == TypeId::kBool) return Int128{list.bools(row) ? 1 : 0};
  if (list.floats_size() > 0 && type.is_float()) {
    const double value = list.floats(row);
    const bool overflows =
        type.id == TypeId::kFloat4 && std::isfinite(value) && std::isinf(static_cast<float>(value));
    if (overflows) return Invalid(value, " is out of range for type real");
    return value;
  }
  if (list.ints_size() > 0 && type.is_integer()) {
    const int64_t value = list.ints(row);
    if (!RangeOfType(type).Contains({value, value})) {
      return Invalid(value, " is out of range for type ", TypeName(type));
    }
    return Int128{value};
  }
  return Invalid("this kind of list cannot hold type ", TypeName(type), "; \"texts\" holds any");
}

absl::StatusOr<ColumnView> ReadList(const WireColumn& column, DataType type, size_t rows,
                                    Column& storage) {
  const v1::ValueList& list = *column.list;
  const int longest =
      std::max({list.bools_size(), list.ints_size(), list.floats_size(), list.texts_size()});
  if (std::cmp_not_equal(longest, *ListSize(column))) return Invalid("it has more than one list");
  if (std::cmp_not_equal(longest, rows))
    return Invalid("its list has ", longest, " rows, not ", rows);
  if (!column.values.empty() || !column.validity.empty()) {
    return Invalid("it has both a list and buffers");
  }
  std::vector<bool> is_null(rows);
  for (const uint64_t row : list.null_rows()) {
    if (row >= rows) return Invalid("null_rows has ", row, ", but there are ", rows, " rows");
    is_null[row] = true;
  }
  storage.Reset(type);
  for (int row = 0; row < longest; ++row) {
    const absl::StatusOr<Value> value = is_null[row] ? Value() : ListElement(list, row, type);
    if (!value.ok()) return Invalid("row ", row, ": ", value.status().message());
    storage.Append(*value);
  }
  return storage.view();
}

}  // namespace

absl::StatusOr<DataType> DecodeType(const WireColumn& column) {
  const int type = column.type;
  const uint32_t precision = column.precision;
  const uint32_t scale = column.scale;
  if (type == v1::TYPE_UNSPECIFIED || !v1::Type_IsValid(type)) {
    return Invalid("its type is missing or unknown");
  }
  if (type != v1::NUMERIC) return DataType{static_cast<TypeId>(type)};
  if (precision == 0 || std::cmp_greater(precision, kMaxDigits) || scale > kMaxDigits) {
    return Invalid("numeric(", precision, ",", scale, ") needs a precision from 1 to ", kMaxDigits,
                   " and a scale of at most ", kMaxDigits);
  }
  return DataType::Numeric(static_cast<int>(precision), static_cast<int>(scale));
}

std::optional<size_t> ListSize(const WireColumn& column) {
  if (column.list == nullptr) return std::nullopt;
  const v1::ValueList& list = *column.list;
  return list.bools_size() + list.ints_size() + list.floats_size() + list.texts_size();
}

absl::StatusOr<size_t> RowCountOf(const WireBatch& batch) {
  size_t rows = batch.row_count;
  if (rows == 0 && !batch.columns.empty()) rows = ListSize(batch.columns[0]).value_or(0);
  RETURN_IF_ERROR(PastLimit("rows in a batch", rows, kMaxBatchRows));
  return rows;
}

absl::Status CheckBatchColumn(const WireColumn* column, const Field& field) {
  if (column == nullptr) return InColumn(field.name, Invalid("a batch lacks it"));
  const absl::StatusOr<DataType> type = DecodeType(*column);
  if (type.ok() && *type == field.type) return absl::OkStatus();
  return InColumn(field.name,
                  Invalid("its type in a batch is not the schema's ", TypeName(field.type)));
}

absl::StatusOr<ColumnView> DecodeColumn(const WireColumn& column, DataType type, size_t rows,
                                        Column& storage) {
  return column.list != nullptr ? ReadList(column, type, rows, storage)
                                : ViewBuffers(column, type, rows);
}

absl::Status InColumn(absl::string_view name, const absl::Status& status) {
  return {status.code(), absl::StrCat("column \"", name, "\": ", status.message())};
}

}  // namespace gpuagg::engine
