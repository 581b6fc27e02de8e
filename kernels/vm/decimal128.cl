// The functions that need an integer division, a row at a time, on numerics of up to two words.
//
// They take the rows that kernels/vm/numeric_tiles.cl leaves, and give the values and display
// scales of kernels/functions/unconstrained.h. A function that returns false has met a number that
// is too long, or an error. It has then stored nothing, and the row is left to the general code.
#ifndef GPUAGG_KERNELS_VM_DECIMAL128_CL_
#define GPUAGG_KERNELS_VM_DECIMAL128_CL_

#include "kernels/abi/numeric.h"
#include "kernels/functions/numeric_functions.h"
#include "kernels/functions/wide.h"
#include "kernels/vm/machine.cl"
#include "kernels/vm/numeric_tiles.cl"

// The scales are as in a Numeric.
struct Decimal128 {
  struct Wide magnitude;  // below 2^127
  bool negative;          // may be set for zero
  int scale;
  int display_scale;
};

// Divides `*rest` * 2^32 + `next`, and leaves the remainder in `*rest`. `reciprocal` is
// (2^64 - 1) / divisor. REQUIRES: *rest < divisor < 2^32, or else *rest is 0.
INLINE ulong short_division_step(ulong* rest, ulong next, ulong divisor, ulong reciprocal) {
  const ulong dividend = *rest << 32 | next, guess = multiply_high(dividend, reciprocal);
  const ulong left = dividend - guess * divisor;
  // The guess is too small by at most one.
  *rest = left >= divisor ? left - divisor : left;
  return guess + (left >= divisor ? 1 : 0);
}

// The same for a divisor whose top bit is set, by Knuth's algorithm D. REQUIRES: *rest < divisor.
INLINE ulong long_division_step(ulong* rest, ulong next, ulong divisor) {
  ulong guess = *rest / (divisor >> 32);
  if (guess > 0xffffffffU) guess = 0xffffffffU;
  const ulong low = *rest << 32 | next, product = guess * divisor;
  ulong high = (*rest >> 32) - multiply_high(guess, divisor) - (low < product ? 1 : 0);
  *rest = low - product;
  // The guess is too large by at most two.
  for (int i = 0; i < 2; ++i) {
    const ulong is_over = high >> 63, added = divisor & (0 - is_over);
    guess -= is_over;
    *rest += added;
    high += *rest < added ? 1 : 0;
  }
  return guess;
}

// Returns the remainder. REQUIRES: the divisor is not zero.
INLINE ulong divide_magnitude(struct Wide* x, ulong divisor) {
  ulong rest = 0;
  if (divisor >> 32 == 0) {
    const ulong reciprocal = ~0UL / divisor;
    x->high = short_division_step(&rest, x->high, divisor, reciprocal);
    const ulong middle = short_division_step(&rest, x->low >> 32, divisor, reciprocal);
    x->low = middle << 32 | short_division_step(&rest, (uint)x->low, divisor, reciprocal);
    return rest;
  }
  const ulong high = x->high < divisor ? 0 : x->high / divisor;
  const int shift = leading_zeros(divisor);
  const ulong low = x->low << shift;
  rest = (x->high - high * divisor) << shift | x->low >> 1 >> (63 - shift);
  const ulong middle = long_division_step(&rest, low >> 32, divisor << shift);
  *x = wide_of(middle << 32 | long_division_step(&rest, (uint)low, divisor << shift), high);
  return rest >> shift;
}

INLINE void increment_if(bool condition, struct Wide* x) {
  x->low += condition;
  x->high += condition & (x->low == 0);
}

// Reads a number that is not a float. Here and below, `words` is the row's first temporary.
INLINE bool decimal128_unpack(struct Decimal128* x, const long* words, struct NumberSlot slot) {
  const int count = mantissa_words(slot);
  words += slot.temporary * TILE_ROWS;
  const long high = count > 1 ? words[TILE_ROWS] : words[0] >> 63;
  x->negative = high < 0;
  x->magnitude = wide_negated_if(x->negative, wide_of(words[0], high));
  bool fits = !wide_is_negative(x->magnitude);
  for (int i = 2; i < count && fits; ++i) fits = words[i * TILE_ROWS] == high >> 63;
  const bool has_scales = slot.form == kUnconstrainedForm;
  x->scale = has_scales ? scale_in(words[count * TILE_ROWS]) : slot.scale;
  x->display_scale = has_scales ? display_scale_in(words[count * TILE_ROWS]) : slot.scale;
  return fits;
}

// Appends zeros until `x` has at least this scale.
INLINE bool decimal128_raise_scale(struct Decimal128* x, int scale) {
  const int zeros = scale - x->scale;
  if (zeros <= 0) return true;
  x->scale = scale;
  bool overflows = zeros > kMaxWideExponent;
  if (!overflows) x->magnitude = wide_multiply(x->magnitude, wide_power_of_ten(zeros), &overflows);
  return !overflows;
}

