#pragma once

#include <optional>

#include "absl/status/statusor.h"
#include "server/sql/bind/builder.h"

// Intervals exist only while planning, as constants to add to dates and times. A parameter in one
// is structural.
namespace gpuagg::engine::sql {

inline constexpr int64_t kMicrosPerDay = 86'400'000'000;
// As in PostgreSQL, a fraction of a month counts in months of this length.
inline constexpr int kDaysPerMonth = 30;

struct Interval {
  int32_t months = 0;
  int32_t days = 0;
  int64_t micros = 0;
};

// Nullopt if a part is out of range.
std::optional<Interval> MakeInterval(Int128 months, Int128 days, Int128 micros);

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
absl::StatusOr<Interval> ParseInterval(absl::string_view text, IntervalFields fields);

// REQUIRES: the term is an interval, and is not NULL.
Interval IntervalOf(const Term* term);

// Reads an interval from a text or unknown term.
absl::StatusOr<const Term*> IntervalFromText(Builder& b, const Term* text, IntervalFields fields);

// Multiplies or divides. REQUIRES: `op` is kMultiply or kDivide, and `factor` is a float8.
absl::StatusOr<const Term*> ScaleInterval(Builder& b, const Term* interval, Op op,
                                          const Term* factor, int at);

// left + sign * right
absl::StatusOr<const Term*> AddIntervals(Builder& b, const Term* left, const Term* right, int sign,
                                         int at);

}  // namespace gpuagg::engine::sql
