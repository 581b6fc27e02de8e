// Sums and extremes of numerics that need more than one word.
#ifndef GPUAGG_KERNELS_OPERATORS_NUMERIC_STATES_CL_
#define GPUAGG_KERNELS_OPERATORS_NUMERIC_STATES_CL_

#include "kernels/abi/entry.h"
#include "kernels/operators/groups.cl"
#include "kernels/operators/states.cl"
#include "kernels/vm/numerics.cl"

// Adds wide numerics to a sum of four digits, which start at `word`.
INLINE void sum_wide_numerics(Machine* m, uint word, struct NumberSlot slot) {
  const Mask rows = m->live & ~nulls_of(m, slot);
  __private const long *low = temporary(m, slot.temporary), *high = low + TILE_ROWS;
  if (m->has_keys) {
    spill_with_entries(m);
    EACH_STORED_ROW_IN (j, rows) {
      add_into(m, scratch(m, 2)[j], word, LOW_DIGIT(low[j]));
      add_into(m, scratch(m, 2)[j], word + 1, (ulong)low[j] >> 32);
      if (high[j] != 0) add_wide(m, scratch(m, 2)[j], word + 2, high[j]);
    }
    return;
  }
  long digits[4] = {0, 0, 0, 0};
  EACH_STORED_ROW (j) {
    const long is_counted = -(long)HAS(rows, j);
    digits[0] += LOW_DIGIT(low[j] & is_counted);
    digits[1] += (ulong)(low[j] & is_counted) >> 32;
    digits[2] += LOW_DIGIT(high[j] & is_counted);
    digits[3] += (high[j] & is_counted) >> 32;
  }
#pragma unroll
  for (int digit = 0; digit < 4; ++digit) add_into(m, m->first_entry, word + digit, digits[digit]);
}

// Works out what a row adds to a sum, in units of its last decimal place. Returns whether it fits.
SHARED_OUTLINED bool term_of_sum(struct Decimal* term, long packed, const long* words) {
  const int scale = packed >> kSumScaleAt & 0xff;
  unpack_exact(term, words, TILE_ROWS, packed);
  if (packed >> kSumHasFactorAt & 1) {
    struct Decimal factor;
    unpack_exact(&factor, words, TILE_ROWS, packed >> kSumFactorAt);
    decimal_multiply(term, &factor);
  }
  if (term->scale > scale) decimal_drop_zeros(term);
  decimal_raise_scale(term, scale);
  return term->scale == scale && !term->magnitude.overflowed &&
         term->magnitude.size <= (packed >> kSumDigitsAt & 0xff);
}

// The functions from here to sum_numerics() add rows to the sum at `word`, the fastest first.
// `packed` is a NumericSum. The word after the digits keeps the greatest display scale.

// Adds the rows that have the sum's own scale, as fixed-point numerics do. Returns the other rows.
// REQUIRES: the terms have one word and no factor, and the sum has one digit or two.
INLINE Mask sum_one_word_numerics(Machine* m, uint word, long packed, Mask rows) {
  const uint digits = packed >> kSumDigitsAt & 0xff;
  __private const long* mantissas = temporary(m, unpack_slot(packed).temporary);
  __private const long* scales = mantissas + TILE_ROWS;
  Mask others = 0;
  EACH_STORED_ROW (j) others |= BIT((scales[j] & 0xffff) != (packed >> kSumScaleAt & 0xff), j);
  const Mask added = rows & ~others;
  if (m->has_keys) {
    EACH_STORED_ROW_IN (j, added) {
      const uint entry = scratch(m, 2)[j];
      add_into(m, entry, word, digits == 1 ? mantissas[j] : LOW_DIGIT(mantissas[j]));
      if (digits == 2) add_into(m, entry, word + 1, mantissas[j] >> 32);
      merge_into(m, entry, word + digits, kMergeMax, display_scale_in(scales[j]));
    }
    return rows & others;
  }
  long low = 0, high = 0, greatest_scales = 0;
  EACH_STORED_ROW (j) {
    const long is_added = -(long)HAS(added, j);
    low += LOW_DIGIT(mantissas[j] & is_added);
    high += (mantissas[j] & is_added) >> 32;
    greatest_scales = max(greatest_scales, scales[j] & is_added);
  }
  add_into(m, m->first_entry, word, low);
  add_into(m, m->first_entry, word + digits - 1, digits == 1 ? WRAPPING(high, <<, 32) : high);
  merge_into(m, m->first_entry, word + digits, kMergeMax, display_scale_in(greatest_scales));
  return rows & others;
}

