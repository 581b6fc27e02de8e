#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/numeric/int128.h"
#include "absl/status/statusor.h"
#include "gpuagg/arrow_abi.h"
#include "gpuagg/types.h"

namespace gpuagg::internal {

// How an Arrow array stores its values.
struct ArrowStorage {
  enum Kind : uint8_t { kNothing, kBits, kSigned, kUnsigned, kFloat, kOffsets, kViews };

  Kind kind = kNothing;
  // Bytes in a value, or in an offset.
  size_t width = 0;
};

// An array whose rows stand for rows of another.
struct ArrowIndirection {
  // Otherwise a dictionary.
  bool is_run_ends = false;
  ArrowStorage integers;
};

// How to read one Arrow column as a gpuagg type.
struct ArrowFormat {
  // From the column's own array to the one that holds the values.
  std::vector<ArrowIndirection> indirections;
  ArrowStorage values;
  Type type;
  // A stored integer times the one, over the other, is the value in the type's unit.
  absl::int128 multiplier = 1;
  absl::int128 divisor = 1;
  // The greatest stored integer is infinity. Its negative, which DuckDB writes, and the least are
  // -infinity. In nanoseconds they are ordinary times.
  bool has_infinities = false;
  // What the type cannot carry: a dictionary's own order, and a timestamp's zone unless it is UTC.
  bool is_ordered = false;
  std::string zone;
};

// Without `wanted`, the type is the nearest one. No error names the column.
absl::StatusOr<ArrowFormat> ReadArrowFormat(const ArrowSchema& column, std::optional<Type> wanted);

absl::int128 PowerOfTen(int exponent);

}  // namespace gpuagg::internal
