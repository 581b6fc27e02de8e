// PostgreSQL's arithmetic on numerics of any scale, digit for digit. Devices and the host share it.
//
// A Decimal is a number while it is being worked on. It is unpacked from any NumberForm, may grow
// well past what a Numeric holds, and is checked when it is packed again.
#ifndef GPUAGG_KERNELS_FUNCTIONS_UNCONSTRAINED_H_
#define GPUAGG_KERNELS_FUNCTIONS_UNCONSTRAINED_H_

#include "kernels/abi/numeric.h"
#include "kernels/abi/portable.h"
#include "kernels/functions/integers.h"
#include "kernels/functions/naturals.h"

SHARED_BEGIN

// The scales are as in a Numeric.
struct Decimal {
  struct Natural magnitude;
  bool negative;  // may be set for zero
  int32_t scale;
  int32_t display_scale;
};

SHARED_FUNCTION int32_t greater_of(int32_t a, int32_t b) { return a > b ? a : b; }

SHARED_FUNCTION int32_t decimal_sign(const struct Decimal* x) {
  return x->magnitude.size == 0 ? 0 : x->negative ? -1 : 1;
}

// Appends zeros until `x` has at least this scale.
SHARED_FUNCTION void decimal_raise_scale(struct Decimal* x, int32_t scale) {
  if (scale <= x->scale) return;
  natural_scale(&x->magnitude, scale - x->scale, scale - x->scale);
  x->scale = scale;
}

SHARED_FUNCTION void decimal_align(struct Decimal* a, struct Decimal* b) {
  decimal_raise_scale(a->scale < b->scale ? a : b, greater_of(a->scale, b->scale));
}

SHARED_OUTLINED void decimal_drop_zeros(struct Decimal* x) {
  if (x->magnitude.size == 0) x->scale = 0;
  // 10^n divides only a number that 2^n does, which rules most divisions out.
  for (int32_t digits = 8; digits > 0 && x->magnitude.size > 0;) {
    const uint32_t unit = (uint32_t)power_of_ten(digits);
    if (x->magnitude.limbs[0] % (1U << digits) == 0) {
      const uint32_t rest = natural_divide_by_limb(&x->magnitude, unit);
      if (rest == 0) {
        x->scale -= digits;
        continue;
      }
      natural_multiply_add(&x->magnitude, unit, rest);
    }
    digits /= 2;
  }
}

// Orders two numbers: -1, 0 or 1. It may raise the scale of either.
SHARED_FUNCTION int32_t decimal_compare(struct Decimal* a, struct Decimal* b) {
  const int32_t sign = decimal_sign(a);
  if (sign != decimal_sign(b)) return sign < decimal_sign(b) ? -1 : 1;
  decimal_align(a, b);
  if (a->magnitude.overflowed) return sign;
  return b->magnitude.overflowed ? -sign : sign * natural_compare(&a->magnitude, &b->magnitude);
}

// The functions of two numbers leave their result in `a`, and may change `b`.
SHARED_FUNCTION void decimal_add(struct Decimal* a, struct Decimal* b) {
  decimal_align(a, b);
  a->magnitude.overflowed |= b->magnitude.overflowed;
  a->display_scale = greater_of(a->display_scale, b->display_scale);
  if (a->negative == b->negative) {
    natural_add(&a->magnitude, &b->magnitude);
  } else if (natural_distance(&a->magnitude, &b->magnitude)) {
    a->negative = b->negative;
  }
}

SHARED_FUNCTION void decimal_multiply(struct Decimal* a, const struct Decimal* b) {
  natural_multiply(&a->magnitude, &b->magnitude);
  a->negative = a->negative != b->negative;
  a->scale += b->scale;
  a->display_scale += b->display_scale;
}

// PostgreSQL holds a numeric as groups of four digits, aligned at the point. This gives the first
// group that is not zero, and its place: 0 for the units.
SHARED_FUNCTION uint64_t decimal_first_group(const struct Decimal* x, int32_t* place) {
  *place = 0;
  if (x->magnitude.size == 0) return 0;
  const struct LeadingDigits leading = natural_leading_digits(&x->magnitude);
  const int32_t exponent = leading.total - 1 - x->scale;
  *place = exponent >> 2;
  return first_digits(leading, (exponent & 3) + 1);
}

// The scale that PostgreSQL gives a quotient: enough for 16 significant digits, by an estimate from
// the first groups, and no less than either operand's.
SHARED_FUNCTION int32_t quotient_scale(const struct Decimal* a, const struct Decimal* b) {
  int32_t a_place = 0, b_place = 0;
  const uint64_t a_group = decimal_first_group(a, &a_place);
  const uint64_t b_group = decimal_first_group(b, &b_place);
  const int32_t place = a_place - b_place - (a_group <= b_group ? 1 : 0);
  const int32_t scale = greater_of(16 - 4 * place, greater_of(a->display_scale, b->display_scale));
  return scale < kMaxDisplayScale ? scale : kMaxDisplayScale;
}

// Gives the quotient or the remainder. REQUIRES: `b` is not zero.
SHARED_FUNCTION void decimal_divide(struct Decimal* a, struct Decimal* b, bool wants_remainder) {
  const int32_t scale = wants_remainder ? 0 : quotient_scale(a, b);
  b->scale += scale;
  decimal_align(a, b);
  struct Natural rest;
  natural_divide(&a->magnitude, &b->magnitude, &rest);
  if (wants_remainder) {
    rest.overflowed = a->magnitude.overflowed;
    natural_copy(&a->magnitude, &rest);
    a->display_scale = greater_of(a->display_scale, b->display_scale);
    return;
  }
  natural_multiply_add(&rest, 2, 0);
  if (natural_compare(&rest, &b->magnitude) >= 0) natural_multiply_add(&a->magnitude, 1, 1);
  a->negative = a->negative != b->negative;
  a->scale = a->display_scale = scale;
}

// REQUIRES: `mode` is kRoundHalfAway, kRoundDown or kRoundUp.
SHARED_OUTLINED void decimal_round(struct Decimal* x, int32_t places, uint32_t mode) {
  x->display_scale = greater_of(places, 0);
  uint32_t unit = 1, rest = 0;
  bool is_exact = true;
  while (x->scale > places) {
    const int32_t digits = x->scale - places < kDigitsPerLimb ? x->scale - places : kDigitsPerLimb;
    unit = (uint32_t)power_of_ten(digits);
    rest = natural_divide_by_limb(&x->magnitude, unit);
    is_exact &= rest == 0;
    x->scale -= digits;
  }
  const bool away = mode == kRoundHalfAway ? rest >= unit - rest
                                           : !is_exact && x->negative == (mode == kRoundDown);
  if (away) natural_multiply_add(&x->magnitude, 1, 1);
}

// A word that sorts as the number does, less finely: its sign, its exponent and its first 15
// digits.
SHARED_FUNCTION int64_t decimal_prefix(const struct Decimal* x) {
  if (x->magnitude.size == 0) return 0;
  const struct LeadingDigits leading = natural_leading_digits(&x->magnitude);
  const uint64_t digits = first_digits(leading, 15);
  return with_sign((uint64_t)(leading.total - x->scale + 2048) << 50 | digits, x->negative);
}

SHARED_END

#endif  // GPUAGG_KERNELS_FUNCTIONS_UNCONSTRAINED_H_
