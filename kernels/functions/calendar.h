// Dates and timestamps in the proleptic Gregorian calendar. Year 0 is 1 BC.
#ifndef GPUAGG_KERNELS_FUNCTIONS_CALENDAR_H_
#define GPUAGG_KERNELS_FUNCTIONS_CALENDAR_H_

#include "kernels/abi/portable.h"
#include "kernels/abi/row_error.h"
#include "kernels/functions/integers.h"

SHARED_BEGIN

SHARED_CONSTANT int64_t kMicrosPerSecond = 1000000L;
SHARED_CONSTANT int64_t kMicrosPerMinute = 60000000L;
SHARED_CONSTANT int64_t kMicrosPerHour = 3600000000L;
SHARED_CONSTANT int64_t kMicrosPerDay = 86400000000L;

// The bitwise complement of each is -infinity.
SHARED_CONSTANT int64_t kInfiniteDate = 0x7fffffffL;
SHARED_CONSTANT int64_t kInfiniteTimestamp = 0x7fffffffffffffffL;

// PostgreSQL's range: 4714-11-24 BC to 5874897-12-31. Timestamps end where an int64 does, in
// 294247. The value after kLastTimestamp stands for every later date in comparisons.
SHARED_CONSTANT int64_t kFirstDate = -2440588L;
SHARED_CONSTANT int64_t kLastDate = 2145042905L;
SHARED_CONSTANT int64_t kFirstTimestamp = -210866803200000000L;
SHARED_CONSTANT int64_t kLastTimestamp = 0x7ffffffffffffffdL;

// In the order of engine::DatePart.
enum CalendarPart {
  kPartMicroseconds,
  kPartMilliseconds,
  kPartSecond,
  kPartMinute,
  kPartHour,
  kPartDay,
  kPartWeek,
  kPartMonth,
  kPartQuarter,
  kPartYear,
  kPartDecade,
  kPartCentury,
  kPartMillennium,
  kPartDayOfWeek,
  kPartIsoDayOfWeek,
  kPartDayOfYear,
  kPartIsoYear,
  kPartEpoch,
};

SHARED_FUNCTION bool date_is_finite(int64_t date) {
  return date > ~kInfiniteDate && date < kInfiniteDate;
}

SHARED_FUNCTION bool timestamp_is_finite(int64_t timestamp) {
  return timestamp > ~kInfiniteTimestamp && timestamp < kInfiniteTimestamp;
}

// REQUIRES: the divisor is positive.
SHARED_FUNCTION int64_t floor_divide(int64_t value, int64_t divisor) {
  const int64_t below_zero = value < 0 ? -1 : 0;
  return (int64_t)((uint64_t)(value ^ below_zero) / (uint64_t)divisor) ^ below_zero;
}

SHARED_FUNCTION int64_t floor_modulo(int64_t value, int64_t divisor) {
  return (int64_t)((uint64_t)value - (uint64_t)floor_divide(value, divisor) * (uint64_t)divisor);
}

// Months are counted from January of year 0, and days of the month from 0.
struct MonthAndDay {
  int32_t month;
  int32_t day;
};

// The next two functions count in eras of 400 years that start on 1 March, so that leap days come
// last. From March on, every five months have 153 days.
SHARED_FUNCTION struct MonthAndDay month_and_day_of(int64_t date) {
  const int32_t era = (int32_t)floor_divide(date + 719468, 146097);
  const uint32_t era_quarter_days = 4 * (uint32_t)floor_modulo(date + 719468, 146097) + 3;
  const uint32_t century_quarter_days = (era_quarter_days % 146097) | 3;
  const uint32_t year = era_quarter_days / 146097 * 100 + century_quarter_days / 1461;
  const uint32_t day = century_quarter_days % 1461 / 4;
  const uint32_t month = (5 * day + 2) / 153;
  const struct MonthAndDay result = {era * 4800 + (int32_t)(year * 12 + month) + 2,
                                     (int32_t)(day - (153 * month + 2) / 5)};
  return result;
}

SHARED_FUNCTION int64_t first_date_of_month(int32_t month) {
  const uint32_t era_month = (uint32_t)floor_modulo(month - 2, 4800);
  const uint32_t year = era_month / 12;
  const uint32_t day = year * 365 + year / 4 - year / 100 + (153 * (era_month % 12) + 2) / 5;
  return floor_divide(month - 2, 4800) * 146097 + day - 719468;
}

