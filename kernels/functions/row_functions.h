// The *row functions*: scalar functions with PostgreSQL's results and errors. The kernel and the
// host both compile the headers of this folder, so a folded constant has the same bits as a row.
//
// Every value is an int64: floats in ordered form, numerics unscaled, bools 0 or 1. An *exact*
// value is an integer or such a numeric. A function's `argument` is a few bytes of options that the
// query fixes. The functions are total, since kernels also run them on NULL and excluded rows: any
// input gives some result. numeric_functions.h is the counterpart for numerics of several words.
#ifndef GPUAGG_KERNELS_FUNCTIONS_ROW_FUNCTIONS_H_
#define GPUAGG_KERNELS_FUNCTIONS_ROW_FUNCTIONS_H_

#include "kernels/abi/portable.h"
#include "kernels/abi/row_error.h"
#include "kernels/functions/calendar.h"
#include "kernels/functions/decimals.h"
#include "kernels/functions/floats.h"
#include "kernels/functions/integers.h"
#include "kernels/functions/intervals.h"

SHARED_BEGIN

// The codes are in groups. apply_function() finds a code's group by comparing it with each group's
// first, so a new code goes at the end of its group, and its case in that group's function. No code
// is ever stored. The comments at the right give the bytes of `argument`, lowest first.
enum RowFunctionCode {
  // apply_exact_function(): to an integer or a numeric. The first byte is always a ResultBound.
  kExactAdd,
  kExactSubtract,
  kExactMultiply,
  kExactDivide,
  kExactModulo,
  kExactNegate,
  kExactAbs,
  kExactIsNonZero,
  kDateDifference,
  kExtractFromDate,       // bound, CalendarPart
  kExtractFromTimestamp,  // bound, CalendarPart
  kExactSign,
  kExactBitAnd,
  kExactBitOr,
  kExactBitXor,
  kExactShiftLeft,   // bound, bits of the type
  kExactShiftRight,  // bound, bits of the type

  // apply_conversion(), which depends on the order of these.
  kExactRescale,     // bound, digits to drop, zeros to add, RoundingMode
  kFloat4ToNumeric,  // bound, scale
  kFloat8ToNumeric,  // bound, scale
  kFloatRoundTo,     // decimal places, signed
  kExactToFloat8,    // power of ten, signed
  kExactToFloat4,    // power of ten, signed

  // apply_float_bits_function(): on floats, without fp64.
  kFloatToInteger,  // bound, RoundingMode
  kFloatToWhole,    // unused, RoundingMode
  kFloatNegate,
  kFloatAbs,
  kFloatNarrow,
  kFloatToIntervalPart,
  kFloatSign,

  // apply_calendar_function(): to a date or a timestamp.
  kDateAddDays,
  kDateToTimestamp,  // unused, whether it saturates
  kTimestampToDate,
  kTimestampAddMicros,  // unused, whether it saturates
  kTimestampAddMonths,
  kTimestampTruncate,          // unused, CalendarPart
  kTimestampTruncateAtOffset,  // unused, kPartMinute or kPartHour; `b` is the zone's offset
  kTimestampFloor,
  kTimestampFold,
  kTimestampIfFinite,
  kTimestampDifference,
  kTimestampAge,  // unused, whether it gives the months
  kTimestampTimeOfDay,

  // apply_function() itself: float8 arithmetic, which needs fp64.
  kFloatAdd,
  kFloatSubtract,
  kFloatMultiply,
  kFloatDivide,
  kFloatToTimestamp,
  kFloatBucket,  // gives an int4

  // The same, with the result rounded to a float4.
  kFloat4Add,
  kFloat4Subtract,
  kFloat4Multiply,
  kFloat4Divide,
};

SHARED_FUNCTION uint32_t argument_byte(int32_t argument, int32_t index) {
  return ((uint32_t)argument >> (8 * index)) & 0xff;
}

