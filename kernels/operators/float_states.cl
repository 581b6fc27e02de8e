// Exact sums of floats, kept as integers. A state's digits cover an *exponent range*, and each
// mantissa is added where its exponent puts it. A term outside the range is an *outlier*, which is
// recorded in the report for the host to add. NaN and the infinities only set flags.
//
// `packed` is the FloatSum that describes a state.
#ifndef GPUAGG_KERNELS_OPERATORS_FLOAT_STATES_CL_
#define GPUAGG_KERNELS_OPERATORS_FLOAT_STATES_CL_

#include "kernels/abi/entry.h"
#include "kernels/abi/ordered_float.h"
#include "kernels/operators/float_cache.cl"
#include "kernels/operators/groups.cl"
#include "kernels/operators/states.cl"

#define DIGITS_PER_FLOAT 3
#define DIGITS_PER_PRODUCT 5

// mantissa * 2^exponent.
typedef struct {
  long mantissa;
  int exponent;
} Float;

#define NON_FINITE_EXPONENT (2047 - 1075)

INLINE Float split_float(long ordered) {
  const ulong magnitude = abs(ordered);
  const int biased = max((int)(magnitude >> 52), 1);
  const long mantissa = magnitude - ((ulong)(biased - 1) << 52);
  const Float parts = {ordered < 0 ? -mantissa : mantissa, biased - 1075};
  return parts;
}

INLINE uint range_digits(long packed) { return (packed >> kFloatSumDigitsAt) & 0xffff; }
INLINE int range_exponent(long packed) { return (int)(packed >> kFloatSumExponentAt); }

// The three digits of mantissa * 2^shift, for shift < 32. Only the last is signed.
typedef struct {
  long low, middle, high;
} Digits;

INLINE Digits shifted(long mantissa, uint shift) {
  const ulong bits = (ulong)mantissa << shift;
  const Digits digits = {LOW_DIGIT(bits), bits >> 32, (mantissa >> 32) >> (32 - shift)};
  return digits;
}

INLINE void add_digits(Machine* m, uint entry, uint word, Digits digits) {
  add_into(m, entry, word, digits.low);
  add_into(m, entry, word + 1, digits.middle);
  add_into(m, entry, word + 2, digits.high);
}

INLINE void record_outlier(Machine* m, uint j, long packed, long first, long second) {
  const uint key_words = KNOWN(key_words, m->task->key_words);
  const uint index = atomic_inc(&report_of(m)->outliers);
  if (index >= m->task->outlier_capacity) return;
  __global ulong* record = m->report + m->task->outliers + index * (key_words + 3);
  for (uint word = 0; word < key_words; ++word) record[word] = key_word(m, word, j);
  record[key_words] = (packed >> kFloatSumStateAt) & 0xffff;
  record[key_words + 1] = first;
  record[key_words + 2] = second;
}

// Sums in registers the rows that start at the same digit as the tile's greatest, which is nearly
// all of them in real data. Returns the other rows.
#if TILE_IS_IN_REGISTERS
INLINE Mask sum_similar_floats(Machine* m, uint word, Mask rows, long packed) {
  uint greatest = 0;
  EACH_ROW (j) greatest = max(greatest, HAS(rows, j) ? (uint)(abs(m->acc[j]) >> 52) : 0);
  const uint first = (uint)((int)greatest - 1075 - range_exponent(packed)) / 32;
  if (greatest == 2047 || first > range_digits(packed) - DIGITS_PER_FLOAT) return rows;

  const int lowest_exponent = range_exponent(packed) + 32 * (int)first;
  Digits sum = {0, 0, 0};
  Mask others = 0;
  EACH_ROW (j) {
    const Float term = split_float(m->acc[j] & -(long)HAS(rows, j));
    const uint shift = term.exponent - lowest_exponent;
    const Digits digits = shifted(shift < 32 ? term.mantissa : 0, shift % 32);
    sum.low += digits.low, sum.middle += digits.middle, sum.high += digits.high;
    others |= BIT((shift >= 32) & (term.mantissa != 0), j);
  }
  add_digits(m, m->first_entry, word + first, sum);
  return others;
}
#else
// Vector code wants every value to be 64 bits wide, and no masks or signed shifts. The long loops
// are not EACH_ROW, which would unroll them and run out of registers.
#define MANTISSA_OF_NORMAL(magnitude) (((magnitude)&0xfffffffffffffUL) | 1UL << 52)

