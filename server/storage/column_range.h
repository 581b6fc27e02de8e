#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "server/data/column_stats.h"
#include "server/data/dictionary.h"
#include "server/data/types.h"
#include "server/storage/run.h"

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
  static absl::StatusOr<ColumnRange> Parse(const RangeText& text, DataType type);

  // `strings` are the column's dictionary entries.
  bool Holds(const Run& run, size_t row, std::span<const absl::string_view> strings) const {
    if (run.is_valid[row] == 0) return false;
    const Int128 value = run.ValueAt(row);
    return is_text_ ? HoldsText(strings[run.values[row]]) : values_.Contains({value, value});
  }

  // The least and greatest stored values that it holds.
  ValueRange Bounds(std::span<const absl::string_view> strings) const;
  // Whether it holds all that lies between them.
  bool fills_bounds() const { return !is_text_; }

 private:
  bool HoldsText(absl::string_view text) const { return text >= start_ && (!end_ || text < *end_); }

  bool is_text_ = false;
  ValueRange values_{-PowerOfTen(kMaxDigits), PowerOfTen(kMaxDigits)};
  std::string start_;
  std::optional<std::string> end_;
};

}  // namespace gpuagg::engine::table
