#include "gpuagg/column.h"

#include <limits>
#include <type_traits>

#include "client/cpp/src/check.h"
#include "client/cpp/src/layout.h"
#include "client/cpp/src/reserve.h"

namespace gpuagg {

using internal::AppendBit;
using internal::AppendBits;
using internal::Require;
using internal::WidthOf;

namespace {

void RequireOffsetsToFit(const std::string& text) {
  Require(text.size() <= std::numeric_limits<int32_t>::max(), "2 GiB of text in one column");
}

void AppendValues(const ColumnView& rows, std::string& buffer) {
  const std::string_view bytes = internal::ContiguousBytes(rows);
  internal::ReserveMore(buffer, bytes.size());
  buffer.append(bytes);
}

void AppendPlainText(const ColumnView& rows, std::string& text, std::vector<int32_t>& offsets) {
  if (rows.row_count() == 0) return;
  const ColumnView::Buffers& from = rows.buffers();
  const int32_t shift = offsets.back() - internal::Load<int32_t>(from.offsets, from.first_row);
  AppendValues(rows, text);
  RequireOffsetsToFit(text);
  for (size_t row = 1; row <= rows.row_count(); ++row) {
    offsets.push_back(internal::Load<int32_t>(from.offsets, from.first_row + row) + shift);
  }
}

}  // namespace

Column Column::DictionaryText(std::string_view name) {
  Column column(name, TypeId::kText);
  column.is_dictionary_ = true;
  return column;
}

void Column::CountRow(bool valid) {
  if (!valid || !validity_.empty()) {
    if (validity_.empty()) AppendBits(nullptr, 0, row_count_, 0, validity_);
    AppendBit(valid, row_count_, validity_);
  }
  ++row_count_;
}

template <typename T>
void Column::AppendStored(T value) {
  const bool is_float = type_.id == TypeId::kFloat4 || type_.id == TypeId::kFloat8;
  Require(WidthOf(type_) == sizeof(T) && is_float == std::is_floating_point_v<T>,
          "a number was appended to a column that is stored as another type");
  values_.append(reinterpret_cast<const char*>(&value), sizeof value);
  CountRow(true);
}

void Column::AppendInt16(int16_t value) { AppendStored(value); }
void Column::AppendInt32(int32_t value) { AppendStored(value); }
void Column::AppendInt64(int64_t value) { AppendStored(value); }
void Column::AppendInt128(absl::int128 value) { AppendStored(value); }
void Column::AppendFloat(float value) { AppendStored(value); }
void Column::AppendDouble(double value) { AppendStored(value); }

void Column::AppendInterval(Interval value) {
  Require(type_.id == TypeId::kInterval, "AppendInterval on a column of another type");
  AppendStored(value);
}

void Column::AppendUuid(const Uuid& value) {
  Require(type_.id == TypeId::kUuid, "AppendUuid on a column of another type");
  AppendStored(value);
}

void Column::AppendBool(bool value) {
  Require(type_.id == TypeId::kBool, "AppendBool on a column of another type");
  AppendBit(value, row_count_, values_);
  CountRow(true);
}

void Column::EndTextEntry() {
  RequireOffsetsToFit(text_);
  offsets_.push_back(static_cast<int32_t>(text_.size()));
}

void Column::AppendText(std::string_view value) {
  Require(type_.id == TypeId::kText, "AppendText on a column of another type");
  bool is_new = true;
  if (is_dictionary_) {
    const auto found = dictionary_.try_emplace(absl::string_view(value.data(), value.size()),
                                               static_cast<int32_t>(dictionary_.size()));
    values_.append(reinterpret_cast<const char*>(&found.first->second), sizeof(int32_t));
    is_new = found.second;
  }
  if (is_new) {
    text_.append(value);
    EndTextEntry();
  }
  CountRow(true);
}

void Column::AppendNull() {
  if (type_.id == TypeId::kBool) {
    AppendBit(false, row_count_, values_);
  } else if (type_.id == TypeId::kText && !is_dictionary_) {
    EndTextEntry();
  } else {
    values_.append(is_dictionary_ ? sizeof(int32_t) : WidthOf(type_), 0);
  }
  CountRow(false);
}

void Column::Append(const ColumnView& rows) {
  Require(rows.type() == type_, "rows were appended to a column of another type");
  const size_t count = rows.row_count();
  // The bytes of a NULL row need not be valid text, so they are not copied.
  const bool has_null_text = type_.id == TypeId::kText && rows.buffers().validity != nullptr;
  if (is_dictionary_ || internal::IsDictionary(rows) || has_null_text) {
    for (size_t row = 0; row < count; ++row) {
      rows.IsNull(row) ? AppendNull() : AppendText(rows.GetText(row));
    }
    return;
  }
  const ColumnView::Buffers& from = rows.buffers();
  if (type_.id == TypeId::kText) {
    AppendPlainText(rows, text_, offsets_);
  } else if (type_.id == TypeId::kBool) {
    AppendBits(from.values, from.first_row, count, row_count_, values_);
  } else {
    AppendValues(rows, values_);
  }
  if (from.validity != nullptr || !validity_.empty()) {
    if (validity_.empty()) AppendBits(nullptr, 0, row_count_, 0, validity_);
    AppendBits(from.validity, from.first_row, count, row_count_, validity_);
  }
  row_count_ += count;
}

void Column::Reserve(size_t rows) {
  if (type_.id == TypeId::kText && !is_dictionary_) return offsets_.reserve(rows + 1);
  const size_t bytes = rows * (is_dictionary_ ? sizeof(int32_t) : WidthOf(type_));
  if (bytes > values_.capacity()) internal::GrowBuffer(values_, bytes);
}

void Column::Clear() {
  row_count_ = 0;
  values_.clear();
  validity_.clear();
  text_.clear();
  offsets_.clear();
  if (type_.id == TypeId::kText) offsets_.push_back(0);
  if (!dictionary_.empty()) dictionary_.clear();
}

void Column::Reset(std::string_view name, Type type) {
  name_ = name;
  type_ = type;
  is_dictionary_ = false;
  Clear();
}

ColumnView Column::view() const {
  return {name_,
          type_,
          row_count_,
          {.values = values_.data(),
           .validity = validity_.empty() ? nullptr : validity_.data(),
           .offsets = offsets_.data(),
           .text = text_,
           .dictionary_size = is_dictionary_ ? static_cast<int64_t>(dictionary_.size()) : -1}};
}

}  // namespace gpuagg