// Returns whether the digits that it dropped were all zeros. `mode` is not kRoundHalfEven.
INLINE bool decimal128_round(struct Decimal128* x, int places, uint mode) {
  x->display_scale = max(places, 0);
  ulong unit = 1, rest = 0;
  bool is_exact = true;
  while (x->scale > places) {
    const int left = x->scale - places;
    const int digits = left < kMaxWordExponent ? left : kMaxWordExponent;
    unit = power_of_ten(digits);
    if (x->magnitude.high == 0) {
      rest = x->magnitude.low % unit;
      x->magnitude.low /= unit;
    } else {
      rest = divide_magnitude(&x->magnitude, unit);
    }
    is_exact &= rest == 0;
    x->scale -= digits;
  }
  increment_if(mode == kRoundHalfAway ? rest >= unit - rest
                                      : !is_exact & (x->negative == (mode == kRoundDown)),
               &x->magnitude);
  return is_exact;
}

INLINE void decimal128_drop_zeros(struct Decimal128* x) {
  struct Wide digits = x->magnitude;
  // 2^64 is 1 modulo 5.
  while (digits.high != 0 && (digits.low % 2 | (digits.high % 5 + digits.low % 5) % 5) == 0) {
    divide_magnitude(&digits, 10);
    --x->scale;
  }
  if ((digits.high | digits.low) == 0) {
    x->scale = 0;
  } else if (digits.high == 0) {
    for (; digits.low % 10000 == 0; x->scale -= 4) digits.low /= 10000;
    for (; digits.low % 10 == 0; --x->scale) digits.low /= 10;
  }
  x->magnitude = digits;
}

// What decimal_first_group() gives, as `digits` / `unit`, which a caller may not need to divide.
struct FirstGroup {
  ulong digits;
  ulong unit;
  int place;
};

INLINE struct FirstGroup first_group_of(ulong magnitude, int scale) {
  // 1233 / 4096 is log10(2).
  int count = (64 - leading_zeros(magnitude | 1)) * 1233 >> 12;
  count += magnitude >= power_of_ten(count) ? 1 : 0;
  const int exponent = count - 1 - scale, spare = count - (exponent & 3) - 1;
  const struct FirstGroup group = {magnitude * power_of_ten(max(-spare, 0)),
                                   power_of_ten(max(spare, 0)), magnitude == 0 ? 0 : exponent >> 2};
  return group;
}

// As quotient_scale(), but without its upper limit. REQUIRES: `b` fits one word.
INLINE int decimal128_quotient_scale(struct Decimal128 a, struct Decimal128 b) {
  if (a.magnitude.high != 0) {
    // This leaves one word, with five digits or more.
    const int dropped = a.magnitude.high < power_of_ten(15) ? 15 : kMaxWordExponent;
    divide_magnitude(&a.magnitude, power_of_ten(dropped));
    a.scale -= dropped;
  }
  const struct FirstGroup x = first_group_of(a.magnitude.low, a.scale);
  const struct FirstGroup y = first_group_of(b.magnitude.low, b.scale);
  const ulong next = y.digits / y.unit + 1;
  const bool is_at_most = (x.digits < next * x.unit) | (multiply_high(next, x.unit) != 0);
  return max(16 - 4 * (x.place - y.place - is_at_most), max(a.display_scale, b.display_scale));
}

INLINE bool is_one_word_divisor(const struct Decimal128* x) {
  return x->magnitude.high == 0 && x->magnitude.low != 0;
}

// These two leave their result in `a`.
INLINE bool decimal128_divide(struct Decimal128* a, const struct Decimal128* b) {
  if (!is_one_word_divisor(b)) return false;
  const int scale = decimal128_quotient_scale(*a, *b);
  if (scale + b->scale < a->scale || !decimal128_raise_scale(a, scale + b->scale)) return false;
  const ulong rest = divide_magnitude(&a->magnitude, b->magnitude.low);
  increment_if(rest >= b->magnitude.low - rest, &a->magnitude);
  a->negative = a->negative != b->negative;
  a->scale = a->display_scale = scale;
  return true;
}

INLINE bool decimal128_modulo(struct Decimal128* a, struct Decimal128* b) {
  if (!decimal128_raise_scale(a, b->scale) || !decimal128_raise_scale(b, a->scale)) return false;
  if (!is_one_word_divisor(b)) return false;
  const ulong rest = divide_magnitude(&a->magnitude, b->magnitude.low);
  a->magnitude = wide_of(rest, 0);
  a->display_scale = max(a->display_scale, b->display_scale);
  return true;
}

