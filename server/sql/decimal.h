#pragma once

#include <optional>

#include "absl/strings/string_view.h"
#include "server/core/types.h"

namespace gpuagg::engine::sql {

// Where a number lies among the values of some type.
struct Floor {
  Int128 value = 0;       // the greatest that is not above it
  bool is_exact = false;  // whether that is the number itself
};

// Reads a number of any length, such as "-1.5e300", in units of 10^-scale. It saturates just past
// kMaxDigits. Returns nullopt if the text is not a number.
std::optional<Floor> FloorOfDecimal(absl::string_view text, int scale);

}  // namespace gpuagg::engine::sql
