#include "client/cli/csv/column_builder.h"

#include <algorithm>
#include <utility>

#include "client/cli/csv/date_text.h"

namespace gpuagg::cli {

ColumnBuilder::ColumnBuilder(std::string name, const Conversion& conversion, size_t max_rows)
    : name_(std::move(name)),
      conversion_(conversion),
      values_((max_rows + 1) * (conversion.type.precision > Type::kMaxInputPrecision ? 16 : 8)),
      validity_(max_rows / 8 + 1, 0xff) {}

void ColumnBuilder::SetNull(size_t row) {
  validity_[row / 8] &= ~(1U << row % 8);
  has_nulls_ = true;
  if (is_text()) SetText(row, "");
}

template <typename Integer>
bool ColumnBuilder::StoreNarrowed(size_t index, std::optional<absl::int128> value) {
  if (!value || static_cast<Integer>(*value) != *value) return false;
  Store(index, static_cast<Integer>(*value));
  return true;
}

Traits ColumnBuilder::SetOtherValue(size_t row, std::string_view text) {
  const Type type = conversion_.type;
  if (IsDateType(type)) return SetDateTime(row, text);
  if (type.id == TypeId::kBool) {
    const std::optional<bool> value = ParseBool(text);
    if (!value) return 0;
    values_[row / 8] |= static_cast<uint8_t>(*value) << row % 8;
    return IsLetter(text[0]) ? TraitsOfWord(text) : Traits{kIsZeroOrOne};
  }
  const WrittenNumber number = ScanNumber(text, conversion_.notation);
  bool is_set = false;
  if (type.id == TypeId::kInt2) is_set = StoreNarrowed<int16_t>(row, number.ToInteger());
  if (type.id == TypeId::kInt4) is_set = StoreNarrowed<int32_t>(row, number.ToInteger());
  if (type.id == TypeId::kFloat4) is_set = StoreIf(row, number.ToFloat(conversion_.may_round));
  if (type.id == TypeId::kNumeric) {
    const std::optional<absl::int128> value = number.ToNumeric(type, conversion_.may_round);
    const bool is_wide = type.precision > Type::kMaxInputPrecision;
    is_set = is_wide ? StoreIf(row, value) : StoreNarrowed<int64_t>(row, value);
  }
  return is_set ? number.traits : 0;
}

Traits ColumnBuilder::SetDateTime(size_t row, std::string_view text) {
  const TypeId type = conversion_.type.id;
  DateTime date = ScanDateTime(text, conversion_.notation);
  if (date.traits == 0) {
    date = ScanCompactDate(text);
    date.traits = kIsInteger;  // 20240131 is a date only in a column that is declared as one
  }
  if (!conversion_.may_round && !date.FitsExactly(type)) return 0;
  const bool is_set = type == TypeId::kDate
                          ? StoreIf(row, date.ToDate())
                          : StoreIf(row, date.ToTimestamp(type == TypeId::kTimestampTz));
  return is_set ? date.traits : 0;
}

ColumnView ColumnBuilder::View(size_t row_count) const {
  return {name_,
          conversion_.type,
          row_count,
          {.values = values_.data(),
           .validity = has_nulls_ ? validity_.data() : nullptr,
           .offsets = values_.data(),
           .text = text_}};
}

void ColumnBuilder::Clear() {
  std::ranges::fill(values_, 0);
  if (std::exchange(has_nulls_, false)) std::ranges::fill(validity_, 0xff);
  // Keeping every capacity would add up, if each column had long values in another batch.
  const bool is_oversized = text_.capacity() > 4 * values_.size();
  text_.clear();
  if (is_oversized) text_.shrink_to_fit();
}

}  // namespace gpuagg::cli
