#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "server/data/types.h"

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
struct ColumnStats {
  bool has_nulls = true;
  // Only if it has been measured. The precision that a type declares is never taken on trust.
  std::optional<ValueRange> range;
  // Floats only: the least and greatest magnitudes that are neither zero nor infinite nor NaN.
  std::optional<ValueRange> magnitudes;

  bool operator==(const ColumnStats&) const = default;
};

}  // namespace gpuagg::engine
