#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "server/data/interval.h"
#include "server/data/value.h"

namespace gpuagg::engine {

// What follows the literal in INTERVAL '90' DAY: a set of these bits, which are the grammar's.
struct IntervalFields {
  static constexpr int kMonth = 1 << 1;
  static constexpr int kYear = 1 << 2;
  static constexpr int kDay = 1 << 3;
  static constexpr int kHour = 1 << 10;
  static constexpr int kMinute = 1 << 11;
  static constexpr int kSecond = 1 << 12;

  int bits = kMonth | kYear | kDay | kHour | kMinute | kSecond;
};

// Reads "1 year 2 mons", "3 days 04:05:06 ago", "1-6" or "P1Y2M3DT4H". The smallest of `fields` is
// the unit of a bare number, and anything smaller is dropped.
absl::StatusOr<Value> ParseInterval(absl::string_view text, IntervalFields fields = {});

// Writes PostgreSQL's default style, as in "1 year 2 mons -3 days +04:05:06".
std::string FormatInterval(IntervalParts parts);

}  // namespace gpuagg::engine