// The digits of a product of two words and one.
#define TERM_DIGITS 6

// Works out each row's digits and display scale, without branches. Returns the rows whose terms are
// not two words times one: times a power of ten or, at the sum's own scale, times the factor.
INLINE Mask find_terms(__private long terms[TERM_DIGITS + 1][TILE_ROWS],
                       __private const long* temporaries, long packed) {
  const struct NumberSlot slot = unpack_slot(packed), factor = unpack_slot(packed >> kSumFactorAt);
  const ulong has_factor = ALL_IF(packed >> kSumHasFactorAt & 1);
  const long scale = packed >> kSumScaleAt & 0xff, digits = packed >> kSumDigitsAt & 0xff;
  Mask others = rows_past_two_words(temporaries, slot) | rows_past_two_words(temporaries, factor);
  EACH_TILE_ROW (j) {
    NumericRow x = numeric_row(temporaries, slot, j);
    const NumericRow y = numeric_row(temporaries, factor, j);
    const ulong zeros = scale - x.scale - (y.scale & has_factor);
    const ulong third = multiply_row(&x, has_factor ? y.low : wrapping_power(10, zeros));
    const ulong sign = x.sign ^ (y.sign & has_factor);
    ulong excess = (zeros | y.high) & has_factor;
#pragma unroll
    for (int i = 0; i < TERM_DIGITS; ++i) {
      const ulong digit = (uint)((i < 2 ? x.low : i < 4 ? x.high : third) >> i % 2 * 32);
      terms[i][j] = NEGATED_IF(sign, digit);
      excess |= digit & ALL_IF(i >= digits);
    }
    terms[TERM_DIGITS][j] = x.display_scale + (y.display_scale & has_factor);
    others |= BIT((zeros > kMaxWordExponent) | (excess != 0), j);
  }
  return others;
}

// Adds the rows that find_terms() can hold. Returns the other rows.
INLINE Mask sum_two_word_numerics(Machine* m, uint word, long packed, Mask rows) {
  const int digits = packed >> kSumDigitsAt & 0xff;
  long terms[TERM_DIGITS + 1][TILE_ROWS];
  const Mask others = find_terms(terms, m->temporaries, packed), added = rows & ~others;
  __private const long* display_scales = terms[TERM_DIGITS];
  if (m->has_keys) {
    EACH_STORED_ROW_IN (j, added) {
      const uint entry = scratch(m, 2)[j];
#pragma unroll
      for (int i = 0; i < TERM_DIGITS; ++i) {
        // Adding zero costs a CPU less than a branch does, but a team an atomic operation.
        if (HAS_TEAMS ? terms[i][j] != 0 : i < digits) add_into(m, entry, word + i, terms[i][j]);
      }
      merge_into(m, entry, word + digits, kMergeMax, display_scales[j]);
    }
    return rows & others;
  }
  for (int i = 0; i < min(digits, TERM_DIGITS); ++i) {
    long sum = 0;
    EACH_STORED_ROW (j) sum += terms[i][j] & -(long)HAS(added, j);
    add_into(m, m->first_entry, word + i, sum);
  }
  long greatest = 0;
  EACH_STORED_ROW (j) greatest = max(greatest, display_scales[j] & -(long)HAS(added, j));
  merge_into(m, m->first_entry, word + digits, kMergeMax, greatest);
  return rows & others;
}

INLINE void sum_numerics(Machine* m, uint word, long packed) {
  const struct NumberSlot slot = unpack_slot(packed);
  Mask rows = m->live & ~nulls_of(m, slot) & ~nulls_of(m, unpack_slot(packed >> kSumFactorAt));
  spill_with_entries(m);
  if (slot.form == kUnconstrainedForm && mantissa_words(slot) == 1 &&
      !(packed >> kSumHasFactorAt & 1) && (packed >> kSumDigitsAt & 0xff) <= 2) {
    rows = sum_one_word_numerics(m, word, packed, rows);
  }
  if (popcount(rows) >= TILE_ROWS / 8) rows = sum_two_word_numerics(m, word, packed, rows);
  EACH_STORED_ROW_IN (j, rows) {
    const uint entry = scratch(m, 2)[j];
    struct Decimal term;
    if (!term_of_sum(&term, packed, m->temporaries + j)) {
      fail_rows(m, BIT(1, j), kNumericOverflow);
      continue;
    }
    for (int i = 0; i < term.magnitude.size; ++i) {
      add_into(m, entry, word + i, with_sign(term.magnitude.limbs[i], term.negative));
    }
    merge_into(m, entry, word + (packed >> kSumDigitsAt & 0xff), kMergeMax, term.display_scale);
  }
}