SHARED_FUNCTION struct Unchecked apply_exact_function(uint32_t function, uint32_t part, int64_t a,
                                                      int64_t b, uint32_t* error) {
  switch (function) {
    case kExactAdd:
      return exact_add(a, b);
    case kExactSubtract:
      return exact_subtract(a, b);
    case kExactMultiply:
      return exact_multiply(a, b);
    case kExactDivide:
    case kExactModulo:
      return exact_divide(a, b, function == kExactModulo, error);
    case kExactNegate:
    case kExactAbs:
      return exact_from_magnitude(magnitude_of(a), function == kExactNegate && a > 0);
    case kExactIsNonZero:
      return unchecked(a != 0 ? 1 : 0, false);
    case kExactSign:
      return unchecked(a < 0 ? -1 : a > 0 ? 1 : 0, false);
    case kExactBitAnd:
      return unchecked(a & b, false);
    case kExactBitOr:
      return unchecked(a | b, false);
    case kExactBitXor:
      return unchecked(a ^ b, false);
    case kExactShiftLeft:
    case kExactShiftRight:
      return unchecked(exact_shift(a, b, function == kExactShiftLeft, part), false);
    case kDateDifference:
      return date_difference(a, b, error);
    default:
      return unchecked(calendar_extract(a, function == kExtractFromDate, part, error), false);
  }
}

// A conversion is some run of three steps: float to decimal, rescaling, and decimal to float. They
// form one pipeline so that a kernel has one copy of each.
SHARED_FUNCTION int64_t apply_conversion(uint32_t function, int32_t argument, int64_t a,
                                         uint32_t* error) {
  int32_t exponent = (int32_t)(argument_byte(argument, 0) ^ 0x80) - 0x80;
  const bool gives_float = function >= kFloatRoundTo;
  uint32_t dropped_digits = argument_byte(argument, 1);
  uint32_t added_zeros = argument_byte(argument, 2);
  if (function > kExactRescale && function <= kFloatRoundTo) {
    if (!float_is_finite(a)) {
      if (!gives_float) *error |= kNumericNotFinite;
      return a;
    }
    const struct ShortDecimal decimal =
        decimal_from_float(a, function == kFloat4ToNumeric ? 6 : 15);
    const int32_t places = function == kFloatRoundTo ? exponent : (int32_t)dropped_digits;
    const int32_t shift = decimal.exponent + places;
    if (function == kFloatRoundTo && shift >= 0 && decimal.digits != 0) return a;
    a = decimal.digits;
    dropped_digits = shift < 0 ? -shift : 0;
    added_zeros = shift < 0 ? 0 : shift;
  }
  if (function <= kFloatRoundTo) {
    const uint32_t mode =
        function == kExactRescale ? argument_byte(argument, 3) : (uint32_t)kRoundHalfAway;
    const struct Unchecked rescaled = exact_rescale(a, dropped_digits, added_zeros, mode);
    if (!gives_float) return check_bound(rescaled, argument_byte(argument, 0), error);
    a = rescaled.value;
    exponent = -exponent;
  }
  return float_from_decimal(a, exponent, function == kExactToFloat4);
}

SHARED_FUNCTION int64_t apply_float_bits_function(uint32_t function, int32_t argument, int64_t a,
                                                  uint32_t* error) {
  if (function == kFloatNarrow) return a;
  if (function == kFloatSign) return a == 0 || a == kOrderedNan ? 0 : with_sign(kOrderedOne, a < 0);
  if (function == kFloatNegate || function == kFloatAbs) {
    return with_sign(magnitude_of(a), function == kFloatNegate && a > 0 && a != kOrderedNan);
  }
  const uint32_t toward_zero = a < 0 ? kRoundUp : kRoundDown;
  const int64_t whole = float_round_to_unit(
      a, 0, function == kFloatToIntervalPart ? toward_zero : argument_byte(argument, 1));
  if (function == kFloatToWhole) return whole;
  if (function == kFloatToIntervalPart) {
    return check_interval_part(exact_from_whole_float(whole), error);
  }
  return check_bound(exact_from_whole_float(whole), argument_byte(argument, 0), error);
}

