#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/data/types.h"
#include "server/data/value.h"

namespace gpuagg::engine {

// Reads text as PostgreSQL reads a literal of that type. Dates and times are ISO 8601.
absl::StatusOr<Value> ParseValue(absl::string_view text, DataType type);

// The narrowest numeric type that holds a number such as "-1.50" or "2e3" with all its digits.
// Fails if the text is not a number or needs more than kMaxDigits.
absl::StatusOr<DataType> NumericTypeOf(absl::string_view text);

// A number, rounded down to a scale.
struct Floored {
  Int128 value = 0;
  bool is_exact = false;  // whether the rounding dropped nothing
};

// Reads a number of any length, such as "-1.5e300", in units of 10^-scale. It saturates just past
// kMaxDigits. Returns nullopt if the text is not a number.
std::optional<Floored> FloorOfDecimal(absl::string_view text, int scale);

// Writes a value that is not NULL as PostgreSQL's cast to text does.
std::string FormatValue(const Value& value, DataType type);

}  // namespace gpuagg::engine
