#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/data/time_zone.h"
#include "server/data/types.h"
#include "server/data/value.h"

namespace gpuagg::engine {

// Reads text as PostgreSQL reads a literal of that type. Dates and times are ISO 8601. A
// timestamptz is in `zone`, unless it says otherwise.
absl::StatusOr<Value> ParseValue(absl::string_view text, DataType type, TimeZone zone = {});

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
std::string FormatValue(const Value& value, DataType type, TimeZone zone = {});

// Splits an array of one dimension, such as {1,"a b",NULL}, into strings and NULLs.
absl::StatusOr<std::vector<Value>> ParseArray(absl::string_view text, size_t max_elements);

// The date, timestamp and timestamptz cases of ParseValue() and FormatValue().
absl::StatusOr<Value> ParseCalendarValue(absl::string_view text, TypeId type, TimeZone zone = {});
std::string FormatCalendarValue(int64_t value, TypeId type, TimeZone zone = {});
// Those of a time of day and of a uuid. FormatClock() also serves for more than 24 hours.
absl::StatusOr<Value> ParseTimeOfDay(absl::string_view text);
std::string FormatClock(uint64_t micros);
absl::StatusOr<Value> ParseUuid(absl::string_view text);
std::string FormatUuid(Int128 value);

// Removes and returns the characters at the start of `text` that match.
template <typename Predicate>
absl::string_view ConsumeWhile(absl::string_view& text, Predicate matches) {
  const absl::string_view run =
      text.substr(0, std::ranges::find_if_not(text, matches) - text.begin());
  text.remove_prefix(run.size());
  return run;
}

// Removes any sign from the start of `text`. Returns -1 for a minus, and otherwise 1.
int ConsumeSign(absl::string_view& text);

}  // namespace gpuagg::engine
