#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "client/cpp/src/check.h"
#include "client/cpp/src/layout.h"
#include "gpuagg/column.h"

namespace gpuagg {
namespace {

using internal::Load;
using internal::Require;

size_t BufferRow(const ColumnView& column, size_t row) {
  Require(row < column.row_count(), "row past the end of a column");
  return column.buffers().first_row + row;
}

size_t EntryCount(absl::Span<const int32_t> offsets) {
  return offsets.empty() ? 0 : offsets.size() - 1;
}

bool EntryIsInText(const ColumnView::Buffers& buffers, size_t entry) {
  const auto begin = Load<int32_t>(buffers.offsets, entry);
  const auto end = Load<int32_t>(buffers.offsets, entry + 1);
  return begin >= 0 && begin <= end && static_cast<size_t>(end) <= buffers.text.size();
}

absl::Status Malformed(const ColumnView& column, absl::string_view problem) {
  return absl::InvalidArgumentError(
      absl::StrCat("column \"", std::string(column.name()), "\": ", problem));
}

// A quick check for the usual case, many rows over a short dictionary. If it returns false, the
// column may still be valid, and each row must be checked.
bool IsPlainlyValidDictionary(const ColumnView& column) {
  const ColumnView::Buffers& buffers = column.buffers();
  const auto entries = static_cast<size_t>(buffers.dictionary_size);
  if (entries > column.row_count()) return false;
  for (size_t entry = 0; entry < entries; ++entry) {
    if (!EntryIsInText(buffers, entry)) return false;
  }
  uint32_t greatest = 0;
  for (size_t row = 0; row < column.row_count(); ++row) {
    greatest = std::max(greatest, Load<uint32_t>(buffers.values, buffers.first_row + row));
  }
  return greatest < entries;
}

absl::Status ValidateText(const ColumnView& column) {
  const ColumnView::Buffers& buffers = column.buffers();
  const bool is_dictionary = internal::IsDictionary(column);
  if (is_dictionary && IsPlainlyValidDictionary(column)) return absl::OkStatus();
  for (size_t row = 0; row < column.row_count(); ++row) {
    size_t entry = buffers.first_row + row;
    if (is_dictionary) {
      if (column.IsNull(row)) continue;
      const auto index = Load<int32_t>(buffers.values, entry);
      if (index < 0 || index >= buffers.dictionary_size) {
        return Malformed(column, absl::StrCat("row ", row, " is not in the dictionary"));
      }
      entry = index;
    }
    if (!EntryIsInText(buffers, entry)) {
      return Malformed(column, absl::StrCat("the offsets of row ", row, " are outside the text"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

ColumnView ColumnView::Numeric(std::string_view name, uint8_t precision, uint8_t scale,
                               absl::Span<const int64_t> unscaled) {
  Require(precision <= Type::kMaxInputPrecision, "an int64_t holds at most 18 digits of numeric");
  return Over(name, Type::Numeric(precision, scale), unscaled);
}

ColumnView ColumnView::WideNumeric(std::string_view name, uint8_t precision, uint8_t scale,
                                   absl::Span<const absl::int128> unscaled) {
  Require(precision > Type::kMaxInputPrecision && precision <= Type::kMaxPrecision,
          "a numeric of 128 bits has a precision from 19 to 38");
  return Over(name, Type::Numeric(precision, scale), unscaled);
}

ColumnView ColumnView::Text(std::string_view name, absl::Span<const int32_t> offsets,
                            std::string_view text) {
  return {name, TypeId::kText, EntryCount(offsets), {.offsets = offsets.data(), .text = text}};
}

ColumnView ColumnView::DictionaryText(std::string_view name, absl::Span<const int32_t> indexes,
                                      absl::Span<const int32_t> offsets, std::string_view text) {
  return {name,
          TypeId::kText,
          indexes.size(),
          {.values = indexes.data(),
           .offsets = offsets.data(),
           .text = text,
           .dictionary_size = static_cast<int64_t>(EntryCount(offsets))}};
}

ColumnView ColumnView::WithName(std::string_view name) const {
  ColumnView column = *this;
  column.name_ = name;
  return column;
}

ColumnView ColumnView::WithEnum(const EnumType* type) const {
  ColumnView column = *this;
  column.enum_type_ = type;
  return column;
}

ColumnView ColumnView::WithValidity(const uint8_t* bits) const {
  ColumnView column = *this;
  column.buffers_.validity = bits;
  return column;
}

ColumnView ColumnView::Slice(size_t first_row, size_t row_count) const {
  ColumnView slice = *this;
  first_row = std::min(first_row, row_count_);
  slice.buffers_.first_row += first_row;
  slice.row_count_ = std::min(row_count, row_count_ - first_row);
  return slice;
}

absl::Status ColumnView::Validate() const {
  if (internal::WidthOf(type_) == 0 && type_.id != TypeId::kBool && type_.id != TypeId::kText) {
    return Malformed(*this, "unknown type");
  }
  if (type_.id == TypeId::kNumeric &&
      (type_.precision < 1 || type_.precision > Type::kMaxPrecision)) {
    return Malformed(*this, absl::StrCat(TypeName(type_), " is not a valid type"));
  }
  const bool is_plain_text = type_.id == TypeId::kText && !internal::IsDictionary(*this);
  if (row_count_ > 0 && (is_plain_text ? buffers_.offsets : buffers_.values) == nullptr) {
    return Malformed(*this, "it has rows but no buffer");
  }
  return type_.id == TypeId::kText ? ValidateText(*this) : absl::OkStatus();
}

bool ColumnView::IsNull(size_t row) const {
  row = BufferRow(*this, row);
  return buffers_.validity != nullptr && !internal::LoadBit(buffers_.validity, row);
}

bool ColumnView::GetBool(size_t row) const {
  Require(type_.id == TypeId::kBool, "GetBool on a column of another type");
  return internal::LoadBit(buffers_.values, BufferRow(*this, row));
}

int64_t ColumnView::GetInt(size_t row) const {
  row = BufferRow(*this, row);
  if (type_.id == TypeId::kInt2) return Load<int16_t>(buffers_.values, row);
  if (type_.id == TypeId::kInt4 || type_.id == TypeId::kDate) {
    return Load<int32_t>(buffers_.values, row);
  }
  Require(type_.id == TypeId::kInt8 || type_.id == TypeId::kTimestamp ||
              type_.id == TypeId::kTimestampTz || type_.id == TypeId::kTime,
          "an integer was read from a column of another type");
  return Load<int64_t>(buffers_.values, row);
}

double ColumnView::GetFloat(size_t row) const {
  row = BufferRow(*this, row);
  if (type_.id == TypeId::kFloat4) return Load<float>(buffers_.values, row);
  Require(type_.id == TypeId::kFloat8, "GetFloat on a column of another type");
  return Load<double>(buffers_.values, row);
}

absl::int128 ColumnView::GetNumeric(size_t row) const {
  if (type_.id != TypeId::kNumeric) return GetInt(row);
  row = BufferRow(*this, row);
  if (type_.precision <= Type::kMaxInputPrecision) return Load<int64_t>(buffers_.values, row);
  return absl::MakeInt128(Load<int64_t>(buffers_.values, 2 * row + 1),
                          Load<uint64_t>(buffers_.values, 2 * row));
}

Interval ColumnView::GetInterval(size_t row) const {
  Require(type_.id == TypeId::kInterval, "GetInterval on a column of another type");
  return Load<Interval>(buffers_.values, BufferRow(*this, row));
}

Uuid ColumnView::GetUuid(size_t row) const {
  Require(type_.id == TypeId::kUuid, "GetUuid on a column of another type");
  return Load<Uuid>(buffers_.values, BufferRow(*this, row));
}

std::string_view ColumnView::GetText(size_t row) const {
  Require(type_.id == TypeId::kText, "GetText on a column of another type");
  if (IsNull(row)) return {};
  size_t entry = buffers_.first_row + row;
  if (internal::IsDictionary(*this)) entry = Load<int32_t>(buffers_.values, entry);
  const auto begin = Load<int32_t>(buffers_.offsets, entry);
  return buffers_.text.substr(begin, Load<int32_t>(buffers_.offsets, entry + 1) - begin);
}

}  // namespace gpuagg
