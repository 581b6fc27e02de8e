#pragma once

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

// A finished value that owns nothing; its type is kept elsewhere. But for text and
// unconstrained numerics, cells of one type sort as their numbers do: a float is held as by
// ToOrdered().
struct Cell {
  enum class Kind : uint8_t { kValue, kNull, kOverflow };

  Int128 number;
  Kind kind;

  static Cell Null() { return {0, Kind::kNull}; }
  static Cell Overflow() { return {0, Kind::kOverflow}; }
  static Cell Number(Int128 number) { return {number, Kind::kValue}; }
  static Cell Float(double value) { return Number(ToOrdered(value)); }
  // For the rounding of a finite number.
  static Cell Rounded(double value) { return std::isinf(value) ? Overflow() : Float(value); }
  static Cell Text(absl::string_view text) { return Number(std::bit_cast<Int128>(text)); }
  // `numeric` is the address of a Numeric, whose own display scale does not count.
  static Cell Unconstrained(const void* numeric, int display_scale) {
    return Number(Int128{display_scale} << 64 | std::bit_cast<uint64_t>(numeric));
  }
  static Cell Unconstrained(const Numeric& numeric) {
    return Unconstrained(&numeric, kernels::display_scale_in(numeric.scales));
  }

  // By member: a copy of the whole would wait for the stores that have just made it.
  void Set(const Cell& other) {
    number = other.number;
    kind = other.kind;
  }

  bool has_value() const { return kind == Kind::kValue; }
  // Empty unless the cell has a value.
  absl::string_view text() const { return std::bit_cast<absl::string_view>(number); }
  // For an unconstrained cell that has a value.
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

// Reuses the memory of a string that `value` holds.
void AssignCell(const Cell& cell, DataType type, Value& value);

// What a kOverflow cell of this type stands for.
absl::Status OverflowError(DataType type);

// The most that `rows` rows add to a column, the bytes of their text aside.
inline size_t FixedBytes(DataType type, size_t rows) {
  if (type.id == TypeId::kBool) return 2 * BitmapBytes(rows);
  return rows * (type.is_text() ? sizeof(int32_t) : ValueBytes(type)) + BitmapBytes(rows);
}

// Cells without a value become NULL.
void AppendCells(std::span<const Cell> cells, Column& column);

}  // namespace gpuagg::engine::result
