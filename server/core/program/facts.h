#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "server/core/types.h"

namespace gpuagg::engine {

// Bounds on values as a kernel holds them. The default is all that one word holds.
struct ValueRange {
  Int128 least = std::numeric_limits<int64_t>::min();
  Int128 greatest = std::numeric_limits<int64_t>::max();

  bool Contains(const ValueRange& other) const {
    return least <= other.least && other.greatest <= greatest;
  }
  Int128 magnitude() const { return greatest > -least ? greatest : -least; }

  bool operator==(const ValueRange&) const = default;
};

// Every value that a row can have in this type.
ValueRange RangeOfType(DataType type);

// What is known of a column's values that are not NULL. Floats are in ordered form, so NaN counts.
struct ColumnFacts {
  bool has_nulls = true;
  // Measured. Without it, nothing that the type's precision claims is taken on trust.
  std::optional<ValueRange> range;
  // Floats only: the least and greatest magnitudes that are neither zero nor infinite nor NaN.
  std::optional<ValueRange> magnitudes;

  bool operator==(const ColumnFacts&) const = default;
};

// The exponents that a float state's digits cover: see StateField.
struct ExponentWindow {
  int low_exponent = 0;
  int digits = 0;

  bool operator==(const ExponentWindow&) const = default;
};

// A table is drained before it has taken more rows than this, so that no digit can overflow.
inline constexpr uint64_t kMaxRowsPerTable = uint64_t{1} << 30;

// What is known of the rows that a program will meet. The default holds for any; more knowledge
// gives fewer checks, narrower states and denser keys.
struct Facts {
  std::vector<ColumnFacts> columns;  // as Plan::columns, or empty
  uint64_t rows = kMaxRowsPerTable;
  ValueRange positions{.least = 0};
  int64_t text_count = std::numeric_limits<int32_t>::max();
  std::vector<std::optional<ExponentWindow>> windows;  // as Scan::states, or empty
  // Several sets of constants will run on each tile, so what needs none is done once, first.
  // No constant of theirs may be an error.
  bool shares_rows = false;
};

}  // namespace gpuagg::engine
