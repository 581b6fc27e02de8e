// The row functions that give the parts of an interval, or a time of day. Everything else about
// intervals is integer arithmetic, which server/sql/bind/interval.cc writes out.
#ifndef GPUAGG_KERNELS_FUNCTIONS_INTERVALS_H_
#define GPUAGG_KERNELS_FUNCTIONS_INTERVALS_H_

#include "kernels/abi/portable.h"
#include "kernels/abi/row_error.h"
#include "kernels/functions/calendar.h"
#include "kernels/functions/floats.h"
#include "kernels/functions/integers.h"

SHARED_BEGIN

SHARED_FUNCTION int64_t check_interval_part(struct Unchecked part, uint32_t* error) {
  if (part.wrapped) *error |= kIntervalOutOfRange;
  return part.value;
}

SHARED_FUNCTION int64_t timestamp_difference(int64_t a, int64_t b, uint32_t* error) {
  if (!timestamp_is_finite(a) || !timestamp_is_finite(b)) *error |= kInfiniteTimestampDifference;
  return check_interval_part(exact_subtract(a, b), error);
}

// Gives the months of age(a, b), or else the microseconds of its days and its time. As in
// PostgreSQL, a month that is borrowed has the length of the earlier timestamp's.
SHARED_FUNCTION int64_t timestamp_age(int64_t a, int64_t b, bool gives_months, uint32_t* error) {
  if (!timestamp_is_finite(a) || !timestamp_is_finite(b)) *error |= kTimestampOutOfRange;
  const int64_t earlier = a < b ? a : b, later = a < b ? b : a;
  const struct MonthAndDay from = month_and_day_of(floor_divide(earlier, kMicrosPerDay));
  const struct MonthAndDay to = month_and_day_of(floor_divide(later, kMicrosPerDay));
  int64_t months = to.month - from.month;
  int64_t rest = (to.day - from.day) * kMicrosPerDay + floor_modulo(later, kMicrosPerDay) -
                 floor_modulo(earlier, kMicrosPerDay);
  if (rest < 0) {
    rest += (first_date_of_month(from.month + 1) - first_date_of_month(from.month)) * kMicrosPerDay;
    --months;
  }
  const int64_t part = gives_months ? months : rest;
  return a < b ? -part : part;
}

SHARED_FUNCTION int64_t timestamp_time_of_day(int64_t timestamp, uint32_t* error) {
  if (!timestamp_is_finite(timestamp)) *error |= kResultIsNull;
  return floor_modulo(timestamp, kMicrosPerDay);
}

SHARED_END

#endif  // GPUAGG_KERNELS_FUNCTIONS_INTERVALS_H_
