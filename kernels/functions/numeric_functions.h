// Applies a NumericFunction to numbers of any NumberForm. Devices and the host share it.
//
// A number's words lie `stride` apart, as the temporaries of one row do.
#ifndef GPUAGG_KERNELS_FUNCTIONS_NUMERIC_FUNCTIONS_H_
#define GPUAGG_KERNELS_FUNCTIONS_NUMERIC_FUNCTIONS_H_

#include "kernels/abi/numeric.h"
#include "kernels/abi/portable.h"
#include "kernels/abi/row_error.h"
#include "kernels/functions/floats.h"
#include "kernels/functions/unconstrained.h"
#include "kernels/functions/wide.h"

SHARED_BEGIN

SHARED_FUNCTION int32_t mantissa_words(struct NumberSlot slot) {
  return slot.form == kUnconstrainedForm ? slot.scale : slot.form == kWideForm ? 2 : 1;
}

// Multiplies by 2^twos * 5^fives, where either exponent may be negative. Returns the whole part of
// twice the result, made odd if the result is not whole. REQUIRES: that fits 64 bits.
SHARED_OUTLINED uint64_t scaled_with_sticky_bit(struct Natural* x, int32_t twos, int32_t fives) {
  struct Natural divisor, rest;
  natural_set(&divisor, 1);
  natural_scale(x, twos, fives);
  natural_scale(&divisor, -twos, -fives);
  natural_divide(x, &divisor, &rest);
  return natural_word(x, 0) << 1 | (rest.size != 0 ? 1 : 0);
}

// As PostgreSQL casts a finite float: rounded to `significant` digits, without trailing zeros.
SHARED_FUNCTION void decimal_of_float(struct Decimal* x, int64_t ordered, int32_t significant) {
  const bool is_denormal = float_exponent(ordered) == -1023;
  const int32_t unit = is_denormal ? -1074 : float_exponent(ordered) - 52;
  natural_set(&x->magnitude, is_denormal ? magnitude_of(ordered) : float_mantissa(ordered));
  // 78913 / 2^18 is log10(2). This scale leaves one or two digits too many.
  x->scale = significant - ((unit + natural_bits(&x->magnitude) - 1) * 78913 >> 18);
  const uint64_t twice = scaled_with_sticky_bit(&x->magnitude, unit + x->scale, x->scale);
  const int32_t extra = twice / 2 >= power_of_ten(significant + 1) ? 2 : 1;
  const uint64_t dropped_unit = 2 * power_of_ten(extra), kept = twice / dropped_unit;
  const bool away = rounds_away(kept, twice % dropped_unit, dropped_unit, false, kRoundHalfEven);
  natural_set(&x->magnitude, kept + (away ? 1 : 0));
  x->negative = ordered < 0;
  x->scale -= extra;
  decimal_drop_zeros(x);
  x->display_scale = greater_of(x->scale, 0);
}

// The nearest float, in ordered form.
SHARED_FUNCTION int64_t float_of_decimal(struct Decimal* x, bool is_float4, uint32_t* error) {
  if (x->magnitude.size == 0) return 0;
  // 2378 / 1024 is log2(5), near enough to leave from 58 to 62 bits.
  const int32_t twos = 60 - natural_bits(&x->magnitude) + (x->scale * 2378 >> 10);
  const uint64_t bits = scaled_with_sticky_bit(&x->magnitude, twos, -x->scale);
  if (x->magnitude.overflowed) {
    *error |= kFloatOverflow;
    return 0;
  }
  const int32_t lowest = -x->scale - twos - 1;  // the exponent of the last of those bits
  const int32_t end = lowest + 64 - leading_zeros(bits);
  const int32_t unit = is_float4 ? greater_of(end - 24, -149) : greater_of(end - 53, -1074);
  uint64_t kept = 0;
  if (unit <= end) {
    const uint64_t dropped_unit = 1UL << (unit - lowest);
    kept = bits / dropped_unit;
    if (rounds_away(kept, bits % dropped_unit, dropped_unit, false, kRoundHalfEven)) ++kept;
  }
  const int32_t exponent = unit + 63 - leading_zeros(kept | 1);
  if (exponent > (is_float4 ? 127 : 1023)) {
    *error |= kFloatOverflow;
    return 0;
  }
  if (kept == 0) *error |= kFloatUnderflow;
  if (kept == 0 || exponent < -1022) return with_sign(kept, x->negative);
  return float_from_parts(kept << leading_zeros(kept) >> 11, exponent, x->negative);
}

// Reads a number that is not a float. Here and below, `words` is the first temporary.
SHARED_OUTLINED void unpack_exact(struct Decimal* x, const int64_t* words, int32_t stride,
                                  uint32_t packed_slot) {
  const struct NumberSlot slot = unpack_slot(packed_slot);
  const int32_t count = mantissa_words(slot);
  words += slot.temporary * stride;
  x->negative = words[(count - 1) * stride] < 0;
  bool carry = x->negative;
  for (int32_t i = 0; i < count; ++i) {
    const uint64_t word = (uint64_t)words[i * stride];
    const uint64_t magnitude = (x->negative ? ~word : word) + (carry ? 1 : 0);
    carry &= magnitude == 0;
    x->magnitude.limbs[2 * i] = (uint32_t)magnitude;
    x->magnitude.limbs[2 * i + 1] = (uint32_t)(magnitude >> 32);
  }
  x->magnitude.size = 2 * count;
  x->magnitude.overflowed = false;
  natural_trim(&x->magnitude);
  const bool has_scales = slot.form == kUnconstrainedForm;
  x->scale = has_scales ? scale_in(words[count * stride]) : slot.scale;
  x->display_scale = has_scales ? display_scale_in(words[count * stride]) : slot.scale;
}