// Stores the nearest float8, in ordered form.
INLINE bool decimal128_pack_float8(struct Decimal128 x, long* result) {
  // 5^27 is the last power of five below 2^63.
  if (x.scale < 0 || x.scale > 27) return false;
  if ((x.magnitude.high | x.magnitude.low) == 0) {
    *result = 0;
    return true;
  }
  const int some = x.scale / 2, more = x.scale - some;
  const ulong fives = (power_of_ten(some) >> some) * (power_of_ten(more) >> more);
  // A dividend of 127 bits over a divisor of 64 leaves 63 or 64.
  const bool is_long = x.magnitude.high != 0;
  const ulong first = is_long ? x.magnitude.high : x.magnitude.low;
  const ulong second = is_long ? x.magnitude.low : 0;
  const int zeros = leading_zeros(first), divisor_zeros = leading_zeros(fives);
  const ulong top = first << zeros | second >> 1 >> (63 - zeros);
  struct Wide bits = wide_of(top << 63 | second << zeros >> 1, top >> 1);
  const ulong rest = divide_magnitude(&bits, fives << divisor_zeros);
  const int spare = 11 - leading_zeros(bits.low);
  const ulong kept = bits.low >> spare, unit = 1UL << spare;
  const ulong dropped = (bits.low & (unit - 1)) | (rest != 0 ? 1 : 0);
  const bool away = rounds_away(kept, dropped, unit, false, kRoundHalfEven);
  const int lowest = divisor_zeros - (zeros - 1) - (is_long ? 0 : 64) - x.scale;
  *result = float_from_parts(kept + (away ? 1 : 0), lowest + spare + 52, x.negative);
  return true;
}

// Stores a number in a form that is not a float's, if that needs no rounding.
INLINE bool decimal128_pack(struct Decimal128 x, long* result, struct NumberSlot slot, uint bound) {
  const int count = mantissa_words(slot);
  if (slot.form != kUnconstrainedForm &&
      (x.scale > slot.scale || !decimal128_raise_scale(&x, slot.scale))) {
    return false;
  }
  if (count == 1 && (x.magnitude.high | x.magnitude.low >> 63) != 0) return false;
  const struct Wide value = wide_negated_if(x.negative, x.magnitude);
  if (slot.form == kUnconstrainedForm) {
    if (max(x.display_scale, -x.scale) > kMaxNumericExponent) return false;
    for (int i = 2; i < count; ++i) result[i * TILE_ROWS] = (long)value.high >> 63;
    result[count * TILE_ROWS] = (long)pack_scales(x.scale, x.display_scale);
  } else if (slot.form == kNarrowForm) {
    uint error = 0;
    check_bound(unchecked((long)value.low, false), bound, &error);
    if (error != 0) return false;
  } else if (!wide_less(x.magnitude, wide_power_of_ten(bound))) {
    return false;
  }
  result[0] = (long)value.low;
  if (count > 1) result[TILE_ROWS] = (long)value.high;
  return true;
}

// As apply_numeric_function(). REQUIRES: no operand is a float, and the result is no float4.
INLINE bool apply_decimal128_function(uint function, struct NumericOperands op, long* words) {
  struct Decimal128 a, b;
  if (!decimal128_unpack(&a, words, op.a)) return false;
  long* result = words + op.result.temporary * TILE_ROWS;
  switch (function) {
    case kNumericDivide:
    case kNumericModulo:
      if (!decimal128_unpack(&b, words, op.b)) return false;
      if (!(function == kNumericDivide ? decimal128_divide(&a, &b) : decimal128_modulo(&a, &b))) {
        return false;
      }
      break;
    case kNumericNormalize:
      decimal128_drop_zeros(&a);
      break;
    case kNumericConvert:
      if (op.result.form == kFloat8Form) return decimal128_pack_float8(a, result);
      if (op.result.form != kUnconstrainedForm) {
        decimal128_round(&a, op.result.scale, kRoundHalfAway);
      }
      break;
    case kNumericRound:
      decimal128_round(&a, op.option, kRoundHalfAway);
      break;
    case kNumericFloor:
    case kNumericCeil:
      decimal128_round(&a, 0, function == kNumericFloor ? kRoundDown : kRoundUp);
      break;
    case kNumericTrunc:
      decimal128_round(&a, op.option, a.negative ? kRoundUp : kRoundDown);
      break;
    case kNumericListKey:
      if (decimal128_round(&a, op.result.scale, kRoundDown)) break;
      result[TILE_ROWS] = (long)(1UL << 63);  // past 38 digits
      return true;
    default:
      return false;
  }
  return decimal128_pack(a, result, op.result, op.bound);
}

#endif  // GPUAGG_KERNELS_VM_DECIMAL128_CL_
