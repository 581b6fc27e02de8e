// Arithmetic on numerics of up to two words, for a whole tile at a time. The loops have no branches
// and every value in them is 64 bits wide, so that a CPU runs them as vector code. The values and
// display scales are those of kernels/functions/unconstrained.h.
//
// Each function whose name ends in _tile returns the rows that are outside its range or would fail.
// Those keep their operands, for a slower function to work on.
#ifndef GPUAGG_KERNELS_VM_NUMERIC_TILES_CL_
#define GPUAGG_KERNELS_VM_NUMERIC_TILES_CL_

#include "kernels/functions/numeric_functions.h"
#include "kernels/vm/machine.cl"

// The greatest powers of ten below 2^64 and 2^127.
enum { kMaxWordExponent = 19, kMaxWideExponent = 38 };

// For long loops, which EACH_ROW would unroll until they ran out of registers.
#if TILE_IS_IN_REGISTERS
#define EACH_TILE_ROW(j) EACH_STORED_ROW (j)
#else
#define EACH_TILE_ROW(j) for (long j = 0; j < TILE_ROWS; ++j)
#endif

// One row of a number that is not a float, if its mantissa fits two words.
typedef struct {
  ulong low, high;  // its magnitude
  ulong sign;       // all ones if it is negative
  long scale, display_scale;
} NumericRow;

// Negates both words if `sign` is all ones: from a magnitude to two's complement, or back.
INLINE NumericRow with_words_negated(NumericRow x) {
  x.high = (x.high ^ x.sign) - (x.sign & ALL_IF(x.low == 0));
  x.low = NEGATED_IF(x.sign, x.low);
  return x;
}

INLINE NumericRow numeric_row(__private const long* temporaries, struct NumberSlot slot, long j) {
  const long count = mantissa_words(slot), has_scales = slot.form == kUnconstrainedForm;
  __private const long* words = temporaries + slot.temporary * TILE_ROWS + j;
  const long low = words[0], second = words[count > 1 ? TILE_ROWS : 0];
  const ulong stored = words[has_scales * count * TILE_ROWS];
  const ulong scales = has_scales ? stored : pack_scales(slot.scale, slot.scale);
  const ulong sign = ALL_IF(second < 0);
  const NumericRow row = {low, count > 1 ? second : sign, sign,
                          (long)((scales & 0xffff) ^ 0x8000) - 0x8000, scales >> 16};
  return with_words_negated(row);
}

// The rows that numeric_row() cannot read.
INLINE Mask rows_past_two_words(__private const long* temporaries, struct NumberSlot slot) {
  __private const long* words = temporaries + slot.temporary * TILE_ROWS;
  Mask rows = 0;
  for (int i = 2; i < mantissa_words(slot); ++i) {
    EACH_TILE_ROW (j) rows |= BIT(words[i * TILE_ROWS + j] != words[TILE_ROWS + j] >> 63, j);
  }
  return rows;
}

// Multiplies rather than looks up, since vectors are slow to gather. REQUIRES: exponent < 32.
INLINE ulong wrapping_power(ulong base, ulong exponent) {
  const ulong second = base * base, fourth = second * second, eighth = fourth * fourth;
  const ulong low = exponent & 2   ? (exponent & 1 ? second * base : second)
                    : exponent & 1 ? base
                                   : 1;
  const ulong middle = exponent & 8   ? (exponent & 4 ? eighth * fourth : eighth)
                       : exponent & 4 ? fourth
                                      : 1;
  return low * middle * (exponent & 16 ? eighth * eighth : 1);
}

// multiply_high() from 32-bit halves, which is all that a CPU's vectors can multiply.
INLINE ulong tile_multiply_high(ulong a, ulong b) {
  if (!HAS_CPU_BUILTINS) return multiply_high(a, b);
  const ulong a_low = (uint)a, b_low = (uint)b;
  const ulong first = (a >> 32) * b_low + (a_low * b_low >> 32);
  const ulong second = a_low * (b >> 32) + (uint)first;
  return (a >> 32) * (b >> 32) + (first >> 32) + (second >> 32);
}

// Multiplies the magnitude, and returns the product's third word.
INLINE ulong multiply_row(NumericRow* x, ulong factor) {
  const ulong carried = tile_multiply_high(x->low, factor);
  const ulong third = tile_multiply_high(x->high, factor);
  x->low *= factor;
  x->high = x->high * factor + carried;
  return third + (x->high < carried ? 1 : 0);
}

// A result takes its operands' place, so it waits here until every row has been read.
typedef struct {
  long low[TILE_ROWS], high[TILE_ROWS], scales[TILE_ROWS];
} ResultTile;

