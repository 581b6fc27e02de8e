// Correctly rounded conversions between decimal and binary, in integer arithmetic.
#ifndef GPUAGG_KERNELS_FUNCTIONS_DECIMALS_H_
#define GPUAGG_KERNELS_FUNCTIONS_DECIMALS_H_

#include "kernels/abi/portable.h"
#include "kernels/functions/floats.h"
#include "kernels/functions/integers.h"

SHARED_BEGIN

// 64 bits times 5^55 fit 192. Numeric scales, at most 38, stay within it.
enum { kMaxDecimalExponent = 55 };

// A positive 192-bit number times 2^exponent, with its top bit set.
struct LongFloat {
  uint64_t high;
  uint64_t middle;
  uint64_t low;
  int32_t exponent;
};

// Exactly value * 10^exponent, for a positive value. A negative exponent counts as 0.
SHARED_FUNCTION struct LongFloat long_float_of(uint64_t value, int32_t exponent) {
  struct LongFloat x = {0, 0, value, 0};
  int32_t left = exponent < kMaxDecimalExponent ? exponent : kMaxDecimalExponent;
  for (; left > 0; left -= 19) {
    const int32_t digits = left < 19 ? left : 19;
    const uint64_t fives = power_of_ten(digits) >> digits;
    const uint64_t carry = multiply_high(x.low, fives);
    const uint64_t middle = x.middle * fives + carry;
    x.high = x.high * fives + multiply_high(x.middle, fives) + (middle < carry ? 1 : 0);
    x.middle = middle;
    x.low *= fives;
    x.exponent += digits;
  }
  for (int32_t word = 0; word < 2 && x.high == 0; ++word) {
    x.high = x.middle;
    x.middle = x.low;
    x.low = 0;
    x.exponent -= 64;
  }
  const int32_t shift = leading_zeros(x.high | 1);
  x.high = (x.high << shift) | (x.middle >> 1 >> (63 - shift));
  x.middle = (x.middle << shift) | (x.low >> 1 >> (63 - shift));
  x.low <<= shift;
  x.exponent -= shift;
  return x;
}

// About bits * 2^exponent, with the top bit set. If that is inexact, one of the lowest two bits is
// set, so rounding it to 60 bits or fewer is the same as rounding the exact value.
struct StickyFloat {
  uint64_t bits;
  int32_t exponent;
};

// value * 10^exponent, for a positive value.
SHARED_FUNCTION struct StickyFloat sticky_float_of(uint64_t value, int32_t exponent) {
  struct LongFloat n = long_float_of(value, exponent);
  struct StickyFloat ratio = {n.high | ((n.middle | n.low) != 0 ? 1 : 0), n.exponent + 128};
  if (exponent >= 0) return ratio;

  // Long division, a bit at a time. `carry` is the remainder's 193rd bit.
  const struct LongFloat d = long_float_of(1, -exponent);
  uint64_t quotient = 0;
  bool carry = false;
  ratio.exponent = n.exponent - d.exponent + 1;
  for (; (quotient >> 63) == 0; --ratio.exponent) {
    const bool borrow_middle = n.low < d.low;
    const bool borrow_high = n.middle < d.middle || (n.middle == d.middle && borrow_middle);
    quotient <<= 1;
    if (carry || n.high > d.high || (n.high == d.high && !borrow_high)) {
      n.low -= d.low;
      n.middle -= d.middle + (borrow_middle ? 1 : 0);
      n.high -= d.high + (borrow_high ? 1 : 0);
      quotient |= 1;
    }
    carry = (n.high >> 63) != 0;
    n.high = (n.high << 1) | (n.middle >> 63);
    n.middle = (n.middle << 1) | (n.low >> 63);
    n.low <<= 1;
  }
  ratio.bits = quotient | (carry || (n.high | n.middle | n.low) != 0 ? 1 : 0);
  return ratio;
}

// a * 10^exponent as a float8, rounded once. With `for_float4` the result is instead one that
// float_narrow() turns into the once-rounded float4.
SHARED_FUNCTION int64_t float_from_decimal(int64_t a, int32_t exponent, bool for_float4) {
  if (a == 0) return 0;
  const bool negative = a < 0;
#if HAS_FP64
  // One division is enough if a double holds each side exactly.
  const uint64_t scale = power_of_ten(exponent < 0 ? -exponent : exponent);
  const uint64_t scaled = exponent < 0 ? 1 : magnitude_of(a);
  const uint64_t other = exponent < 0 ? magnitude_of(a) : 1;
  if (multiply_high(scaled, scale) == 0 && (((scaled * scale) | other) >> 53) == 0) {
    const double x = (double)(int64_t)(scaled * scale);
    const double y = (double)(int64_t)other;
    const uint64_t bits = bits_from_double((exponent < 0 ? y : x) / (exponent < 0 ? x : y));
    const bool is_float4_tie = (bits & 0x1fffffffU) == 0x10000000U;
    if (!for_float4 || !is_float4_tie) return with_sign(bits, negative);
  }
#endif
  const struct StickyFloat ratio = sticky_float_of(magnitude_of(a), exponent);
  const uint64_t kept = ratio.bits >> 11;
  const uint64_t dropped = ratio.bits & 0x7ff;
  // Rounding to odd first makes a second rounding, to fewer bits, harmless.
  const bool away = for_float4 ? dropped != 0 && (kept & 1) == 0
                               : rounds_away(kept, dropped, 0x800, negative, kRoundHalfEven);
  return float_from_parts(kept + (away ? 1 : 0), ratio.exponent + 63, negative);
}

// digits * 10^exponent.
struct ShortDecimal {
  int64_t digits;
  int32_t exponent;
};

// Rounds a finite float to 6 or 15 significant digits, as printf does. Sizes that no caller can
// tell apart are merged: below 2^-130 is 0, and from 2^120 up is 10^36.
SHARED_FUNCTION struct ShortDecimal decimal_from_float(int64_t ordered, int32_t significant) {
  const int32_t exponent = float_exponent(ordered);
  struct ShortDecimal decimal = {exponent < 0 ? 0 : 1, 36};
  if (exponent < -130 || exponent >= 120) return decimal;

  // 78913 / 2^18 is log10(2). The estimate leaves `significant` digits, or one more.
  decimal.exponent = ((exponent * 78913) >> 18) + 1 - significant;
  const struct StickyFloat scaled = sticky_float_of(float_mantissa(ordered), -decimal.exponent);
  const int32_t fraction_bits = 52 - exponent - scaled.exponent;
  uint64_t kept = scaled.bits >> fraction_bits;
  uint64_t unit = 1UL << fraction_bits;
  if (kept >= power_of_ten(significant)) {
    kept /= 10;
    unit *= 10;
    ++decimal.exponent;
  }
  const bool away = rounds_away(kept, scaled.bits - kept * unit, unit, false, kRoundHalfEven);
  decimal.digits = with_sign(kept + (away ? 1 : 0), ordered < 0);
  return decimal;
}

SHARED_END

#endif  // GPUAGG_KERNELS_FUNCTIONS_DECIMALS_H_
