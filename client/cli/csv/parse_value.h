#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "gpuagg/types.h"

// Reads values as PostgreSQL does, but for dates, which must be in ISO order. The text has no
// surrounding spaces. Each gives nothing for text that is malformed or out of range.
namespace gpuagg::cli {

std::optional<bool> ParseBool(std::string_view text);

// For int16_t, int32_t, int64_t, float and double.
template <typename Number>
std::optional<Number> ParseNumber(std::string_view text);

// The value times 10^scale, with halves rounded away from zero.
std::optional<int64_t> ParseNumeric(std::string_view text, Type type);

// Whether the text has the form of a number of that type, whatever its size.
bool IsWrittenAs(std::string_view text, Type type);

// A date, with or without a time and a zone.
struct Moment {
  int32_t ToDate() const;
  // Without `in_utc` the zone is ignored.
  std::optional<int64_t> ToTimestamp(bool in_utc) const;

  int infinity = 0;  // its sign
  int64_t days = 0;
  std::optional<int64_t> time_microseconds;
  std::optional<int64_t> zone_seconds;
};

std::optional<Moment> ParseMoment(std::string_view text);

bool EqualsIgnoringCase(std::string_view a, std::string_view b);

inline bool IsDigit(char character) { return character >= '0' && character <= '9'; }

}  // namespace gpuagg::cli
