#pragma once

#include <cstring>
#include <string>
#include <vector>

#include "client/cli/csv/number_text.h"
#include "gpuagg/column.h"

namespace gpuagg::cli {

// How a column's fields become values.
struct Conversion {
  Type type;
  Notation notation;
  bool may_round = true;  // otherwise a value that the type would round or cut is refused
};

// One column of a batch, made from fields. Unlike `Column` it has a fixed number of rows, so that a
// value costs one store. Rows are set once each, in order.
class ColumnBuilder {
 public:
  ColumnBuilder(std::string name, const Conversion& conversion, size_t max_rows);

  const Conversion& conversion() const { return conversion_; }
  bool is_text() const { return conversion_.type.id == TypeId::kText; }

  void SetNull(size_t row);
  void SetText(size_t row, std::string_view text) {
    text_.append(text);
    Store(row + 1, static_cast<int32_t>(text_.size()));
  }

  // Sets a value of any type but text. Returns its traits, or 0 if it is no value of the type.
  // REQUIRES: `text` is not empty, and has no surrounding spaces.
  [[gnu::always_inline]] Traits SetValue(size_t row, std::string_view text) {
    const TypeId type = conversion_.type.id;
    if (type != TypeId::kInt8 && type != TypeId::kFloat8) return SetOtherValue(row, text);
    const WrittenNumber number = ScanNumber(text, conversion_.notation);
    const bool is_set =
        type == TypeId::kInt8 ? StoreIf(row, number.ToInteger()) : StoreIf(row, number.ToDouble());
    return is_set ? number.traits : 0;
  }

  // Valid until the builder is changed.
  ColumnView View(size_t row_count) const;
  void Clear();

 private:
  template <typename T>
  void Store(size_t index, T value) {
    std::memcpy(&values_[index * sizeof value], &value, sizeof value);
  }
  template <typename T>
  bool StoreIf(size_t index, const std::optional<T>& value) {
    if (value) Store(index, *value);
    return value.has_value();
  }
  template <typename Integer>
  bool StoreNarrowed(size_t index, std::optional<absl::int128> value);
  Traits SetOtherValue(size_t row, std::string_view text);
  Traits SetDateTime(size_t row, std::string_view text);

  std::string name_;
  Conversion conversion_;
  std::vector<uint8_t> values_;  // for text, the offsets
  std::vector<uint8_t> validity_;
  bool has_nulls_ = false;
  std::string text_;
};

}  // namespace gpuagg::cli
