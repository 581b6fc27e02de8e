// Checked 128-bit arithmetic, for wide numerics. OpenCL C has no such type.
#ifndef GPUAGG_KERNELS_FUNCTIONS_WIDE_H_
#define GPUAGG_KERNELS_FUNCTIONS_WIDE_H_

#include "kernels/abi/portable.h"
#include "kernels/functions/integers.h"

SHARED_BEGIN

// In two's complement.
struct Wide {
  uint64_t low;
  uint64_t high;
};

SHARED_FUNCTION struct Wide wide_of(uint64_t low, uint64_t high) {
  const struct Wide value = {low, high};
  return value;
}

SHARED_FUNCTION bool wide_is_negative(struct Wide a) { return (int64_t)a.high < 0; }

SHARED_FUNCTION struct Wide wide_negated_if(bool negate, struct Wide a) {
  return negate ? wide_of(0 - a.low, ~a.high + (a.low == 0 ? 1 : 0)) : a;
}

SHARED_FUNCTION bool wide_less(struct Wide a, struct Wide b) {
  return a.high == b.high ? a.low < b.low : (int64_t)a.high < (int64_t)b.high;
}

// REQUIRES: the exponent is at most 38.
SHARED_FUNCTION struct Wide wide_power_of_ten(uint32_t exponent) {
  const uint64_t first = power_of_ten(exponent / 2), second = power_of_ten(exponent - exponent / 2);
  return wide_of(first * second, multiply_high(first, second));
}

// Whether the magnitude is below `limit`, which is positive.
SHARED_FUNCTION bool wide_is_within(struct Wide a, struct Wide limit) {
  return wide_less(a, limit) && wide_less(wide_negated_if(true, limit), a);
}

SHARED_FUNCTION struct Wide wide_add(struct Wide a, struct Wide b, bool* overflows) {
  const uint64_t low = a.low + b.low, high = a.high + b.high + (low < a.low ? 1 : 0);
  *overflows = (int64_t)((a.high ^ high) & (b.high ^ high)) < 0;
  return wide_of(low, high);
}

SHARED_FUNCTION struct Wide wide_multiply(struct Wide a, struct Wide b, bool* overflows) {
  const struct Wide x = wide_negated_if(wide_is_negative(a), a);
  const struct Wide y = wide_negated_if(wide_is_negative(b), b);
  // Unless the product overflows, at most one factor has a high word.
  const uint64_t high = x.high | y.high, other = x.high != 0 ? y.low : x.low;
  const uint64_t carried = multiply_high(x.low, y.low), top = carried + high * other;
  *overflows = (x.high != 0 && y.high != 0) || multiply_high(high, other) != 0 || top < carried ||
               (int64_t)top < 0;
  return wide_negated_if(wide_is_negative(a) != wide_is_negative(b), wide_of(x.low * y.low, top));
}

// A word that sorts as the number does, less finely: its sign, its length past 64 bits, and 55
// bits.
SHARED_FUNCTION int64_t wide_prefix(struct Wide a) {
  const struct Wide x = wide_negated_if(wide_is_negative(a), a);
  const int32_t zeros = leading_zeros(x.high | 1);
  const uint64_t first = x.high << zeros | x.low >> 1 >> (63 - zeros);
  return with_sign((uint64_t)(64 - zeros) << 55 | first >> 9, wide_is_negative(a));
}

SHARED_END

#endif  // GPUAGG_KERNELS_FUNCTIONS_WIDE_H_