// Returns whether the result is too long for its slot.
INLINE bool set_result(ResultTile* tile, struct NumberSlot slot, long j, NumericRow x) {
  const NumericRow stored = with_words_negated(x);
  tile->low[j] = stored.low;
  tile->high[j] = stored.high;
  tile->scales[j] = (x.scale & 0xffff) | x.display_scale << 16;
  const ulong excess = mantissa_words(slot) == 1 ? x.high | x.low >> 63 : x.high >> 63;
  return (excess != 0) | (x.display_scale > kMaxNumericExponent) | (x.scale < -kMaxNumericExponent);
}

// Writes one word of each of `rows`, shifted right.
INLINE void store_word(__private const long* from, __private long* to, int shift, Mask rows) {
  if (!TILE_IS_IN_REGISTERS && rows == ALL_ROWS) {
    EACH_STORED_ROW (j) to[j] = from[j] >> shift;
  } else {
    EACH_STORED_ROW_IN (j, rows) to[j] = from[j] >> shift;
  }
}

// REQUIRES: the results of `rows` fit the slot.
INLINE void store_results(const ResultTile* tile, __private long* temporaries,
                          struct NumberSlot slot, Mask rows) {
  __private long* words = temporaries + slot.temporary * TILE_ROWS;
  const int count = mantissa_words(slot);
  store_word(tile->low, words, 0, rows);
  for (int i = 1; i < count; ++i)
    store_word(tile->high, words + i * TILE_ROWS, i == 1 ? 0 : 63, rows);
  if (slot.form == kUnconstrainedForm) store_word(tile->scales, words + count * TILE_ROWS, 0, rows);
}

// Converts, negates or drops the sign. REQUIRES: the result is unconstrained.
INLINE Mask copy_tile(ResultTile* tile, __private const long* temporaries,
                      struct NumericOperands op, uint function) {
  const ulong kept_sign = ALL_IF(function != kNumericAbs),
              flip = ALL_IF(function == kNumericNegate);
  Mask others = 0;
  EACH_TILE_ROW (j) {
    NumericRow x = numeric_row(temporaries, op.a, j);
    x.sign = (x.sign & kept_sign) ^ flip;
    others |= BIT(set_result(tile, op.result, j, x), j);
  }
  return others;
}

// Adds, subtracts or compares. REQUIRES: the result of a sum or a difference is unconstrained.
INLINE Mask add_tile(ResultTile* tile, __private const long* temporaries, struct NumericOperands op,
                     uint function) {
  const ulong flip = ALL_IF(function != kNumericAdd);
  const struct NumberSlot slot = {0, kUnconstrainedForm,
                                  function == kNumericCompare ? 2 : op.result.scale};
  Mask others = 0;
  EACH_TILE_ROW (j) {
    const NumericRow a = numeric_row(temporaries, op.a, j), b = numeric_row(temporaries, op.b, j);
    // `x` is the side with fewer decimal places, and is given those of `y`.
    const bool swaps = a.scale > b.scale;
    NumericRow x = {swaps ? b.low : a.low, swaps ? b.high : a.high, swaps ? b.sign ^ flip : a.sign};
    NumericRow y = {swaps ? a.low : b.low, swaps ? a.high : b.high, swaps ? a.sign : b.sign ^ flip};
    const ulong zeros = swaps ? a.scale - b.scale : b.scale - a.scale;
    const ulong root = wrapping_power(10, zeros / 2);
    ulong excess = multiply_row(&x, root);
    excess |= multiply_row(&x, zeros & 1 ? 10 * root : root) | (x.high | y.high) >> 62;
    x = with_words_negated(x), y = with_words_negated(y);
    const ulong low = x.low + y.low, high = x.high + y.high + (low < x.low ? 1 : 0);
    const NumericRow sum = {low, high, ALL_IF((long)high < 0), swaps ? a.scale : b.scale,
                            a.display_scale > b.display_scale ? a.display_scale : b.display_scale};
    const bool is_too_long = set_result(tile, slot, j, with_words_negated(sum));
    others |= BIT(is_too_long | (zeros > kMaxWideExponent) | (excess != 0), j);
  }
  if (function != kNumericCompare) return others;
  EACH_TILE_ROW (j) {
    const bool is_zero = (tile->low[j] | tile->high[j]) == 0;
    tile->low[j] = (op.option & (tile->high[j] < 0 ? kIsLess
                                 : is_zero         ? kIsEqual
                                                   : kIsGreater)) != 0;
  }
  return others;
}

// One factor must fit one word. REQUIRES: the result is unconstrained.
INLINE Mask multiply_tile(ResultTile* tile, __private const long* temporaries,
                          struct NumericOperands op) {
  Mask others = 0;
  EACH_TILE_ROW (j) {
    const NumericRow a = numeric_row(temporaries, op.a, j), b = numeric_row(temporaries, op.b, j);
    NumericRow product = {a.high != 0 ? a.low : b.low, a.high | b.high, a.sign ^ b.sign,
                          a.scale + b.scale, a.display_scale + b.display_scale};
    const ulong excess = multiply_row(&product, a.high != 0 ? b.low : a.low);
    const bool is_too_long = set_result(tile, op.result, j, product);
    others |= BIT(is_too_long | (excess != 0) | ((a.high != 0) & (b.high != 0)), j);
  }
  return others;
}

