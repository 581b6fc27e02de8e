// Adds a tile to states of integers. Without keys, the tile is first reduced in registers.
// Sums are 32-bit digits in 64-bit words, so 2^31 rows can be added before a carry matters.
#ifndef GPUAGG_KERNELS_OPERATORS_STATES_CL_
#define GPUAGG_KERNELS_OPERATORS_STATES_CL_

#include "kernels/vm/expressions.cl"
#include "kernels/vm/machine.cl"
#include "kernels/vm/words.cl"

#define LOW_DIGIT(value) ((long)(uint)(value))

INLINE void count_rows(Machine* m, uint word, Mask rows) {
  if (m->has_keys) {
    DO_FOR_ROWS_IN(j, rows, add_into(m, m->entry[j], word, 1));
  } else {
    add_into(m, m->first_entry, word, popcount(rows));
  }
}

INLINE void sum_narrow(Machine* m, uint word, Mask rows) {
  if (m->has_keys) {
    DO_FOR_ROWS_IN(j, rows, add_into(m, m->entry[j], word, m->acc[j]));
    return;
  }
  long sum = 0;
  EACH_ROW (j) sum += m->acc[j] & -(long)HAS(rows, j);
  add_into(m, m->first_entry, word, sum);
}

INLINE void add_wide(Machine* m, uint entry, uint word, long value) {
  add_into(m, entry, word, LOW_DIGIT(value));
  add_into(m, entry, word + 1, value >> 32);
}

INLINE void sum_wide(Machine* m, uint word, Mask rows) {
  if (m->has_keys) {
    DO_FOR_ROWS_IN(j, rows, add_wide(m, m->entry[j], word, m->acc[j]));
    return;
  }
  long low = 0, high = 0;
  EACH_ROW (j) {
    const long value = m->acc[j] & -(long)HAS(rows, j);
    low += LOW_DIGIT(value);
    high += value >> 32;
  }
  add_into(m, m->first_entry, word, low);
  add_into(m, m->first_entry, word + 1, high);
}

INLINE void merge_word(Machine* m, uint word, Mask rows, uint merge, ulong flip) {
  if (m->has_keys) {
    DO_FOR_ROWS_IN(j, rows, merge_into(m, m->entry[j], word, merge, m->acc[j] ^ flip));
    return;
  }
  ulong value = 0;
  if (merge == kMergeMax) {
    EACH_ROW (j) value = max(value, (m->acc[j] ^ flip) & (0 - (ulong)HAS(rows, j)));
  } else {
    EACH_ROW (j) value = merged(merge, value, (m->acc[j] ^ flip) & (0 - (ulong)HAS(rows, j)));
  }
  merge_into(m, m->first_entry, word, merge, value);
}

// Gives every row the only entry, if the program has no keys. Code that serves both kinds of
// program starts with this, since choosing between two registers by address would force both into
// memory.
INLINE void broadcast_first_entry(Machine* m) {
  if (!m->has_keys)
    EACH_ROW (j) m->entry[j] = m->first_entry;
}

// As spill_arguments(), and copies the rows' entries to scratch tile 2.
INLINE void spill_with_entries(Machine* m) {
  spill_arguments(m);
  broadcast_first_entry(m);
  EACH_ROW (j) scratch(m, 2)[j] = m->entry[j];
}

// Adds a * b * 2^shift, for shift < 32, as `digits` digits: 4 if shift is 0, else 5.
INLINE void add_product(Machine* m, uint entry, uint word, long a, long b, uint shift, int digits) {
  ulong low = (ulong)a * (ulong)b;
  long high = multiply_high_signed(a, b);
  long carried = 0;
#pragma unroll
  for (int digit = 0; digit < digits; ++digit) {
    const bool is_last = digit == digits - 1;
    carried += WRAPPING(is_last ? (long)low : LOW_DIGIT(low), <<, shift);
    add_into(m, entry, word + digit, is_last ? carried : LOW_DIGIT(carried));
    carried >>= 32;
    low = low >> 32 | (ulong)high << 32;
    high >>= 32;
  }
}

INLINE void sum_products(Machine* m, uint word, Mask rows) {
  spill_with_entries(m);
  EACH_STORED_ROW_IN (j, rows) {
    add_product(m, scratch(m, 2)[j], word, scratch(m, 0)[j], scratch(m, 1)[j], 0, 4);
  }
}

#endif  // GPUAGG_KERNELS_OPERATORS_STATES_CL_
