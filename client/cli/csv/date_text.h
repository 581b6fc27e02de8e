#pragma once

#include <optional>
#include <string_view>

#include "client/cli/csv/traits.h"

namespace gpuagg::cli {

// A date, with or without a time and a zone.
struct DateTime {
  // Each gives nothing if the text was no date, or is out of range.
  std::optional<int32_t> ToDate() const;
  // Without `in_utc` the zone is ignored.
  std::optional<int64_t> ToTimestamp(bool in_utc) const;

  // Whether a date or timestamp type holds all that was written, and needs no zone that was not.
  bool FitsExactly(TypeId type) const;

  Traits traits = 0;  // 0 if the text has not even the shape of a date
  bool is_valid = false;
  bool has_nanoseconds = false;
  int infinity = 0;  // its sign
  int64_t days = 0;
  int64_t time_microseconds = 0;
  int64_t zone_seconds = 0;
};

// A date that is valid only in another order than the notation's has its traits, but is not valid.
// REQUIRES: `text` has no surrounding spaces.
DateTime ScanDateTime(std::string_view text, const Notation& notation);

// Reads 20240131, which is a date only if the user says so.
DateTime ScanCompactDate(std::string_view text);

}  // namespace gpuagg::cli