// Divides by 10^zeros if that is exact. `inverse` is that of 5^zeros modulo 2^64, and takes the
// multiples of 5^zeros, and nothing else, to small numbers.
INLINE void drop_zeros_if_any(NumericRow* x, ulong zeros, ulong power, ulong inverse) {
  const ulong product = x->low * inverse, quotient = product >> zeros | product << (64 - zeros);
  const bool is_exact = quotient <= ULONG_MAX / power;
  x->low = is_exact ? quotient : x->low;
  x->scale -= is_exact ? zeros : 0;
}

INLINE Mask normalize_tile(ResultTile* tile, __private const long* temporaries,
                           struct NumericOperands op) {
  const ulong inverse_of_five = 0xcccccccccccccccdUL;
  Mask others = 0;
  EACH_TILE_ROW (j) {
    NumericRow x = numeric_row(temporaries, op.a, j);
    drop_zeros_if_any(&x, 16, 10000000000000000UL, wrapping_power(inverse_of_five, 16));
    drop_zeros_if_any(&x, 8, 100000000, wrapping_power(inverse_of_five, 8));
    drop_zeros_if_any(&x, 4, 10000, wrapping_power(inverse_of_five, 4));
    drop_zeros_if_any(&x, 2, 100, wrapping_power(inverse_of_five, 2));
    drop_zeros_if_any(&x, 1, 10, inverse_of_five);
    x.scale = x.low == 0 ? 0 : x.scale;
    const bool is_too_long = set_result(tile, op.result, j, x);
    others |= BIT(is_too_long | (x.high != 0), j);
  }
  return others;
}

// In the rest, doubles only estimate a quotient. Its remainder is then small enough to be exact in
// wrapping integer arithmetic, and corrects the estimate.
#if HAS_FP64

// Padded to whole groups of four decimal places, a dividend may have four groups and a divisor
// three. The scale is quotient_scale()'s. REQUIRES: both are narrow or wide.
INLINE Mask divide_tile(ResultTile* tile, __private const long* temporaries,
                        struct NumericOperands op) {
  const int a_zeros = -op.a.scale & 3, b_zeros = -op.b.scale & 3;
  const ulong a_padding = power_of_ten(a_zeros), a_limit = power_of_ten(16 - a_zeros);
  const ulong b_padding = power_of_ten(b_zeros), b_limit = power_of_ten(12 - b_zeros);
  const long a_scale = op.a.scale + a_zeros, b_scale = op.b.scale + b_zeros;
  const long least_scale = max(op.a.scale, op.b.scale);
  Mask others = 0;
  EACH_TILE_ROW (j) {
    const NumericRow x = numeric_row(temporaries, op.a, j), y = numeric_row(temporaries, op.b, j);
    const bool fits = ((x.high | y.high) == 0) & (x.low < a_limit) & (y.low - 1 < b_limit - 1);
    const long a = fits ? x.low * a_padding : 0, b = fits ? y.low * b_padding : 1;

    // The place of each one's first group, and whether the dividend's is at most the divisor's.
    const long a_place = a < 100000000 ? (a < 10000 ? 0 : 1) : a < 1000000000000L ? 2 : 3;
    const long a_unit = a < 100000000        ? (a < 10000 ? 1 : 10000)
                        : a < 1000000000000L ? 100000000
                                             : 1000000000000L;
    const long b_place = b < 10000 ? 0 : b < 100000000 ? 1 : 2;
    const long b_group = (long)(((double)b + 0.5) * (b < 10000       ? 1.0
                                                     : b < 100000000 ? 1e-4
                                                                     : 1e-8));
    const long groups = 4 - a_place + b_place + (a < (b_group + 1) * a_unit ? 1 : 0);
    const long scale = 4 * groups + (a == 0 ? 0 : a_scale) - b_scale;

    // The quotient of a * 10000^groups is below 2^68, so the estimate is within 2^18 of it.
    const double reciprocal = 1.0 / (double)b;
    const double power =
        (groups & 1 ? 1e4 : 1.0) * (groups & 2 ? 1e8 : 1.0) * (groups & 4 ? 1e16 : 1.0);
    const long top = (long)((double)a * power * 0x1p-16 * reciprocal);
    const long rest = a * wrapping_power(10000, groups & 7) - ((ulong)top << 16) * b;
    // This is the floor, unless the fraction is so near 0 or 1 that it rounds the same way.
    const long whole = (long)((double)rest * reciprocal + 0x1p20) - (1 << 20);
    const long more = whole + (2 * (rest - whole * b) >= b ? 1 : 0);
    const NumericRow quotient = {((ulong)top << 16) + more, (ulong)(top + (more >> 16)) >> 48,
                                 x.sign ^ y.sign, scale, scale};
    const bool is_too_long = set_result(tile, op.result, j, quotient);
    others |= BIT(is_too_long | !fits | (scale < least_scale), j);
  }
  return others;
}

