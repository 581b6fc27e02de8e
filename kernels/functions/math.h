// The *math functions*: square roots, powers, logarithms and exponentials of float8s, with
// PostgreSQL's special cases and errors. They are called as row functions are (row_functions.h),
// but have an instruction of their own, so that the lean kernel can leave them out.
//
// Drivers' built-ins differ in their last bits, so these use only integer arithmetic, and need no
// fp64. A number in "Qn" is an integer that counts units of 2^-n. Each result is worked out to at
// least 63 bits and then rounded once. So it is exact wherever a float8 can hold the true value.
#ifndef GPUAGG_KERNELS_FUNCTIONS_MATH_H_
#define GPUAGG_KERNELS_FUNCTIONS_MATH_H_

#include "kernels/abi/portable.h"
#include "kernels/abi/row_error.h"
#include "kernels/functions/floats.h"
#include "kernels/functions/math_tables.h"
#include "kernels/functions/wide.h"

SHARED_BEGIN

// These are above every RowFunctionCode.
enum MathFunctionCode {
  kFirstMathFunction = 256,
  kMathSqrt = kFirstMathFunction,
  kMathPower,
  kMathExp,
  kMathLn,
  kMathLog10,
};

// In this file a Wide is unsigned, unless a comment says otherwise.
SHARED_FUNCTION struct Wide fixed_add(struct Wide a, struct Wide b) {
  const uint64_t low = a.low + b.low;
  return wide_of(low, a.high + b.high + (low < a.low ? 1 : 0));
}

SHARED_FUNCTION struct Wide product_of_words(uint64_t a, uint64_t b) {
  return wide_of(a * b, multiply_high(a, b));
}

// The high half of the product, too low by less than 3.
SHARED_FUNCTION struct Wide fixed_multiply(struct Wide a, struct Wide b) {
  const struct Wide top = product_of_words(a.high, b.high);
  return fixed_add(fixed_add(top, wide_of(multiply_high(a.high, b.low), 0)),
                   wide_of(multiply_high(a.low, b.high), 0));
}

// REQUIRES: `bits` is from 0 to 63.
SHARED_FUNCTION struct Wide fixed_shift_left(struct Wide a, int32_t bits) {
  return wide_of(a.low << bits, a.high << bits | a.low >> 1 >> (63 - bits));
}

// REQUIRES: `bits` is positive.
SHARED_FUNCTION struct Wide fixed_shift_right(struct Wide a, int32_t bits) {
  if (bits >= 64) return wide_of(bits < 128 ? a.high >> (bits - 64) : 0, 0);
  return wide_of(a.low >> bits | a.high << (64 - bits), a.high >> bits);
}

// mantissa * 2^exponent, where the mantissa is in Q127 and has its top bit set. It is never zero.
struct Float128 {
  struct Wide mantissa;
  int32_t exponent;
  bool negative;
};

// REQUIRES: the magnitude, which is in Q(`point`), is not zero.
SHARED_FUNCTION struct Float128 float128_of(struct Wide magnitude, int32_t point, bool negative) {
  const bool is_short = magnitude.high == 0;
  if (is_short) magnitude = wide_of(0, magnitude.low);
  const int32_t zeros = leading_zeros(magnitude.high | 1);
  const struct Float128 result = {fixed_shift_left(magnitude, zeros),
                                  (is_short ? 63 : 127) - zeros - point, negative};
  return result;
}

// REQUIRES: the float is finite and not zero.
SHARED_FUNCTION struct Float128 float128_from_float(int64_t x) {
  const bool is_denormal = float_exponent(x) == -1023;
  return float128_of(wide_of(is_denormal ? magnitude_of(x) : float_mantissa(x), 0),
                     is_denormal ? 1074 : 52 - float_exponent(x), x < 0);
}

SHARED_FUNCTION struct Float128 float128_multiply(struct Float128 a, struct Float128 b) {
  return float128_of(fixed_multiply(a.mantissa, b.mantissa), 126 - a.exponent - b.exponent,
                     a.negative != b.negative);
}

