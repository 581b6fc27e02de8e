// Floats in ordered form: see kernels/abi/ordered_float.h. Only the four arithmetic operators need
// fp64. The other functions work on the bits.
#ifndef GPUAGG_KERNELS_FUNCTIONS_FLOATS_H_
#define GPUAGG_KERNELS_FUNCTIONS_FLOATS_H_

#include "kernels/abi/ordered_float.h"
#include "kernels/abi/portable.h"
#include "kernels/abi/row_error.h"
#include "kernels/functions/integers.h"

SHARED_BEGIN

SHARED_FUNCTION bool float_is_finite(int64_t ordered) {
  return magnitude_of(ordered) < (uint64_t)kOrderedInfinity;
}

// A normal float's magnitude is float_mantissa() * 2^(float_exponent() - 52).
SHARED_FUNCTION int32_t float_exponent(int64_t ordered) {
  return (int32_t)(magnitude_of(ordered) >> 52) - 1023;
}

SHARED_FUNCTION uint64_t float_mantissa(int64_t ordered) {
  return (magnitude_of(ordered) & 0xfffffffffffffUL) | 0x10000000000000UL;
}

// REQUIRES: the mantissa is from 2^52 to 2^53 inclusive: its top bit carries into the exponent.
SHARED_FUNCTION int64_t float_from_parts(uint64_t mantissa, int32_t exponent, bool negative) {
  return with_sign(((uint64_t)(exponent + 1022) << 52) + mantissa, negative);
}

SHARED_FUNCTION int64_t ordered_from_float4_bits(uint32_t bits) {
  const uint64_t magnitude = bits & 0x7fffffffU;
  const bool negative = (bits >> 31) != 0;
  if (magnitude > 0x7f800000U) return kOrderedNan;
  if (magnitude == 0x7f800000U) return with_sign(kOrderedInfinity, negative);
  if (magnitude >= 0x800000U) return with_sign((magnitude << 29) + (896UL << 52), negative);
  if (magnitude == 0) return 0;
  const int32_t shift = leading_zeros(magnitude) - 11;
  return float_from_parts(magnitude << shift, -97 - shift, negative);
}

// Rounds a finite float to a multiple of 2^unit_exponent, for unit_exponent above -1000.
SHARED_FUNCTION int64_t float_round_to_unit(int64_t ordered, int32_t unit_exponent, uint32_t mode) {
  const int32_t exponent = float_exponent(ordered);
  const int32_t dropped_bits = unit_exponent + 52 - exponent;
  if (dropped_bits <= 0 || ordered == 0) return ordered;
  const int32_t shift = dropped_bits < 54 ? dropped_bits : 54;
  const uint64_t unit = 1UL << shift;
  const uint64_t mantissa = float_mantissa(ordered);
  const uint64_t kept = mantissa >> shift;
  const bool away = rounds_away(kept, mantissa & (unit - 1), unit, ordered < 0, mode);
  if (kept == 0) return away ? float_from_parts(1UL << 52, unit_exponent, ordered < 0) : 0;
  return float_from_parts((kept + (away ? 1 : 0)) << shift, exponent, ordered < 0);
}

// Rounds to the nearest float4.
SHARED_FUNCTION int64_t float_narrow(int64_t ordered, uint32_t* error) {
  if (!float_is_finite(ordered)) return ordered;
  const int32_t exponent = float_exponent(ordered);
  const int64_t narrow =
      float_round_to_unit(ordered, (exponent > -126 ? exponent : -126) - 23, kRoundHalfEven);
  if (float_exponent(narrow) > 127) *error |= kFloatOverflow;
  if (narrow == 0 && ordered != 0) *error |= kFloatUnderflow;
  return narrow;
}

// REQUIRES: the argument is a whole number, NaN or infinite.
SHARED_FUNCTION struct Unchecked exact_from_whole_float(int64_t ordered) {
  const int32_t exponent = float_exponent(ordered);
  if (exponent < 0 || exponent > 63) return unchecked(0, exponent > 63);
  return exact_from_magnitude((float_mantissa(ordered) << 11) >> (63 - exponent), ordered < 0);
}

#if HAS_FP64

SHARED_FUNCTION double double_from_ordered(int64_t ordered) {
  return double_from_bits(bits_from_ordered(ordered));
}

// Puts a result in ordered form. It has overflowed if it is not finite though both arguments are.
SHARED_FUNCTION int64_t float_result(double number, int64_t a, int64_t b, uint32_t* error) {
  const int64_t result = ordered_from_bits(bits_from_double(number));
  if (!float_is_finite(result) && float_is_finite(a) && float_is_finite(b)) {
    *error |= kFloatOverflow;
  }
  return result;
}

SHARED_FUNCTION int64_t float_add(int64_t a, int64_t b, uint32_t* error) {
  return float_result(double_from_ordered(a) + double_from_ordered(b), a, b, error);
}

SHARED_FUNCTION int64_t float_subtract(int64_t a, int64_t b, uint32_t* error) {
  return float_result(double_from_ordered(a) - double_from_ordered(b), a, b, error);
}

SHARED_FUNCTION int64_t float_multiply(int64_t a, int64_t b, uint32_t* error) {
  const int64_t result = float_result(double_from_ordered(a) * double_from_ordered(b), a, b, error);
  if (result == 0 && a != 0 && b != 0) *error |= kFloatUnderflow;
  return result;
}

SHARED_FUNCTION int64_t float_divide(int64_t a, int64_t b, uint32_t* error) {
  if (b == 0) {
    if (a != kOrderedNan) *error |= kDivisionByZero;
    return kOrderedNan;
  }
  const int64_t result = float_result(double_from_ordered(a) / double_from_ordered(b), a, b, error);
  if (result == 0 && a != 0 && float_is_finite(b)) *error |= kFloatUnderflow;
  return result;
}

// The last step of width_bucket(), after float_divide(): the whole part of the quotient plus one.
SHARED_FUNCTION int64_t float_bucket(int64_t quotient, uint32_t* error) {
  *error &= ~(uint32_t)kFloatUnderflow;
  if (quotient == kOrderedNan) *error |= kBucketOfNan;
  const double bucket = double_from_ordered(quotient) + 1;
  if (bucket >= 1 && bucket < 0x1p31) return (int32_t)bucket;
  if (*error == 0) *error = kInt4OutOfRange;
  return 0;
}

#endif

SHARED_END

#endif  // GPUAGG_KERNELS_FUNCTIONS_FLOATS_H_