#if HAS_FP64
#define SAMPLED_ROWS 4

// A value as high * 2^32 + low units, which holds only if `error` is 0.
typedef struct {
  ulong high, low, error;
} Halves;

// The unit is the last bit of a double whose exponent is `biased`. Adding 1.5 * 2^52 units to a
// small value rounds it to whole units and leaves their number in the sum's low bits, in far fewer
// instructions than shifting takes. The halves must add up to the value's very bits, so a rounding
// or a flushed denormal is an error, never a wrong sum.
INLINE Halves in_units(long ordered, ulong biased) {
  const ulong low_base = biased << 52 | 1UL << 51, high_base = low_base + (32UL << 52);
  const ulong bits = bits_from_ordered(ordered);
  const double high_sum = as_double(bits) + as_double(high_base);
  const double high = high_sum - as_double(high_base);
  const double low_sum = (as_double(bits) - high) + as_double(low_base);
  const double low = low_sum - as_double(low_base);
  const ulong too_large = (as_ulong(high_sum) ^ high_base) >> 52;
  const Halves halves = {as_ulong(high_sum) - high_base, as_ulong(low_sum) - low_base,
                         too_large | (as_ulong(high + low) ^ bits)};
  return halves;
}

// Sums as vectors the rows that are whole multiples of a unit, which a sample of the tile picks.
// Returns the other rows.
INLINE Mask sum_similar_floats(Machine* m, uint word, Mask rows, long packed) {
  __private long* values = m->acc;
  if (rows != ALL_ROWS) {
    values = scratch(m, 0);
    EACH_ROW (j) values[j] = m->acc[j] & -(long)HAS(rows, j);
  }
  ulong sampled = 0;
  for (int j = 0; j < TILE_ROWS && (j < SAMPLED_ROWS || sampled == 0); ++j) {
    sampled = max(sampled, abs(values[j]));
  }
  if (sampled == 0) return 0;
  const int least_biased = range_exponent(packed) + 1075;
  const int last_digit = range_digits(packed) - DIGITS_PER_FLOAT;
  // A digit spans 32 exponents and a unit 31, so the range's last needs a unit one place higher.
  const long lowest_biased =
      clamp((int)(sampled >> 52) - 22, least_biased, least_biased + 32 * last_digit + 1);
  // Both of in_units' bases must be normal.
  if (lowest_biased < 1 || lowest_biased + 32 > 2046) return rows;

  ulong low = 0, high = 0, missed = 0;
  for (int j = 0; j < TILE_ROWS; ++j) {
    const Halves halves = in_units(values[j], lowest_biased);
    low += halves.low, high += halves.high, missed |= halves.error;
  }
  Mask others = 0;
  if (missed != 0) {
    low = high = 0;
    for (int j = 0; j < TILE_ROWS; ++j) {
      const Halves halves = in_units(values[j], lowest_biased);
      const ulong fits = ALL_IF(halves.error == 0);
      low += halves.low & fits, high += halves.high & fits, others |= BIT(1, j) & ~fits;
    }
  }
  const uint place = lowest_biased - least_biased;
  const long carried = (long)high + ((long)low >> 32);
  const long bottom = LOW_DIGIT(low) << place % 32;
  const Digits top = shifted(carried, place % 32);
  const Digits sum = {LOW_DIGIT(bottom), (bottom >> 32) + top.low, top.middle};
  add_digits(m, m->first_entry, word + place / 32, sum);
  // At the range's end the sum is shifted by one bit at most, and its top fits the last digit.
  if (place / 32 == last_digit) {
    add_into(m, m->first_entry, word + last_digit + 2, WRAPPING(top.high, <<, 32));
  } else {
    add_into(m, m->first_entry, word + place / 32 + 3, top.high);
  }
  return others;
}
#endif

