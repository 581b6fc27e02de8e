#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "server/data/column.h"
#include "server/data/types.h"
#include "server/data/value.h"
#include "server/scalar/unconstrained.h"

namespace gpuagg::engine::result {

// How many cells are worked on at once: enough to pay for choosing a loop, and few enough that
// their groups stay in the cache from one column to the next.
inline constexpr size_t kCellBatch = 128;

// A finalised value that owns nothing; its type is kept elsewhere. A float is held as by
// ToOrdered(), so cells of one type sort as their numbers do, except for text and unconstrained
// numerics.
struct Cell {
  enum class Kind : uint8_t { kValue, kNull, kOverflow };

  Int128 number;
  Kind kind;

  static Cell Null() { return {0, Kind::kNull}; }
  static Cell Overflow() { return {0, Kind::kOverflow}; }
  static Cell Number(Int128 number) { return {number, Kind::kValue}; }
  static Cell Float(double value) { return Number(ToOrdered(value)); }
  // For a finite number that has been rounded to a double, where an infinity means overflow.
  static Cell Rounded(double value) { return std::isinf(value) ? Overflow() : Float(value); }
  static Cell Text(absl::string_view text) { return Number(std::bit_cast<Int128>(text)); }
  // `numeric` is the address of a Numeric, whose own display scale does not count.
  static Cell Unconstrained(const void* numeric, int display_scale) {
    return Number(Int128{display_scale} << 64 | std::bit_cast<uint64_t>(numeric));
  }
  static Cell Unconstrained(const Numeric& numeric) {
    return Unconstrained(&numeric, kernels::display_scale_in(numeric.scales));
  }

  // Assigns member by member: one wide load would stall on the narrower stores just before it.
  void Set(const Cell& other) {
    number = other.number;
    kind = other.kind;
  }

  bool has_value() const { return kind == Kind::kValue; }
  // Empty unless the cell has a value.
  absl::string_view text() const { return std::bit_cast<absl::string_view>(number); }
  // REQUIRES: the cell holds an unconstrained numeric.
  Numeric numeric() const;
};

// Orders two cells that have values, of this type: negative, zero or positive.
inline int CompareCells(const Cell& a, const Cell& b, DataType type) {
  if (a.number == b.number) return 0;
  if (type.is_text()) return a.text().compare(b.text());
  if (type.is_unconstrained()) return CompareNumerics(a.numeric(), b.numeric());
  return a.number < b.number ? -1 : 1;
}

// A cell that views the value.
Cell CellViewing(const Value& value);

// Copies the cell into `value`, reusing the memory of any string there.
void AssignCell(const Cell& cell, DataType type, Value& value);

// What a kOverflow cell of this type stands for.
absl::Status OverflowError(DataType type);

// The most that `rows` rows add to a column, the bytes of their text aside.
inline size_t FixedBytes(DataType type, size_t rows) {
  if (type.id == TypeId::kBool) return 2 * BitmapBytes(rows);
  return rows * (type.is_text() ? sizeof(int32_t) : ValueBytes(type)) + BitmapBytes(rows);
}

// Makes NULL each row from `first` on for which `is_null(row - first)` holds.
template <typename IsNull>
void MarkNulls(size_t first, IsNull is_null, Column& column) {
  const size_t rows = column.rows;
  size_t row = first;
  while (row < rows && !is_null(row - first)) ++row;
  if (row == rows) return;
  column.SetNull(row);
  auto* const validity = reinterpret_cast<uint8_t*>(column.validity.data());
  while (row < rows) {
    const size_t byte = row / 8;
    unsigned nulls = 0;
    for (const size_t end = std::min(8 * byte + 8, rows); row < end; ++row) {
      nulls |= (is_null(row - first) ? 1U : 0U) << (row % 8);
    }
    validity[byte] &= ~nulls;
  }
}

// Appends the cells to the column. Those without a value become NULL.
void AppendCells(std::span<const Cell> cells, Column& column);

}  // namespace gpuagg::engine::result