// The nearest float8.
SHARED_FUNCTION int64_t float_from_float128(struct Float128 x, uint32_t* error) {
  const int32_t exponent = x.exponent < -1022 ? -1022 : x.exponent;
  const int32_t dropped_bits = 10 + exponent - x.exponent;
  uint64_t magnitude = exponent > 1023 ? kOrderedInfinity : 0;
  if (exponent <= 1023 && dropped_bits < 64) {
    // The lowest bit stands for all that are below it.
    const uint64_t bits = x.mantissa.high >> 1 | ((x.mantissa.high & 1) | x.mantissa.low ? 1 : 0);
    const uint64_t unit = 1UL << dropped_bits, kept = bits >> dropped_bits;
    const bool away = rounds_away(kept, bits & (unit - 1), unit, false, kRoundHalfEven);
    magnitude = float_from_parts(kept + (away ? 1 : 0), exponent, false);
  }
  if (magnitude == (uint64_t)kOrderedInfinity) *error |= kFloatOverflow;
  if (magnitude == 0) *error |= kFloatUnderflow;
  return with_sign(magnitude, x.negative);
}

// log2 |x|. A reciprocal from a table takes the mantissa to 1 + z, exactly, with z about 2^-8 at
// most. A short series then gives ln(1 + z). REQUIRES: |x| is not 1.
SHARED_FUNCTION struct Float128 float128_log2(struct Float128 x) {
  const uint64_t mantissa = x.mantissa.high >> 11;  // Q52
  const uint32_t step = (uint32_t)((mantissa >> 44) + 1) / 2 - 128;
  const int64_t signed_z = (int64_t)(mantissa * reciprocal_of_step(step) << 1);  // Q64
  const uint64_t z = magnitude_of(signed_z);
  const bool is_below = signed_z < 0;

  // ln(1 + z) is z - z^2 (1/2 - z (1/3 - z (1/4 - ...))). These are magnitudes.
  uint64_t tail = kLogSeries[0];
  for (int32_t i = 1; i < 8; ++i) {
    tail = kLogSeries[i] + (uint64_t)with_sign(multiply_high(z, tail), !is_below);
  }
  const struct Wide factor =
      fixed_add(wide_of(0, 1UL << 63), wide_negated_if(!is_below, product_of_words(z, tail)));
  const struct Wide rest = fixed_multiply(product_of_words(z, z), factor);
  const struct Wide ln = fixed_add(wide_of(0, z), wide_negated_if(!is_below, rest));  // Q128
  const struct Wide series = fixed_multiply(fixed_shift_left(ln, 7), kLog2OfE);       // Q134

  // The last step is the first of the next power of two. So near 1, the series is all there is.
  const int32_t whole = x.exponent + (int32_t)(step / 128);
  if (whole == 0 && step % 128 == 0) return float128_of(series, 134, is_below);
  const struct Wide sum =  // signed Q116
      fixed_add(fixed_add(wide_of(0, (uint64_t)(int64_t)whole << 52), kLog2OfStep[step % 128]),
                wide_negated_if(is_below, fixed_shift_right(series, 18)));
  return float128_of(wide_negated_if(wide_is_negative(sum), sum), 116, wide_is_negative(sum));
}

// 2^x. A table serves the first seven bits of the fraction, and a short series the rest.
SHARED_FUNCTION struct Float128 float128_exp2(struct Float128 x) {
  // From 2^11 on, any result is as far out of range as any other.
  if (x.exponent > 10) return float128_of(wide_of(1, 0), x.negative ? 2048 : -2048, false);
  const struct Wide fixed =  // signed Q116
      wide_negated_if(x.negative, fixed_shift_right(x.mantissa, 11 - x.exponent));
  const struct Wide fraction = wide_of(fixed.low, fixed.high & ((1UL << 45) - 1));
  const struct Wide r = fixed_multiply(fixed_shift_left(fraction, 12), kLnOf2);  // Q128

  // e^r - 1 is r + r^2 (1/2! + r (1/3! + ...)).
  uint64_t tail = kExpSeries[0];
  for (int32_t i = 1; i < 7; ++i) tail = kExpSeries[i] + multiply_high(r.high, tail);
  const struct Wide growth = fixed_add(r, fixed_multiply(fixed_multiply(r, r), wide_of(0, tail)));
  // Every step rounds down, so the sum stays below 2.
  const struct Wide base = kExp2OfStep[fixed.high >> 45 & 127];
  const struct Float128 power = {fixed_add(base, fixed_multiply(base, growth)),
                                 (int32_t)((int64_t)fixed.high >> 52), false};
  return power;
}

