#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/numeric/int128.h"
#include "absl/status/status.h"
#include "absl/types/span.h"
#include "gpuagg/types.h"

namespace gpuagg {

// A named, typed column over memory that someone else owns, in Arrow's layout. Cheap to copy.
class ColumnView {
 public:
  // None of these need be aligned.
  struct Buffers {
    // As `TypeId` says. For dictionary text an int32_t index a row; for plain text unused.
    const void* values = nullptr;
    // One bit a row, lowest first, set where the row is not NULL. Null if no row is.
    const void* validity = nullptr;
    // Ascending int32_t offsets into `text`: one more than the rows, or than the dictionary's size.
    const void* offsets = nullptr;
    std::string_view text;
    // Negative unless the text is dictionary-coded.
    int64_t dictionary_size = -1;
    // How many rows of the buffers come before the view's first.
    size_t first_row = 0;
  };

  ColumnView(std::string_view name, Type type, size_t row_count, const Buffers& buffers)
      : name_(name), type_(type), row_count_(row_count), buffers_(buffers) {}

  static ColumnView Bool(std::string_view name, const uint8_t* bits, size_t row_count) {
    return {name, TypeId::kBool, row_count, {.values = bits}};
  }
  static ColumnView Int2(std::string_view name, absl::Span<const int16_t> values) {
    return Over(name, TypeId::kInt2, values);
  }
  static ColumnView Int4(std::string_view name, absl::Span<const int32_t> values) {
    return Over(name, TypeId::kInt4, values);
  }
  static ColumnView Int8(std::string_view name, absl::Span<const int64_t> values) {
    return Over(name, TypeId::kInt8, values);
  }
  static ColumnView Float4(std::string_view name, absl::Span<const float> values) {
    return Over(name, TypeId::kFloat4, values);
  }
  static ColumnView Float8(std::string_view name, absl::Span<const double> values) {
    return Over(name, TypeId::kFloat8, values);
  }
  // Each value times 10^scale. A precision above 18 aborts the program.
  static ColumnView Numeric(std::string_view name, uint8_t precision, uint8_t scale,
                            absl::Span<const int64_t> unscaled);
  // Like `Numeric`, for a precision from 19 to 38; any other aborts the program.
  static ColumnView WideNumeric(std::string_view name, uint8_t precision, uint8_t scale,
                                absl::Span<const absl::int128> unscaled);
  static ColumnView Date(std::string_view name, absl::Span<const int32_t> days) {
    return Over(name, TypeId::kDate, days);
  }
  static ColumnView Timestamp(std::string_view name, absl::Span<const int64_t> microseconds) {
    return Over(name, TypeId::kTimestamp, microseconds);
  }
  static ColumnView TimestampTz(std::string_view name, absl::Span<const int64_t> microseconds) {
    return Over(name, TypeId::kTimestampTz, microseconds);
  }
  static ColumnView Time(std::string_view name, absl::Span<const int64_t> microseconds) {
    return Over(name, TypeId::kTime, microseconds);
  }
  static ColumnView Intervals(std::string_view name, absl::Span<const Interval> values) {
    return Over(name, TypeId::kInterval, values);
  }
  static ColumnView Uuids(std::string_view name, absl::Span<const Uuid> values) {
    return Over(name, TypeId::kUuid, values);
  }
  // Row i is `text` from offsets[i] to offsets[i + 1].
  static ColumnView Text(std::string_view name, absl::Span<const int32_t> offsets,
                         std::string_view text);
  // Row i is entry indexes[i] of a dictionary that is laid out as for `Text`.
  static ColumnView DictionaryText(std::string_view name, absl::Span<const int32_t> indexes,
                                   absl::Span<const int32_t> offsets, std::string_view text);

  ColumnView WithName(std::string_view name) const;
  // Makes text an enum in a request, which has no schema to say so. `type` must outlive the view.
  ColumnView WithEnum(const EnumType* type) const;
  // See `Buffers::validity`.
  ColumnView WithValidity(const uint8_t* bits) const;
  // Cut short at the view's end.
  ColumnView Slice(size_t first_row, size_t row_count) const;

  std::string_view name() const { return name_; }
  Type type() const { return type_; }
  const EnumType* enum_type() const { return enum_type_; }
  size_t row_count() const { return row_count_; }
  const Buffers& buffers() const { return buffers_; }

  // Checks the type, and that every row's text lies within the buffers. The client does so for
  // whatever it sends or receives.
  absl::Status Validate() const;

  // A row past the end, or a getter of the wrong type, aborts the program. A NULL row's value is
  // unspecified.
  bool IsNull(size_t row) const;
  bool GetBool(size_t row) const;
  // Reads an integer, a date, a timestamp or a time.
  int64_t GetInt(size_t row) const;
  double GetFloat(size_t row) const;
  // The value times 10^scale, of a numeric or an integer. Note that sum(int8) is numeric.
  absl::int128 GetNumeric(size_t row) const;
  std::string_view GetText(size_t row) const;
  Interval GetInterval(size_t row) const;
  Uuid GetUuid(size_t row) const;

  // Any value as a cast to text in PostgreSQL writes it, with every digit kept; or "NULL".
  std::string ToString(size_t row) const;

 private:
  template <typename T>
  static ColumnView Over(std::string_view name, Type type, absl::Span<const T> values) {
    return {name, type, values.size(), {.values = values.data()}};
  }

  std::string_view name_;
  Type type_;
  size_t row_count_;
  Buffers buffers_;
  const EnumType* enum_type_ = nullptr;
};

// A column that owns its values. Appending text past 2 GiB aborts the program.
class Column {
 public:
  Column(std::string_view name, Type type) { Reset(name, type); }

  // A text column that stores and sends each distinct string once.
  static Column DictionaryText(std::string_view name);

  // Each takes the types that `TypeId` says are stored that way; any other aborts the program.
  void AppendBool(bool value);
  void AppendInt16(int16_t value);
  void AppendInt32(int32_t value);
  void AppendInt64(int64_t value);
  void AppendInt128(absl::int128 value);
  void AppendFloat(float value);
  void AppendDouble(double value);
  void AppendText(std::string_view value);
  void AppendInterval(Interval value);
  void AppendUuid(const Uuid& value);
  void AppendNull();
  // Copies a valid view of another column of the same type.
  void Append(const ColumnView& rows);

  // Makes room for this many rows in all, but not for their text.
  void Reserve(size_t rows);

  // Both remove the rows and keep their memory for reuse.
  void Clear();
  void Reset(std::string_view name, Type type);

  size_t row_count() const { return row_count_; }

  // Valid until the column is changed, moved or destroyed.
  ColumnView view() const;
  operator ColumnView() const { return view(); }  // NOLINT(google-explicit-constructor)

 private:
  template <typename T>
  void AppendStored(T value);
  void EndTextEntry();
  void CountRow(bool valid);

  std::string name_;
  Type type_;
  bool is_dictionary_ = false;
  size_t row_count_ = 0;
  std::string values_;
  std::string validity_;  // empty until a row may be NULL
  std::vector<int32_t> offsets_;
  std::string text_;
  absl::flat_hash_map<std::string, int32_t> dictionary_;
};

}  // namespace gpuagg