SHARED_FUNCTION int64_t apply_calendar_function(uint32_t function, uint32_t option, int64_t a,
                                                int64_t b, uint32_t* error) {
  if (function == kDateAddDays) return date_add_days(a, b, error);
  if (function == kDateToTimestamp) return timestamp_from_date(a, option != 0, error);
  if (function == kTimestampToDate) return date_from_timestamp(a);
  if (function == kTimestampDifference) return timestamp_difference(a, b, error);
  if (function == kTimestampAge) return timestamp_age(a, b, option != 0, error);
  if (function == kTimestampTimeOfDay) return timestamp_time_of_day(a, error);
  if (function == kTimestampFold) return timestamp_fold(a, b);
  if (!timestamp_is_finite(a)) {
    if (function == kTimestampIfFinite) *error |= kResultIsNull;
    return a;
  }
  if (function == kTimestampIfFinite) return a;
  if (function == kTimestampAddMicros) return timestamp_add_micros(a, b, option != 0, error);
  if (function == kTimestampFloor || function == kTimestampTruncateAtOffset) {
    const bool has_offset = function == kTimestampTruncateAtOffset;
    const int64_t unit = !has_offset ? b : option == kPartHour ? kMicrosPerHour : kMicrosPerMinute;
    return timestamp_floor(a, unit > 0 ? unit : 1, has_offset ? b : 0, error);
  }
  if (function == kTimestampAddMonths) return timestamp_add_months(a, b, error);
  return timestamp_truncate(a, option, error);
}

#if HAS_FP64
// PostgreSQL counts from 2000, which decides how the microseconds are rounded.
SHARED_FUNCTION int64_t timestamp_from_seconds(int64_t seconds, uint32_t* error) {
  if (magnitude_of(seconds) == (uint64_t)kOrderedInfinity) {
    return seconds < 0 ? ~kInfiniteTimestamp : kInfiniteTimestamp;
  }
  const double micros = (double_from_ordered(seconds) - 946684800.0) * 1000000.0;
  const struct Unchecked whole = exact_from_whole_float(
      float_round_to_unit(ordered_from_bits(bits_from_double(micros)), 0, kRoundHalfEven));
  const struct Unchecked sum = exact_add(whole.value, 946684800 * kMicrosPerSecond);
  return check_timestamp(unchecked(sum.value, whole.wrapped || sum.wrapped), error);
}
#endif

// Applies a RowFunctionCode to `a` and, if it takes two values, `b`. ORs RowError bits into *error.
SHARED_FUNCTION int64_t apply_function(uint32_t function, int32_t argument, int64_t a, int64_t b,
                                       uint32_t* error) {
  int64_t result = 0;
  if (function < kExactRescale) {
    result = check_bound(apply_exact_function(function, argument_byte(argument, 1), a, b, error),
                         argument_byte(argument, 0), error);
  } else if (function < kFloatToInteger) {
    result = apply_conversion(function, argument, a, error);
  } else if (function < kDateAddDays) {
    result = apply_float_bits_function(function, argument, a, error);
  } else if (function < kFloatAdd) {
    result = apply_calendar_function(function, argument_byte(argument, 1), a, b, error);
#if HAS_FP64
  } else if (function == kFloatToTimestamp) {
    result = timestamp_from_seconds(a, error);
  } else if (function == kFloatAdd || function == kFloat4Add) {
    result = float_add(a, b, error);
  } else if (function == kFloatSubtract || function == kFloat4Subtract) {
    result = float_subtract(a, b, error);
  } else if (function == kFloatMultiply || function == kFloat4Multiply) {
    result = float_multiply(a, b, error);
  } else {
    result = float_divide(a, b, error);
    if (function == kFloatBucket) result = float_bucket(result, error);
#endif
  }
  // A double has over twice a float's bits, so rounding float4 arithmetic twice changes nothing.
  const bool gives_float4 =
      function == kExactToFloat4 || function == kFloatNarrow || function >= kFloat4Add;
  return gives_float4 ? float_narrow(result, error) : result;
}

SHARED_END

#endif  // GPUAGG_KERNELS_FUNCTIONS_ROW_FUNCTIONS_H_