// Works out every row's digits as vectors, so that only the adding is done a row at a time. Returns
// the rows that it leaves: those outside the range, denormal or not finite.
INLINE Mask add_normal_floats(Machine* m, uint word, Mask rows, long packed) {
  const long least_biased = range_exponent(packed) + 1075;
  const long shifts = 32 * (range_digits(packed) - DIGITS_PER_FLOAT + 1);
  const long first = max(least_biased, 1L), end = min(least_biased + shifts, 2047L);
  __private long *low = scratch(m, 0), *middle = scratch(m, 1), *high = scratch(m, 2);
  __private long* place = scratch(m, 3);
  ulong missed = 0;
  for (int j = 0; j < TILE_ROWS; ++j) {
    const ulong sign = ALL_IF(m->acc[j] < 0), magnitude = NEGATED_IF(sign, m->acc[j]);
    const long biased = magnitude >> 52;
    const ulong fits = ALL_IF((biased >= first) & (biased < end));
    const ulong mantissa = MANTISSA_OF_NORMAL(magnitude) & fits,
                shift = (biased - least_biased) & fits;
    low[j] = NEGATED_IF(sign, mantissa << shift % 32 & 0xffffffffUL);
    middle[j] = NEGATED_IF(sign, mantissa << shift % 32 >> 32);
    high[j] = NEGATED_IF(sign, mantissa >> 32 >> (32 - shift % 32));
    place[j] = m->entry[j] + word + shift / 32;
    missed |= magnitude & ~fits;
  }
  DO_FOR_ROWS_IN(j, rows, add_digits(m, place[j], 0, (Digits){low[j], middle[j], high[j]}));
  Mask others = 0;
  if (missed != 0) {
    EACH_ROW (j)
      others |=
          BIT(((long)(abs(m->acc[j]) >> 52) < first) | ((long)(abs(m->acc[j]) >> 52) >= end), j);
  }
  return others & rows;
}

INLINE ulong is_normal(ulong magnitude) { return ALL_IF((magnitude >> 52) - 1 < 2046); }

INLINE void add_product_digits(Machine* m, int j) {
#pragma unroll
  for (int digit = 0; digit < DIGITS_PER_PRODUCT; ++digit) {
    add_into(m, scratch(m, DIGITS_PER_PRODUCT)[j], digit, scratch(m, digit)[j]);
  }
}

// As add_normal_floats(), for products. They are made from 32-bit halves, which is all that vectors
// can multiply.
INLINE Mask add_normal_products(Machine* m, uint word, Mask rows, long packed) {
  const long least_biased = range_exponent(packed) + 2 * 1075;
  const ulong shifts = 32 * (range_digits(packed) - DIGITS_PER_PRODUCT + 1);
  ulong missed = 0;
  broadcast_first_entry(m);
  for (int j = 0; j < TILE_ROWS; ++j) {
    const ulong a_sign = ALL_IF(m->acc[j] < 0), b_sign = ALL_IF(m->operand[j] < 0);
    const ulong a = NEGATED_IF(a_sign, m->acc[j]), b = NEGATED_IF(b_sign, m->operand[j]);
    const ulong position = (a >> 52) + (b >> 52) - least_biased;
    const ulong fits = is_normal(a) & is_normal(b) & ALL_IF(position < shifts);
    const ulong a_low = a & fits & 0xffffffffUL, a_high = (MANTISSA_OF_NORMAL(a) & fits) >> 32;
    const ulong b_low = b & 0xffffffffUL, b_high = MANTISSA_OF_NORMAL(b) >> 32;
    const ulong low = a_low * b_low;
    const ulong middle = a_low * b_high + a_high * b_low + (low >> 32);
    const ulong high = a_high * b_high + (middle >> 32);

    const ulong shift = position % 32, sign = a_sign ^ b_sign;
    const ulong first = (low & 0xffffffffUL) << shift;
    const ulong second = (middle & 0xffffffffUL) << shift | first >> 32;
    const ulong third = (high & 0xffffffffUL) << shift | second >> 32;
    const ulong rest = high >> 32 << shift | third >> 32;
    scratch(m, 0)[j] = NEGATED_IF(sign, first & 0xffffffffUL);
    scratch(m, 1)[j] = NEGATED_IF(sign, second & 0xffffffffUL);
    scratch(m, 2)[j] = NEGATED_IF(sign, third & 0xffffffffUL);
    scratch(m, 3)[j] = NEGATED_IF(sign, rest & 0xffffffffUL);
    scratch(m, 4)[j] = NEGATED_IF(sign, rest >> 32);
    scratch(m, DIGITS_PER_PRODUCT)[j] = m->entry[j] + word + (position & fits) / 32;
    missed |= ~fits & ALL_IF((a != 0) & (b != 0));
  }
  DO_FOR_ROWS_IN(j, rows, add_product_digits(m, j));
  Mask others = 0;
  if (missed != 0) {
    // Two normal mantissas have a product of at least 2^104.
    EACH_ROW (j) others |= BIT((scratch(m, 3)[j] | scratch(m, 4)[j]) == 0, j);
  }
  return others & rows;
}
#endif

