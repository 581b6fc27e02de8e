#include "server/data/column.h"

namespace gpuagg::engine {
namespace {

template <typename T>
void AppendRaw(std::string& buffer, T element) {
  buffer.append(reinterpret_cast<const char*>(&element), sizeof element);
}

void SetBit(std::string& bitmap, size_t index, bool set) {
  const unsigned bit = 1U << (index % 8);
  const auto byte = static_cast<uint8_t>(bitmap[index / 8]);
  bitmap[index / 8] = static_cast<char>(set ? byte | bit : byte & ~bit);
}

// Bits past the last row stay set, so that rows added later start out valid.
void CoverRows(std::string& validity, size_t rows) { validity.resize(BitmapBytes(rows), '\xff'); }

}  // namespace

Value ColumnView::ValueAt(size_t row) const {
  if (IsNull(row)) return {};
  switch (type.id) {
    case TypeId::kBool:
      return Int128{BitAt(values, row) ? 1 : 0};
    case TypeId::kFloat4:
      return FromOrdered(ToOrdered(ElementAt<float>(values, row)));
    case TypeId::kFloat8:
      return FromOrdered(ToOrdered(ElementAt<double>(values, row)));
    case TypeId::kText:
      return std::string(strings[has_dictionary ? ElementAt<int32_t>(values, row) : row]);
    default:
      break;
  }
  switch (ValueBytes(type)) {
    case 2:
      return Int128{ElementAt<int16_t>(values, row)};
    case 4:
      return Int128{ElementAt<int32_t>(values, row)};
    case 8:
      return Int128{ElementAt<int64_t>(values, row)};
    default:
      return ElementAt<Int128>(values, row);
  }
}

void Column::Reset(DataType new_type) {
  type = new_type;
  rows = 0;
  values.clear();
  validity.clear();
  offsets.assign(type.is_text() ? sizeof(int32_t) : 0, '\0');
}

void Column::Append(const Value& value) {
  const auto* integer = std::get_if<Int128>(&value);
  if (type.is_text()) {
    if (const auto* text = std::get_if<std::string>(&value)) values += *text;
    AppendRaw(offsets, static_cast<int32_t>(values.size()));
  } else if (type.id == TypeId::kBool) {
    values.resize(BitmapBytes(rows + 1));
    SetBit(values, rows, integer != nullptr && *integer != 0);
  } else if (integer != nullptr) {
    values.append(reinterpret_cast<const char*>(integer), ValueBytes(type));  // little-endian
  } else if (IsNull(value)) {
    values.append(ValueBytes(type), '\0');
  } else if (type.id == TypeId::kFloat4) {
    AppendRaw(values, static_cast<float>(std::get<double>(value)));
  } else {
    AppendRaw(values, std::get<double>(value));
  }
  ++rows;
  if (!validity.empty()) CoverRows(validity, rows);
  if (IsNull(value)) SetNull(rows - 1);
}

char* Column::Extend(size_t count) {
  const size_t start = values.size();
  values.resize(start + count * ValueBytes(type));
  rows += count;
  if (!validity.empty()) CoverRows(validity, rows);
  return values.data() + start;
}

void Column::SetNull(size_t row) {
  CoverRows(validity, rows);
  SetBit(validity, row, false);
}

void Column::Truncate(size_t new_rows) {
  rows = new_rows;
  if (type.is_text()) {
    values.resize(ElementAt<int32_t>(offsets, rows));
    offsets.resize((rows + 1) * sizeof(int32_t));
  } else {
    values.resize(type.id == TypeId::kBool ? BitmapBytes(rows) : rows * ValueBytes(type));
  }
  if (!validity.empty()) CoverRows(validity, rows);
  for (size_t row = rows; row % 8 != 0; ++row) {
    if (!validity.empty()) SetBit(validity, row, true);
    if (type.id == TypeId::kBool) SetBit(values, row, false);
  }
}

ColumnView Column::view() const {
  if (type.is_text()) return {type, rows, {}, validity, {offsets, values}};
  return {type, rows, values, validity};
}

}  // namespace gpuagg::engine
