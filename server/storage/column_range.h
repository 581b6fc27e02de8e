#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "server/storage/column_slice.h"

namespace gpuagg::engine::table {

// The rows with start <= column < end, as a user writes it. An absent bound is open.
struct RangeText {
  std::string column;
  std::optional<std::string> start;
  std::optional<std::string> end;
};

// The values of one column that a put replaces. NULL is never one of them.
class ColumnRange {
 public:
  static absl::StatusOr<ColumnRange> Parse(const RangeText& text, const Field& field);

  // `strings` are the column's dictionary entries.
  bool Holds(const ColumnSlice& slice, size_t row,
             std::span<const absl::string_view> strings) const {
    if (slice.is_valid[row] == 0) return false;
    const Int128 value = slice.ValueAt(row);
    return is_text_ ? HoldsText(strings[slice.values[row]]) : values_.Contains({value, value});
  }

  // The least and greatest stored values in the range. For text these are codes.
  ValueRange Bounds(std::span<const absl::string_view> strings) const;
  // Whether every stored value within Bounds() is in the range.
  bool fills_bounds() const { return !is_text_; }

 private:
  bool HoldsText(absl::string_view text) const { return text >= start_ && (!end_ || text < *end_); }

  bool is_text_ = false;
  ValueRange values_{~kGreatestInt128, kGreatestInt128};
  std::string start_;
  std::optional<std::string> end_;
};

}  // namespace gpuagg::engine::table