INLINE bool rounds_to_result(uint function, struct NumericOperands op) {
  if (op.result.form > kWideForm) return false;
  if (function == kNumericFloor || function == kNumericCeil) return op.result.scale == 0;
  return function == kNumericConvert || (function == kNumericRound && op.option == op.result.scale);
}

// REQUIRES: rounds_to_result().
INLINE Mask round_tile(ResultTile* tile, __private const long* temporaries,
                       struct NumericOperands op, uint mode) {
  const bool is_integer = op.result.form == kNarrowForm && op.bound >= kBoundInt2;
  const ulong limit = is_integer && op.bound == kBoundInt2   ? 1UL << 15
                      : is_integer && op.bound == kBoundInt4 ? 1UL << 31
                                                             : power_of_ten(op.bound);
  const ulong growing_sign = ALL_IF(mode == kRoundDown);
  Mask others = 0;
  EACH_TILE_ROW (j) {
    const NumericRow x = numeric_row(temporaries, op.a, j);
    // 5^25 leaves room in a word for the remainder, and below 2^49 the guess is off by at most one.
    const ulong digits = (x.scale - op.result.scale) & 31;
    const long fives = wrapping_power(5, digits), unit = 2 * (ulong)fives;
    const double estimate =
        ((double)x.high * 0x1p64 + (double)x.low) / ((double)(ulong)fives * (double)(1L << digits));
    const bool fits = ((ulong)(x.scale - op.result.scale) <= 25) & (estimate < 0x1p49);
    const ulong guess = (long)(fits ? estimate : 0.0);

    // Dividing by 10^digits is dividing twice the number by 2^digits, and that by `unit`.
    const ulong low = x.low << 1, high = x.high << 1 | x.low >> 63;
    const long left = (low >> digits | high << 1 << (63 - digits)) - guess * unit;
    const ulong error = left < 0 ? -1 : left >= unit ? 1 : 0;
    const long rest = left - error * unit;
    const bool is_inexact = (rest | (low & ((1UL << digits) - 1))) != 0;
    const bool away =
        mode == kRoundHalfAway ? rest >= fives : is_inexact & (x.sign == growing_sign);
    const NumericRow rounded = {guess + error + away, 0, x.sign};
    set_result(tile, op.result, j, rounded);
    others |= BIT(!fits | (rounded.low >= limit), j);
  }
  return others;
}

#endif

// Applies a NumericFunction, if it is one of those above. REQUIRES: no operand is a float.
INLINE Mask apply_to_tile(uint function, struct NumericOperands op, __private long* temporaries,
                          Mask rows) {
  // A few rows are done sooner one by one.
  if (popcount(rows) < TILE_ROWS / 8) return rows;
  const bool is_unconstrained = op.result.form == kUnconstrainedForm;
  const bool adds = function == kNumericAdd || function == kNumericSubtract;
  const bool copies = function == kNumericConvert || function == kNumericMove ||
                      function == kNumericNegate || function == kNumericAbs;
  ResultTile tile;
  Mask others = 0;
  if (function == kNumericNormalize) {
    others = normalize_tile(&tile, temporaries, op);
  } else if (copies && is_unconstrained) {
    others = copy_tile(&tile, temporaries, op, function);
  } else if ((adds && is_unconstrained) || function == kNumericCompare) {
    others = add_tile(&tile, temporaries, op, function);
  } else if (function == kNumericMultiply && is_unconstrained) {
    others = multiply_tile(&tile, temporaries, op);
#if HAS_FP64
  } else if (function == kNumericDivide && is_unconstrained &&
             max(op.a.form, op.b.form) <= kWideForm) {
    others = divide_tile(&tile, temporaries, op);
  } else if (rounds_to_result(function, op)) {
    const uint mode = function == kNumericFloor  ? kRoundDown
                      : function == kNumericCeil ? kRoundUp
                                                 : kRoundHalfAway;
    others = round_tile(&tile, temporaries, op, mode);
#endif
  } else {
    return rows;
  }
  others |= rows_past_two_words(temporaries, op.a) | rows_past_two_words(temporaries, op.b);
  store_results(&tile, temporaries, op.result, rows & ~others);
  return rows & others;
}

#endif  // GPUAGG_KERNELS_VM_NUMERIC_TILES_CL_
