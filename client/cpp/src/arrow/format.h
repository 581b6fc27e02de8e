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

// Importing an Arrow column takes three steps. Its schema is read into an ArrowFormat (this file).
// Each row is traced through offsets, dictionaries and runs to a slot, the place of its value in a
// buffer (slots.h). The values are then viewed in place, or copied and converted (convert.h).
namespace gpuagg::internal {

// How an Arrow array stores its values.
struct ArrowStorage {
  enum Kind : uint8_t { kNothing, kBits, kSigned, kUnsigned, kFloat, kOffsets, kViews, kBytes };

  Kind kind = kNothing;
  // Bytes in a value, or in an offset.
  size_t width = 0;
};

// An array whose rows stand for rows of another.
struct ArrowIndirection {
  // True for run-end encoding, and false for a dictionary.
  bool is_run_ends = false;
  ArrowStorage integers;
};

// How to read one Arrow column as a gpuagg type.
struct ArrowFormat {
  // From the column's own array to the one that holds the values.
  std::vector<ArrowIndirection> indirections;
  ArrowStorage values;
  Type type;
  // The value in the type's unit is the stored integer * multiplier / divisor.
  absl::int128 multiplier = 1;
  absl::int128 divisor = 1;
  // Whether the greatest stored integer means infinity, and both the least and the negative of the
  // greatest, which DuckDB writes, mean -infinity. In nanoseconds they are ordinary times.
  bool has_infinities = false;
  // What the type cannot carry: a dictionary's own order, and a timestamp's zone unless it is UTC.
  bool is_ordered = false;
  std::string zone;
};

// Works out how to read a column as `wanted`, or else as the nearest type to its own. Errors do not
// name the column.
absl::StatusOr<ArrowFormat> ReadArrowFormat(const ArrowSchema& column, std::optional<Type> wanted);

absl::int128 PowerOfTen(int exponent);

}  // namespace gpuagg::internal