SHARED_OUTLINED long prefix_of(const long* words, uint packed_slot) {
  struct Decimal x;
  unpack_exact(&x, words, TILE_ROWS, packed_slot);
  return decimal_prefix(&x);
}

INLINE ulong load_from_table(Machine* m, uint word) {
#if HAS_TEAMS
  if (m->is_team) return ATOMIC_LOAD(__global, m->table + word);
#endif
  return m->table[word];
}

// The rows whose prefixes are worse than the best so far, as nearly all soon are. It has no branch
// for a CPU to mispredict. REQUIRES: the slot is wide, and the table is this work-item's own.
INLINE Mask beaten_rows(Machine* m, Mask rows, uint word, struct NumberSlot slot, ulong flip) {
  __private const long* entries = scratch(m, 2);
  Mask beaten = 0;
  EACH_STORED_ROW_IN (j, rows) {
    beaten |= BIT(m->table[entries[j] + word + 1] > (flip ^ wide_prefix(wide_at(m, slot, j))), j);
  }
  return beaten;
}

// Keeps the minimum or the maximum of values that no atomic operation can hold.
//
// A value that fits one word is merged into its group's entry as usual. Any other becomes a
// *candidate*: an entry of its own, whose key is its group's and then, in `parts` more words from
// `first_word` on, all but the value's lowest part. That part is the entry's state, and the host
// picks the best of a group's candidates. To keep them few, the group's entry also keeps the best
// *prefix* so far: one word that sorts as the value does, less finely. A row with a worse one is
// dropped.
INLINE void merge_numeric_extreme(Machine* m, uint word, struct NumberSlot slot, uint first_word,
                                  uint parts, ulong flip) {
  Mask long_rows = 0;
  spill_with_entries(m);
  __private long *prefixes = scratch(m, 0), *entries = scratch(m, 2);
  Mask rows = m->live & ~nulls_of(m, slot);
  if (!HAS_TEAMS && slot.form == kWideForm) rows &= ~beaten_rows(m, rows, word, slot, flip);
  EACH_STORED_ROW_IN (j, rows) {
    const struct Wide value = wide_at(m, slot, j);
    // The value that would be stored as zero becomes a candidate, since zero means an empty state.
    if (slot.form == kWideForm && (long)value.high == (long)value.low >> 63 && value.low != flip) {
      merge_into(m, entries[j], word, kMergeMax, value.low ^ flip);
      continue;
    }
    // A team's cache would hide the best prefix from other teams.
    if (HAS_TEAMS && (entries[j] & IN_CACHE)) entries[j] = find_in_table(m, j, hash_key(m, j));
    if (entries[j] == NO_ENTRY) return;
    prefixes[j] = flip ^ (slot.form == kWideForm ? wide_prefix(value)
                                                 : prefix_of(m->temporaries + j, pack_slot(slot)));
    if (load_from_table(m, entries[j] + word + 1) > prefixes[j]) continue;
    merge_into(m, entries[j], word + 1, kMergeMax, prefixes[j]);
    long_rows |= BIT(1, j);
  }
  EACH_STORED_ROW_IN (j, long_rows) {
    if (load_from_table(m, entries[j] + word + 1) > prefixes[j]) continue;
    key_tile(m, first_word)[j] |=
        (ulong)(word + 1) << kCandidateStateAt | part_at(m, slot, kScalesPart, 32, j);
    for (uint part = 1; part < parts; ++part) {
      key_tile(m, first_word + part)[j] |= part_at(m, slot, part, kPartBits, j);
    }
    const uint candidate = find_in_table(m, j, hash_key(m, j));
    for (uint part = 0; part < parts; ++part) key_tile(m, first_word + part)[j] = kKeyWordUsed;
    if (candidate == NO_ENTRY) return;
    merge_into(m, candidate, word, kMergeMax, part_at(m, slot, 0, kPartBits, j) ^ flip);
  }
}

#endif  // GPUAGG_KERNELS_OPERATORS_NUMERIC_STATES_CL_
