#include "client/cli/csv/column_builder.h"

#include <algorithm>
#include <utility>

namespace gpuagg::cli {

ColumnBuilder::ColumnBuilder(std::string name, const Reading& reading, size_t max_rows)
    : name_(std::move(name)),
      reading_(reading),
      values_((max_rows + 1) * (reading.type.precision > Type::kMaxInputPrecision ? 16 : 8)),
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

Looks ColumnBuilder::SetOtherValue(size_t row, std::string_view text) {
  const Type type = reading_.type;
  if (IsDateType(type)) return SetMoment(row, text);
  if (type.id == TypeId::kBool) {
    const std::optional<bool> value = ParseBool(text);
    if (!value) return 0;
    values_[row / 8] |= static_cast<uint8_t>(*value) << row % 8;
    return IsLetter(text[0]) ? LooksOfWord(text) : Looks{kLooksBit};
  }
  const WrittenNumber number = ScanNumber(text, reading_.notation);
  bool is_set = false;
  if (type.id == TypeId::kInt2) is_set = StoreNarrowed<int16_t>(row, number.ToInteger());
  if (type.id == TypeId::kInt4) is_set = StoreNarrowed<int32_t>(row, number.ToInteger());
  if (type.id == TypeId::kFloat4) is_set = StoreIf(row, number.ToFloat(reading_.may_round));
  if (type.id == TypeId::kNumeric) {
    const std::optional<absl::int128> value = number.ToNumeric(type, reading_.may_round);
    const bool is_wide = type.precision > Type::kMaxInputPrecision;
    is_set = is_wide ? StoreIf(row, value) : StoreNarrowed<int64_t>(row, value);
  }
  return is_set ? number.looks : 0;
}

Looks ColumnBuilder::SetMoment(size_t row, std::string_view text) {
  const TypeId type = reading_.type.id;
  Moment moment = ScanMoment(text, reading_.notation);
  if (moment.looks == 0) {
    moment = ScanCompactDate(text);
    // So that a guess is not kept by it.
    moment.looks = kLooksInteger;
  }
  if (!reading_.may_round && !moment.FitsExactly(type)) return 0;
  const bool is_set = type == TypeId::kDate
                          ? StoreIf(row, moment.ToDate())
                          : StoreIf(row, moment.ToTimestamp(type == TypeId::kTimestampTz));
  return is_set ? moment.looks : 0;
}

ColumnView ColumnBuilder::View(size_t row_count) const {
  return {name_,
          reading_.type,
          row_count,
          {.values = values_.data(),
           .validity = has_nulls_ ? validity_.data() : nullptr,
           .offsets = values_.data(),
           .text = text_}};
}

void ColumnBuilder::Clear() {
  std::ranges::fill(values_, 0);
  if (std::exchange(has_nulls_, false)) std::ranges::fill(validity_, 0xff);
  // Or else long values, each in another column, would add up.
  const bool is_swollen = text_.capacity() > 4 * values_.size();
  text_.clear();
  if (is_swollen) text_.shrink_to_fit();
}

}  // namespace gpuagg::cli