// Correctly rounded. Newton's method finds 1 / sqrt(x), and the remainder settles the last bit.
SHARED_FUNCTION int64_t float_from_root(struct Float128 x) {
  const uint64_t square = x.mantissa.high >> (x.exponent & 1 ? 0 : 1);  // Q62, from 1 to 4
  // In Q63. 1.0664 - 0.1523 * square is within 9%.
  uint64_t inverse = (0x888UL << 52) - multiply_high(square, 0x4eUL << 56);
  for (int32_t i = 0; i < 5; ++i) {
    const uint64_t nearly_one = multiply_high(multiply_high(square, inverse), inverse) << 2;  // Q62
    inverse = multiply_high(inverse, (3UL << 62) - nearly_one) << 1;
  }
  const uint64_t root = multiply_high(square, inverse) >> 9;  // Q52
  const bool is_low = (int64_t)((square << 42) - root * root) > (int64_t)root;
  return float_from_parts(root + (is_low ? 1 : 0), x.exponent >> 1, false);
}

SHARED_FUNCTION bool float_is_odd(int64_t x) {
  const int32_t exponent = float_exponent(x);
  return exponent >= 0 && exponent <= 52 && (float_mantissa(x) >> (52 - exponent) & 1) != 0;
}

// Sets *result, and returns true, unless x^y needs a logarithm.
SHARED_FUNCTION bool find_special_power(int64_t x, int64_t y, int64_t* result, uint32_t* error) {
  *result = kOrderedOne;
  if (y == 0 || x == kOrderedOne) return true;
  *result = kOrderedNan;
  if (x == kOrderedNan || y == kOrderedNan) return true;
  if (x == 0 && y < 0) *error |= kZeroToNegativePower;
  if (x < 0 && float_round_to_unit(y, 0, kRoundDown) != y) *error |= kComplexPower;
  const bool grows = (magnitude_of(x) > (uint64_t)kOrderedOne) == (y > 0);
  const int64_t limit = x == -kOrderedOne ? kOrderedOne : grows ? kOrderedInfinity : 0;
  *result = x < 0 && float_is_odd(y) ? -limit : limit;
  return *error != 0 || x == 0 || x == -kOrderedOne || !float_is_finite(x) || !float_is_finite(y);
}

// The same, for the functions of one argument.
SHARED_FUNCTION bool find_special_value(uint32_t function, int64_t x, int64_t* result,
                                        uint32_t* error) {
  *result = x;
  if (function == kMathExp) {
    if (x <= 0) *result = x == 0 ? kOrderedOne : 0;
  } else if (function == kMathSqrt) {
    if (x < 0) *error |= kRootOfNegative;
  } else if (x <= 0) {
    *error |= x == 0 ? kLogarithmOfZero : kLogarithmOfNegative;
  } else if (x == kOrderedOne) {
    *result = 0;
    return true;
  }
  return *error != 0 || x == 0 || !float_is_finite(x);
}

// Applies a MathFunctionCode to `x` and, for a power, `y`. Sets RowError bits in *error, which
// must start as 0. The functions form one pipeline, so that a kernel has one copy of each step.
SHARED_OUTLINED int64_t apply_math_function(uint32_t function, int64_t x, int64_t y,
                                            uint32_t* error) {
  const bool is_power = function == kMathPower;
  int64_t special = 0;
  if (is_power ? find_special_power(x, y, &special, error)
               : find_special_value(function, x, &special, error)) {
    return special;
  }
  const int64_t doubling = 1L << 52;  // of a float in ordered form
  struct Float128 value = float128_from_float(x);
  if (function == kMathSqrt || (is_power && y == kOrderedOne - doubling)) {
    return float_from_root(value);
  }
  if (is_power && y == kOrderedOne + doubling) {
    return float_from_float128(float128_multiply(value, value), error);
  }
  if (function != kMathExp) value = float128_log2(value);
  const struct Float128 factor = is_power               ? float128_from_float(y)
                                 : function == kMathExp ? float128_of(kLog2OfE, 127, false)
                                 : function == kMathLn  ? float128_of(kLnOf2, 128, false)
                                                        : float128_of(kLog10Of2, 129, false);
  value = float128_multiply(value, factor);
  if (is_power || function == kMathExp) {
    value = float128_exp2(value);
    value.negative = is_power && x < 0 && float_is_odd(y);
  }
  return float_from_float128(value, error);
}

SHARED_END

#endif  // GPUAGG_KERNELS_FUNCTIONS_MATH_H_
