#include "server/storage/column_range.h"

#include <algorithm>

#include "server/base/status.h"
#include "server/data/enum_type.h"
#include "server/scalar/value_text.h"

namespace gpuagg::engine::table {
namespace {

// A bound may have more digits than the column. Rounding it up keeps both comparisons true.
absl::StatusOr<Int128> NumericBound(absl::string_view text, int scale) {
  ASSIGN_OR_RETURN(const DataType type, NumericTypeOf(text));
  ASSIGN_OR_RETURN(const Value value, ParseValue(text, type));
  Int128 bound = std::get<Int128>(value);
  for (int digit = type.scale; digit > scale; --digit) bound = (bound + (bound > 0 ? 9 : 0)) / 10;
  // A bound with too many digits for any row stops just past them all.
  constexpr Int128 kLimit = PowerOfTen(kMaxDigits - 1);
  for (int digit = type.scale; digit < scale; ++digit)
    bound = std::clamp(bound, -kLimit, kLimit) * 10;
  return bound;
}

// The least stored value that is not below the text.
absl::StatusOr<Int128> Bound(absl::string_view text, const Field& field) {
  const DataType type = field.type;
  if (field.enum_type != nullptr) return field.enum_type->RankOf(text);
  if (type.is_numeric()) return NumericBound(text, type.scale);
  ASSIGN_OR_RETURN(const Value value,
                   ParseValue(text, type.is_integer() ? DataType{TypeId::kInt8} : type));
  if (type.id == TypeId::kDate) {
    // Read as a date, a bound has lost its time of day.
    constexpr int64_t kDayMicroseconds = 86'400'000'000;
    const Int128 day = std::get<Int128>(value);
    const absl::StatusOr<Value> time = ParseValue(text, DataType{TypeId::kTimestamp});
    return time.ok() && std::get<Int128>(*time) > day * kDayMicroseconds ? day + 1 : day;
  }
  // The low word only tells equal intervals apart.
  if (type.id == TypeId::kInterval) return std::get<Int128>(value) >> 64 << 64;
  return type.is_float() ? ToOrdered(std::get<double>(value)) : std::get<Int128>(value);
}

// Like Bound(), with an error that says `which` bound is bad.
absl::StatusOr<Int128> NamedBound(const char* which, absl::string_view text, const Field& field) {
  const absl::StatusOr<Int128> bound = Bound(text, field);
  if (bound.ok()) return *bound;
  return InvalidInput(SqlStateOf(bound.status()), "the range's ", which, ": ",
                      bound.status().message());
}

}  // namespace

absl::StatusOr<ColumnRange> ColumnRange::Parse(const RangeText& text, const Field& field) {
  ColumnRange range;
  range.is_text_ = field.type.is_text();
  if (range.is_text_) {
    range.start_ = text.start.value_or("");
    range.end_ = text.end;
  }
  if (!range.is_text_ && text.start) {
    ASSIGN_OR_RETURN(range.values_.least, NamedBound("start", *text.start, field));
  }
  if (!range.is_text_ && text.end) {
    ASSIGN_OR_RETURN(const Int128 end, NamedBound("end", *text.end, field));
    if (end == ~kGreatestInt128) {
      return InvalidInput(sql_state::kDataException, "the range ends before the least uuid");
    }
    range.values_.greatest = end - 1;
  }
  if (text.start && text.end &&
      (range.is_text_ ? *text.start > *text.end
                      : range.values_.least > range.values_.greatest + 1)) {
    return InvalidInput(sql_state::kDataException, "the range's start is after its end");
  }
  return range;
}

ValueRange ColumnRange::Bounds(std::span<const absl::string_view> strings) const {
  if (!is_text_) return values_;
  ValueRange codes = kEmptyRange;
  for (int64_t code = 0; code < std::ssize(strings); ++code) {
    if (HoldsText(strings[code])) codes = Union(codes, {code, code});
  }
  return codes;
}

}  // namespace gpuagg::engine::table