SHARED_FUNCTION int64_t days_since_monday(int64_t date) { return floor_modulo(date + 3, 7); }

SHARED_FUNCTION int64_t check_timestamp(struct Unchecked timestamp, uint32_t* error) {
  if (timestamp.wrapped || timestamp.value < kFirstTimestamp || timestamp.value > kLastTimestamp) {
    *error |= kTimestampOutOfRange;
  }
  return timestamp.value;
}

SHARED_FUNCTION int64_t timestamp_of(int64_t date, int64_t micros, uint32_t* error) {
  const struct Unchecked midnight = exact_multiply(date, kMicrosPerDay);
  const struct Unchecked sum = exact_add(midnight.value, micros);
  return check_timestamp(unchecked(sum.value, midnight.wrapped || sum.wrapped), error);
}

SHARED_FUNCTION int64_t timestamp_from_date(int64_t date, bool saturates, uint32_t* error) {
  if (!date_is_finite(date)) return date < 0 ? ~kInfiniteTimestamp : kInfiniteTimestamp;
  if (date >= kFirstDate && date <= kLastTimestamp / kMicrosPerDay) return date * kMicrosPerDay;
  if (!saturates) *error |= kDateOutOfTimestampRange;
  return date < 0 ? kFirstTimestamp - 1 : kLastTimestamp + 1;
}

SHARED_FUNCTION int64_t date_from_timestamp(int64_t timestamp) {
  if (!timestamp_is_finite(timestamp)) return timestamp < 0 ? ~kInfiniteDate : kInfiniteDate;
  return floor_divide(timestamp, kMicrosPerDay);
}

SHARED_FUNCTION int64_t date_add_days(int64_t date, int64_t days, uint32_t* error) {
  if (!date_is_finite(date)) return date;
  if (days >= kFirstDate - date && days <= kLastDate - date) return date + days;
  *error |= kDateOutOfRange;
  return 0;
}

SHARED_FUNCTION struct Unchecked date_difference(int64_t a, int64_t b, uint32_t* error) {
  if (date_is_finite(a) && date_is_finite(b)) return unchecked(a - b, false);
  *error |= kInfiniteDateDifference;
  return unchecked(0, false);
}

// REQUIRES: the timestamp is finite, here and in timestamp_truncate().
SHARED_FUNCTION int64_t timestamp_add_months(int64_t timestamp, int64_t months, uint32_t* error) {
  if (magnitude_of(months) > 12 * 1000000UL) {
    *error |= kTimestampOutOfRange;
    return 0;
  }
  const struct MonthAndDay start = month_and_day_of(floor_divide(timestamp, kMicrosPerDay));
  const int32_t month = start.month + (int32_t)months;
  const int64_t date = first_date_of_month(month) + start.day;
  const int64_t last = first_date_of_month(month + 1) - 1;
  return timestamp_of(date < last ? date : last, floor_modulo(timestamp, kMicrosPerDay), error);
}

SHARED_FUNCTION int64_t timestamp_truncate(int64_t timestamp, uint32_t part, uint32_t* error) {
  int64_t date = floor_divide(timestamp, kMicrosPerDay);
  int64_t micros = 0;
  if (part < kPartDay) {
    // Each divisor is a constant, which a compiler turns into a multiplication.
    micros = floor_modulo(timestamp, kMicrosPerDay);
    const int64_t seconds = floor_divide(micros, kMicrosPerSecond);
    micros = part == kPartMicroseconds   ? micros
             : part == kPartMilliseconds ? floor_divide(micros, 1000) * 1000
             : part == kPartSecond       ? seconds * kMicrosPerSecond
             : part == kPartMinute       ? (int32_t)seconds / 60 * kMicrosPerMinute
                                         : (int32_t)seconds / 3600 * kMicrosPerHour;
  } else if (part == kPartWeek) {
    date -= days_since_monday(date);
  } else if (part != kPartDay) {
    const int32_t unit = part == kPartMonth ? 1
                         : part == kPartQuarter
                             ? 3
                             : 12 * (int32_t)power_of_ten((part - kPartYear) & 3);
    // Decades start in years that end in 0, but centuries and millennia in years that end in 1.
    const int32_t month = month_and_day_of(date).month;
    const int32_t past = (month - (part >= kPartCentury ? 12 : 0)) % unit;
    date = first_date_of_month(month - (past < 0 ? past + unit : past));
  }
  return timestamp_of(date, micros, error);
}

