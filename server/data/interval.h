#pragma once

#include <cstdint>
#include <optional>

#include "server/data/types.h"

// An interval has three *parts*: months, days and microseconds. PostgreSQL compares intervals by
// their *spans*, which are their microseconds if a month has 30 days and a day has 24 hours.
//
// The engine holds an interval as an Int128. The high word is the span, so intervals sort as wide
// numerics do. The low word has the months and the days, and so tells '1 day' from '24 hours'.

namespace gpuagg::engine {

inline constexpr int64_t kMicrosPerDay = 86'400'000'000;
inline constexpr int kDaysPerMonth = 30;

// The low word is (months + kMonthsBias) * kMonthsUnit + days + kDaysBias. It is never negative, so
// a division takes it apart.
inline constexpr int64_t kMonthsUnit = int64_t{1} << 32;
inline constexpr int64_t kMonthsBias = int64_t{1} << 30;
inline constexpr int64_t kDaysBias = int64_t{1} << 31;

// Laid out as on the wire.
struct IntervalParts {
  int32_t months = 0;
  int32_t days = 0;
  int64_t micros = 0;
};

// Returns nullopt unless the span and each of its terms fit an int64, which is 292,000 years.
inline std::optional<Int128> IntervalValue(Int128 months, Int128 days, Int128 micros) {
  const Int128 of_months = months * kDaysPerMonth * kMicrosPerDay;
  const Int128 of_days = days * kMicrosPerDay;
  const Int128 span = of_months + of_days + micros;
  for (const Int128 term : {of_months, of_days, micros, of_months + of_days, span}) {
    if (term != static_cast<int64_t>(term)) return std::nullopt;
  }
  return span << 64 | ((months + kMonthsBias) * kMonthsUnit + days + kDaysBias);
}

// Gives some parts for any value, since a NULL row may hold any.
inline IntervalParts PartsOfInterval(Int128 value) {
  const auto low = static_cast<int64_t>(value);
  const Int128 months = low / kMonthsUnit - kMonthsBias;
  const Int128 days = low % kMonthsUnit - kDaysBias;
  return {static_cast<int32_t>(months), static_cast<int32_t>(days),
          static_cast<int64_t>((value >> 64) - (months * kDaysPerMonth + days) * kMicrosPerDay)};
}

}  // namespace gpuagg::engine
