// Sums and extremes of numerics that need more than one word.
#ifndef GPUAGG_KERNELS_NUMERIC_STATES_CL_
#define GPUAGG_KERNELS_NUMERIC_STATES_CL_

#include "kernels/abi/entry.h"
#include "kernels/operators/groups.cl"
#include "kernels/operators/states.cl"
#include "kernels/vm/numerics.cl"

// Four digits, from `word` on.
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
  EACH_WIDE_ROW(j) {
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

// `packed` is a NumericSum. The word after the digits keeps the greatest display scale.
INLINE void sum_numerics(Machine* m, uint word, long packed) {
  const Mask null =
      nulls_of(m, unpack_slot(packed)) | nulls_of(m, unpack_slot(packed >> kSumFactorAt));
  spill_with_entries(m);
  EACH_STORED_ROW_IN (j, m->live & ~null) {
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

// Keeps the minimum or the maximum of values that no atomic operation can hold.
//
// A value that fits one word is merged into its group's entry as usual. Any other becomes a
// *candidate*: an entry of its own, whose key is its group's and then, in `parts` more words from
// `first_word` on, all but the value's lowest part. That part is the entry's state, and the host
// picks the best of a group's candidates. To keep them few, the group's entry also keeps the best
// prefix so far, and a row with a worse one is dropped.
INLINE void merge_numeric_extreme(Machine* m, uint word, struct NumberSlot slot, uint first_word,
                                  uint parts, ulong flip) {
  Mask long_rows = 0;
  spill_with_entries(m);
  __private long *prefixes = scratch(m, 0), *entries = scratch(m, 2);
  EACH_STORED_ROW_IN (j, m->live & ~nulls_of(m, slot)) {
    const struct Wide value = wide_at(m, slot, j);
    // A state of zero must mean that no such value came.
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

#endif  // GPUAGG_KERNELS_NUMERIC_STATES_CL_