// Moves a time back by the calendar's cycles of 400 years, until it is before `end`.
SHARED_FUNCTION int64_t timestamp_fold(int64_t timestamp, int64_t end) {
  const uint64_t cycle = 146097 * 86400000000UL;
  if (timestamp < end) return timestamp;
  return (int64_t)((uint64_t)end - cycle + ((uint64_t)timestamp - (uint64_t)end) % cycle);
}

// Rounds down until the sum with `offset` is a multiple of the unit. REQUIRES: that is positive.
SHARED_FUNCTION int64_t timestamp_floor(int64_t timestamp, int64_t unit, int64_t offset,
                                        uint32_t* error) {
  const struct Unchecked shifted = exact_add(timestamp, offset);
  struct Unchecked result = exact_subtract(timestamp, floor_modulo(shifted.value, unit));
  result.wrapped = result.wrapped || shifted.wrapped;
  return check_timestamp(result, error);
}

// With `saturates`, a sum that is out of range sorts between the valid ones and an infinity.
SHARED_FUNCTION int64_t timestamp_add_micros(int64_t timestamp, int64_t micros, bool saturates,
                                             uint32_t* error) {
  const struct Unchecked sum = exact_add(timestamp, micros);
  if (!saturates) return check_timestamp(sum, error);
  return sum.wrapped || sum.value > kLastTimestamp ? kLastTimestamp + 1 : sum.value;
}

// A part of a finite date, from kPartDay to kPartIsoYear.
SHARED_FUNCTION int64_t date_extract(int64_t date, uint32_t part) {
  const int64_t weekday = days_since_monday(date);
  if (part == kPartIsoDayOfWeek) return weekday + 1;
  if (part == kPartDayOfWeek) return weekday == 6 ? 0 : weekday + 1;
  // An ISO week belongs to the year that has its Thursday.
  if (part == kPartWeek || part == kPartIsoYear) date += 3 - weekday;
  const struct MonthAndDay civil = month_and_day_of(date);
  const int32_t year = (int32_t)floor_divide(civil.month, 12);
  // There is no year, century or millennium 0.
  const int32_t is_common_era = year > 0 ? 1 : 0;
  switch (part) {
    case kPartDay:
      return civil.day + 1;
    case kPartMonth:
      return civil.month - year * 12 + 1;
    case kPartQuarter:
      return (civil.month - year * 12) / 3 + 1;
    case kPartWeek:
    case kPartDayOfYear: {
      const int32_t days = (int32_t)(date - first_date_of_month(year * 12));
      return (part == kPartWeek ? days / 7 : days) + 1;
    }
    case kPartDecade:
      return floor_divide(year, 10);
    case kPartCentury:
      return floor_divide(year - 1, 100) + is_common_era;
    case kPartMillennium:
      return floor_divide(year - 1, 1000) + is_common_era;
    default:
      return year - 1 + is_common_era;
  }
}

// Seconds, milliseconds and a timestamp's epoch come as microseconds: their types have a scale.
SHARED_FUNCTION int64_t calendar_extract(int64_t value, bool is_date, uint32_t part,
                                         uint32_t* error) {
  if (is_date ? !date_is_finite(value) : !timestamp_is_finite(value)) {
    const bool grows = (part >= kPartYear && part <= kPartMillennium) || part >= kPartIsoYear;
    *error |= grows ? kNumericNotFinite : kResultIsNull;
    return 0;
  }
  if (part == kPartEpoch) return is_date ? value * 86400 : value;
  if (part >= kPartDay) {
    return date_extract(is_date ? value : floor_divide(value, kMicrosPerDay), part);
  }
  const int64_t micros = is_date ? 0 : floor_modulo(value, kMicrosPerDay);
  const int32_t minutes = (int32_t)floor_divide(micros, kMicrosPerMinute);
  if (part == kPartHour) return minutes / 60;
  return part == kPartMinute ? minutes % 60 : micros - minutes * kMicrosPerMinute;
}

SHARED_END

#endif  // GPUAGG_KERNELS_FUNCTIONS_CALENDAR_H_