// Returns false, having added nothing, for a value that is not finite or is outside the range.
INLINE bool add_float(Machine* m, uint entry, uint word, long packed, long value) {
  const Float term = split_float(value);
  const uint shift = term.exponent - range_exponent(packed);
  if (shift / 32 > range_digits(packed) - DIGITS_PER_FLOAT ||
      term.exponent == NON_FINITE_EXPONENT) {
    return term.mantissa == 0;
  }
  add_digits(m, entry, word + shift / 32, shifted(term.mantissa, shift % 32));
  return true;
}

INLINE void sum_floats(Machine* m, uint word, Mask rows, long packed) {
#if TILE_IS_IN_REGISTERS || HAS_FP64
  if (!m->has_keys) rows = sum_similar_floats(m, word, rows, packed);
#endif
#if HAS_FLOAT_CACHE
  if (m->has_keys) {
    rows = add_to_float_cache(m, word, rows, false, range_digits(packed), range_exponent(packed));
  }
#endif
#if !TILE_IS_IN_REGISTERS
  if (m->has_keys && popcount(rows) > FEW_FLOATS) rows = add_normal_floats(m, word, rows, packed);
#endif
  if (rows == 0) return;

  const uint digits = range_digits(packed);
  Mask rare = 0;
  broadcast_first_entry(m);
  EACH_ROW_IN (j, rows) rare |= BIT(!add_float(m, m->entry[j], word, packed, m->acc[j]), j);
  if (rare == 0) return;

  spill_with_entries(m);
  EACH_STORED_ROW_IN (j, rare) {
    const long value = scratch(m, 0)[j];
    if (abs(value) < kOrderedInfinity) {
      record_outlier(m, j, packed, value, 0);
    } else {
      const uint flag = value == kOrderedNan ? kSawNan
                        : value > 0          ? kSawInfinity
                                             : kSawMinusInfinity;
      merge_into(m, scratch(m, 2)[j], word + digits, kMergeOr, flag);
    }
  }
}

INLINE void sum_float_products(Machine* m, uint word, Mask rows, long packed) {
#if HAS_FLOAT_CACHE
  rows = add_to_float_cache(m, word, rows, true, range_digits(packed), range_exponent(packed));
#endif
#if !TILE_IS_IN_REGISTERS
  if (popcount(rows) > FEW_FLOATS) rows = add_normal_products(m, word, rows, packed);
  if (rows == 0) return;
#endif
  spill_with_entries(m);
  EACH_STORED_ROW_IN (j, rows) {
    const long first = scratch(m, 0)[j], second = scratch(m, 1)[j];
    const Float a = split_float(first), b = split_float(second);
    if (first == 0 || second == 0 || max(a.exponent, b.exponent) == NON_FINITE_EXPONENT) continue;
    const uint shift = a.exponent + b.exponent - range_exponent(packed);
    if (shift / 32 <= range_digits(packed) - DIGITS_PER_PRODUCT) {
      add_product(m, scratch(m, 2)[j], word + shift / 32, a.mantissa, b.mantissa, shift % 32,
                  DIGITS_PER_PRODUCT);
    } else {
      record_outlier(m, j, packed, first, second);
    }
  }
}

#endif  // GPUAGG_KERNELS_OPERATORS_FLOAT_STATES_CL_
