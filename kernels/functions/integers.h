// Checked arithmetic on integers, which also serves numerics as their unscaled values.
#ifndef GPUAGG_KERNELS_FUNCTIONS_INTEGERS_H_
#define GPUAGG_KERNELS_FUNCTIONS_INTEGERS_H_

#include "kernels/abi/portable.h"
#include "kernels/abi/row_error.h"

SHARED_BEGIN

// The range that a result must fit. 0 to 18 are a numeric's precision.
enum ResultBound { kBoundInt2 = 19, kBoundInt4, kBoundInt8 };

enum RoundingMode { kRoundHalfAway, kRoundHalfEven, kRoundDown, kRoundUp, kRoundTowardZero };

SHARED_CONSTANT uint64_t kPowersOfTen[20] = {1UL,
                                             10UL,
                                             100UL,
                                             1000UL,
                                             10000UL,
                                             100000UL,
                                             1000000UL,
                                             10000000UL,
                                             100000000UL,
                                             1000000000UL,
                                             10000000000UL,
                                             100000000000UL,
                                             1000000000000UL,
                                             10000000000000UL,
                                             100000000000000UL,
                                             1000000000000000UL,
                                             10000000000000000UL,
                                             100000000000000000UL,
                                             1000000000000000000UL,
                                             10000000000000000000UL};

// Saturates at 10^19, which is beyond every int64.
SHARED_FUNCTION uint64_t power_of_ten(uint32_t exponent) {
  return kPowersOfTen[exponent < 19 ? exponent : 19];
}

SHARED_FUNCTION uint64_t magnitude_of(int64_t value) {
  return value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
}

SHARED_FUNCTION int64_t with_sign(uint64_t magnitude, bool negative) {
  return (int64_t)(negative ? 0 - magnitude : magnitude);
}

// A result that has yet to be checked against its type.
struct Unchecked {
  int64_t value;
  bool wrapped;
};

SHARED_FUNCTION struct Unchecked unchecked(int64_t value, bool wrapped) {
  const struct Unchecked result = {value, wrapped};
  return result;
}

SHARED_FUNCTION int64_t check_bound(struct Unchecked result, uint32_t bound, uint32_t* error) {
  uint64_t highest = 0x7fffffffffffffffUL;
  uint32_t failure = kInt8OutOfRange;
  if (bound < kBoundInt2) {
    highest = power_of_ten(bound) - 1;
    failure = kNumericOverflow;
  } else if (bound == kBoundInt2) {
    highest = 0x7fff;
    failure = kInt2OutOfRange;
  } else if (bound == kBoundInt4) {
    highest = 0x7fffffff;
    failure = kInt4OutOfRange;
  }
  if (result.value < 0 && bound >= kBoundInt2) ++highest;
  if (result.wrapped || magnitude_of(result.value) > highest) *error |= failure;
  return result.value;
}

SHARED_FUNCTION struct Unchecked exact_add(int64_t a, int64_t b) {
  const int64_t sum = (int64_t)((uint64_t)a + (uint64_t)b);
  return unchecked(sum, ((a ^ sum) & (b ^ sum)) < 0);
}

SHARED_FUNCTION struct Unchecked exact_subtract(int64_t a, int64_t b) {
  const int64_t difference = (int64_t)((uint64_t)a - (uint64_t)b);
  return unchecked(difference, ((a ^ b) & (a ^ difference)) < 0);
}

SHARED_FUNCTION struct Unchecked exact_from_magnitude(uint64_t magnitude, bool negative) {
  return unchecked(with_sign(magnitude, negative),
                   magnitude > (negative ? 0x8000000000000000UL : 0x7fffffffffffffffUL));
}

SHARED_FUNCTION struct Unchecked exact_product(uint64_t a, uint64_t b, bool negative) {
  struct Unchecked product = exact_from_magnitude(a * b, negative);
  if (multiply_high(a, b) != 0) product.wrapped = true;
  return product;
}

SHARED_FUNCTION struct Unchecked exact_multiply(int64_t a, int64_t b) {
  return exact_product(magnitude_of(a), magnitude_of(b), (a ^ b) < 0);
}

// The quotient is truncated. Dividing magnitudes cannot trap on the least int64 over -1.
SHARED_FUNCTION struct Unchecked exact_divide(int64_t a, int64_t b, bool wants_remainder,
                                              uint32_t* error) {
  if (b == 0) {
    *error |= kDivisionByZero;
    return unchecked(0, false);
  }
  const uint64_t quotient = magnitude_of(a) / magnitude_of(b);
  return wants_remainder ? exact_from_magnitude(magnitude_of(a) - quotient * magnitude_of(b), a < 0)
                         : exact_from_magnitude(quotient, (a ^ b) < 0);
}

// Shifts an integer of 16, 32 or 64 bits as PostgreSQL does on x86-64 and ARM64: the count is taken
// modulo 64 for the last and 32 for the others, and the bits that leave are lost.
SHARED_FUNCTION int64_t exact_shift(int64_t a, int64_t count, bool is_left, uint32_t bits) {
  count &= bits == 64 ? 63 : 31;
  const uint32_t unused = (64 - bits) & 63;
  return is_left ? (int64_t)((uint64_t)a << count << unused) >> unused : a >> count;
}

// Whether a magnitude of `kept` units and a remainder of `dropped` rounds to one unit more.
SHARED_FUNCTION bool rounds_away(uint64_t kept, uint64_t dropped, uint64_t unit, bool negative,
                                 uint32_t mode) {
  if (mode >= kRoundDown)
    return dropped != 0 && mode == (uint32_t)(negative ? kRoundDown : kRoundUp);
  const uint64_t rest = unit - dropped;
  return dropped > rest || (dropped == rest && (mode == kRoundHalfAway || (kept & 1) != 0));
}

// Rounds off `dropped_digits` decimal digits, then appends `added_zeros`.
SHARED_FUNCTION struct Unchecked exact_rescale(int64_t value, uint32_t dropped_digits,
                                               uint32_t added_zeros, uint32_t mode) {
  uint64_t magnitude = magnitude_of(value);
  if (dropped_digits != 0) {
    const uint64_t unit = power_of_ten(dropped_digits);
    const uint64_t kept = magnitude / unit;
    magnitude = kept + (rounds_away(kept, magnitude - kept * unit, unit, value < 0, mode) ? 1 : 0);
  }
  return exact_product(magnitude, power_of_ten(added_zeros), value < 0);
}

SHARED_END

#endif  // GPUAGG_KERNELS_FUNCTIONS_INTEGERS_H_