SHARED_FUNCTION bool fits_numeric(const struct Decimal* x, int32_t words) {
  // Fifteen limbs are 145 digits at most.
  return x->scale >= -kMaxNumericExponent && x->scale <= kMaxNumericExponent &&
         natural_bits(&x->magnitude) < 64 * words &&
         (x->magnitude.size <= 15 ||
          natural_leading_digits(&x->magnitude).total <= kMaxSignificantDigits);
}

// Writes a number in a form that is not a float's, rounded to the scale of a narrow or wide one.
// Returns RowError bits.
SHARED_FUNCTION uint32_t pack_exact(struct Decimal* x, int64_t* words, int32_t stride,
                                    struct NumberSlot slot, uint32_t bound) {
  const uint32_t form = slot.form;
  const int32_t count = mantissa_words(slot);
  words += slot.temporary * stride;
  if (form == kUnconstrainedForm) {
    if (x->magnitude.overflowed || x->display_scale > kMaxDisplayScale) return kNumericOverflow;
    if (!fits_numeric(x, count)) {
      decimal_drop_zeros(x);
      if (!fits_numeric(x, count)) return kNumericOverflow;
    }
    words[count * stride] = (int64_t)pack_scales(x->scale, x->display_scale);
  } else {
    decimal_round(x, slot.scale, kRoundHalfAway);
    decimal_raise_scale(x, slot.scale);
  }
  const struct Wide lowest =
      wide_of(natural_word(&x->magnitude, 0), natural_word(&x->magnitude, 1));
  uint32_t error = 0;
  if (form == kNarrowForm) {
    struct Unchecked result = exact_from_magnitude(lowest.low, x->negative);
    result.wrapped |= x->magnitude.size > 2 || x->magnitude.overflowed;
    words[0] = check_bound(result, bound, &error);
    return error;
  }
  if (form == kWideForm && (x->magnitude.overflowed || natural_bits(&x->magnitude) > 127 ||
                            !wide_less(lowest, wide_power_of_ten(bound)))) {
    return kNumericOverflow;
  }
  bool carry = x->negative;
  for (int32_t i = 0; i < count; ++i) {
    const uint64_t magnitude = natural_word(&x->magnitude, i);
    words[i * stride] = (int64_t)((x->negative ? ~magnitude : magnitude) + (carry ? 1 : 0));
    carry &= magnitude == 0;
  }
  return 0;
}

// `packed` is NumericOperands. Returns RowError bits.
SHARED_OUTLINED uint32_t apply_numeric_function(uint32_t function, int64_t packed, int64_t* words,
                                                int32_t stride) {
  const struct NumericOperands op = unpack_operands(packed);
  struct Decimal a, b;
  if (op.a.form >= kFloat8Form && words[op.a.temporary * stride] != 0) {
    const int64_t ordered = words[op.a.temporary * stride];
    if (!float_is_finite(ordered)) return kNumericNotFinite;
    decimal_of_float(&a, ordered, op.a.form == kFloat4Form ? 6 : 15);
  } else {
    unpack_exact(&a, words, stride, pack_slot(op.a));
  }
  if (function != kNumericConvert && function != kNumericMove && function <= kNumericModulo) {
    unpack_exact(&b, words, stride, pack_slot(op.b));
  }
  int64_t* result = words + op.result.temporary * stride;
  switch (function) {
    case kNumericAdd:
    case kNumericSubtract:
      b.negative = b.negative != (function == kNumericSubtract);
      decimal_add(&a, &b);
      break;
    case kNumericMultiply:
      decimal_multiply(&a, &b);
      break;
    case kNumericCompare:
      *result = op.option >> (decimal_compare(&a, &b) + 1) & 1;
      return 0;
    case kNumericDivide:
    case kNumericModulo:
      if (b.magnitude.size == 0) return kDivisionByZero;
      decimal_divide(&a, &b, function == kNumericModulo);
      break;
    case kNumericNegate:
    case kNumericAbs:
      a.negative = function == kNumericNegate && !a.negative;
      break;
    case kNumericRound:
      decimal_round(&a, op.option, kRoundHalfAway);
      break;
    case kNumericFloor:
    case kNumericCeil:
      decimal_round(&a, 0, function == kNumericFloor ? kRoundDown : kRoundUp);
      break;
    case kNumericTrunc:
      decimal_round(&a, op.option, a.negative ? kRoundUp : kRoundDown);
      break;
    case kNumericSign:
      natural_set(&a.magnitude, a.magnitude.size == 0 ? 0 : 1);
      a.scale = a.display_scale = 0;
      break;
    case kNumericNormalize:
    case kNumericListKey:
      decimal_drop_zeros(&a);
      break;
  }
  if (op.result.form < kFloat8Form) {
    const bool is_rounded = a.scale > op.result.scale;
    const uint32_t errors = pack_exact(&a, words, stride, op.result, op.bound);
    if (function != kNumericListKey) return errors;
    if (is_rounded || errors != 0) result[stride] = (int64_t)(1UL << 63);  // past 38 digits
    return 0;
  }
  uint32_t error = 0;
  *result = float_of_decimal(&a, op.result.form == kFloat4Form, &error);
  return error;
}

SHARED_END

#endif  // GPUAGG_KERNELS_FUNCTIONS_NUMERIC_FUNCTIONS_H_
