// A CPU's short way to sum floats and their products, for a long segment with few groups. Adding a
// row's digits to its entry takes up to five stores, and as many shifts that differ in each row.
// The *float cache* takes one store and no shifts, and is added to the table now and then.
//
//   window  The bits that one state's cache holds. They are the same for all rows, and lie just
//           above the greatest term of some tile. float_states.cl adds the rows that do not fit.
//   limb    48 bits of the window, in a word of their own: two for a sum, and three for products.
//
// Terms are cut into limbs by float additions that are exact. So is a product, as its rounded value
// plus the error that a fused multiply-add gives.
#ifndef GPUAGG_KERNELS_OPERATORS_FLOAT_CACHE_CL_
#define GPUAGG_KERNELS_OPERATORS_FLOAT_CACHE_CL_

#include "kernels/abi/ordered_float.h"
#include "kernels/operators/states.cl"

// So few rows are quicker one by one than with their whole tile.
#define FEW_FLOATS (TILE_ROWS / 8)

#if HAS_FLOAT_CACHE

#define LIMB_BITS 48
#define MAX_CACHED_ROWS (1 << (62 - LIMB_BITS))
#define MAX_CACHED_STATES 16
#define MAX_CACHED_SUMS 8192
// With fewer rows, clearing and flushing would cost more than the cache saves.
#define MIN_ROWS_PER_CACHED_SUM 16
#define MIN_CACHED_SEGMENT_ROWS (16 * TILE_ROWS)
// Later terms may be this many bits longer than the one that placed the window.
#define WINDOW_HEADROOM 6

typedef struct {
  __global ulong* digits;  // in the table's first entry
  __private long4* sums;   // the limbs of each entry
  int digit_count;
  int place;  // of the window, in bits from the first digit's start
  // The magnitudes that the window holds whole, as bits.
  long least, greatest;
  uint rows;  // since the last flush
  uint moves;
  uint tiles_to_skip;
} CachedState;

struct FloatCache {
  long4 sums[MAX_CACHED_SUMS];
  CachedState states[MAX_CACHED_STATES];
  uint state_count;
  uint room;  // for so many states
};

INLINE void open_float_cache(Machine* m, __private struct FloatCache* cache, uint rows) {
  const uint capacity = max(m->task->capacity, 1u);
  m->float_cache = cache;
  cache->state_count = cache->room = 0;
  if (rows < MIN_CACHED_SEGMENT_ROWS || capacity > rows / MIN_ROWS_PER_CACHED_SUM) return;
  cache->room = min(MAX_CACHED_SUMS / capacity, (uint)MAX_CACHED_STATES);
}

// Adds limb * 2^place. What lies past the last digit is added to that digit.
INLINE void add_limb(__global ulong* digits, int digit_count, int place, long limb) {
  __global ulong* digit = digits + place / 32;
  const int shift = place % 32, later_digits = digit_count - 1 - place / 32;
  const long rest = limb >> (32 - shift);
  digit[0] += LOW_DIGIT((ulong)limb << shift);
  digit[1] += later_digits > 1 ? LOW_DIGIT(rest) : rest;
  if (later_digits > 1) digit[2] += rest >> 32;
}

SHARED_OUTLINED void flush_cached_state(__private CachedState* state,
                                        __global const struct Task* task) {
  for (uint slot = 0; state->rows > 0 && slot < task->capacity; ++slot) {
    __private const long* limbs = (__private const long*)(state->sums + slot);
    for (int limb = 0; limb < 3; ++limb) {
      if (limbs[limb] == 0) continue;
      add_limb(state->digits + slot * task->entry_words, state->digit_count,
               state->place + limb * LIMB_BITS, limbs[limb]);
    }
    state->sums[slot] = 0;
  }
  state->rows = 0;
}

INLINE void close_float_cache(Machine* m) {
  for (uint i = 0; i < m->float_cache->state_count; ++i) {
    flush_cached_state(m->float_cache->states + i, m->task);
  }
}

// Finds or adds the state at `word`, or returns null. A new one's window holds only zeros.
INLINE __private CachedState* cached_state(Machine* m, uint word, int digit_count) {
  __private struct FloatCache* cache = m->float_cache;
  __private CachedState* state = cache->states;
  for (; state < cache->states + cache->state_count; ++state) {
    if (state->digits == m->table + word) return state;
  }
  if (cache->state_count == cache->room) return 0;
  const uint capacity = m->task->capacity;
  const CachedState empty = {.digits = m->table + word,
                             .sums = cache->sums + cache->state_count++ * capacity,
                             .digit_count = digit_count,
                             .least = LONG_MAX};
  *state = empty;
  for (uint slot = 0; slot < capacity; ++slot) state->sums[slot] = 0;
  return state;
}

INLINE double factor_at(__private const long* tile, int j) {
  return as_double(bits_from_ordered(tile[j]));
}

// The bits of the magnitude of row j's term, once rounded.
INLINE long magnitude_of_term(Machine* m, int j, bool is_product) {
  const double term = factor_at(m->acc, j) * (is_product ? factor_at(m->operand, j) : 1);
  return as_long(term) & LONG_MAX;
}

// Negative if the window lacks a bit of row j's term. A product that underflows is no true zero.
INLINE long misfit(Machine* m, int j, bool is_product, long least, long greatest) {
  const long magnitude = magnitude_of_term(m, j, is_product);
  const bool is_zero = (m->acc[j] == 0) | (is_product & (m->operand[j] == 0));
  return (greatest - magnitude) | (is_zero ? 0 : magnitude - least);
}

// Adding this to a small number rounds it to a multiple of 2^exponent, and leaves that multiple in
// the sum's low bits.
INLINE double rounder_for(int exponent) {
  return as_double((ulong)(exponent + 1075) << 52 | 1UL << 51);
}

// Writes the limbs of every row, live or not, to the scratch tiles: those of a sum in pairs, and
// those of a product in fours. Returns whether all fit the window, which starts at 2^exponent.
INLINE bool cut_into_limbs(Machine* m, bool is_product, int exponent, long least, long greatest) {
  const double low_rounder = rounder_for(exponent),
               middle_rounder = rounder_for(exponent + LIMB_BITS),
               high_rounder = rounder_for(exponent + 2 * LIMB_BITS);
  long misfits = 0;
  for (int j = 0; j < TILE_ROWS; ++j) {
    misfits |= misfit(m, j, is_product, least, greatest);
    __private long* limbs = scratch(m, 0) + (is_product ? 4 : 2) * j;
    double rest = factor_at(m->acc, j), middle_start = middle_rounder;
    if (is_product) {
      const double rounded = rest * factor_at(m->operand, j), high = rounded + high_rounder;
      limbs[2] = WRAPPING(as_long(high), -, as_long(high_rounder));
      limbs[3] = 0;
      // This is exact, since the rounded product has no bit in the low limb.
      middle_start += rounded - (high - high_rounder);
      rest = __builtin_fma(rest, factor_at(m->operand, j), -rounded);
    }
    const double middle = middle_start + rest, low = rest - (middle - middle_start) + low_rounder;
    limbs[0] = WRAPPING(as_long(low), -, as_long(low_rounder));
    limbs[1] = WRAPPING(as_long(middle), -, as_long(middle_rounder));
  }
  return misfits >= 0;
}

// Puts the window where it suits these rows. Terms that no window suits would keep it moving, so
// each move makes the cache wait twice as long.
INLINE void move_window(Machine* m, __private CachedState* state, Mask rows, bool is_product,
                        int low_exponent) {
  flush_cached_state(state, m->task);
  state->tiles_to_skip = (1u << state->moves++) - 1;
  long greatest = 0;
  EACH_ROW_IN (j, rows) greatest = max(greatest, magnitude_of_term(m, j, is_product));
  const int bits = (is_product ? 3 : 2) * LIMB_BITS;
  const int top = (int)(greatest >> 52) - 1022 + WINDOW_HEADROOM;
  state->place = clamp(top - bits - low_exponent, 0, 32 * state->digit_count - bits);
  const long biased = low_exponent + state->place + 1023;
  state->least = (biased + (is_product ? 106 : 52)) << 52;
  state->greatest = ((biased + bits) << 52) - 1;
}

INLINE void add_limbs(Machine* m, __private long4* sums, Mask rows, bool is_product) {
  __private const long4* fours = (__private const long4*)scratch(m, 0);
  __private const long2* pairs = (__private const long2*)scratch(m, 0);
  if (!m->has_keys) {
    long4 sum = 0;
    DO_FOR_ROWS_IN(j, rows, sum += is_product ? fours[j] : (long4)(pairs[j], 0, 0));
    sums[0] += sum;
    return;
  }
  // An entry's offset is a multiple of its size, so multiplying by this divides exactly.
  const uint reciprocal = UINT_MAX / KNOWN(entry_words, m->task->entry_words) + 1;
  __private long* bytes = scratch(m, 4);
  EACH_ROW (j) bytes[j] = ((ulong)m->entry[j] * reciprocal >> 32) * sizeof(long4);
  __private char* first = (__private char*)sums;
  if (is_product) {
    DO_FOR_ROWS_IN(j, rows, *(__private long4*)(first + bytes[j]) += fours[j]);
  } else {
    DO_FOR_ROWS_IN(j, rows, *(__private long2*)(first + bytes[j]) += pairs[j]);
  }
}

// Adds the accumulator, or its product with the operand, to the cache of the state at `word`, whose
// digits count from 2^low_exponent. Returns the rows that it leaves.
INLINE Mask add_to_float_cache(Machine* m, uint word, Mask rows, bool is_product, int digit_count,
                               int low_exponent) {
  // Every number on the way must be normal, wherever the window is.
  if (low_exponent < -1022 || low_exponent + 32 * digit_count > 1023 - 2 * 52) return rows;
  // An entry of the overflow list has no slot.
  if (popcount(rows) <= FEW_FLOATS || m->has_overflowed) return rows;
  __private CachedState* state = cached_state(m, word, digit_count);
  if (state == 0) return rows;
  if (state->tiles_to_skip > 0) {
    --state->tiles_to_skip;
    return rows;
  }

  const long least = state->least, greatest = state->greatest;
  Mask others = 0;
  if (!cut_into_limbs(m, is_product, low_exponent + state->place, least, greatest)) {
    for (int j = 0; j < TILE_ROWS; ++j) {
      others |= BIT(misfit(m, j, is_product, least, greatest) < 0, j);
    }
    others &= rows;
    if (popcount(others) > FEW_FLOATS / 2) {
      move_window(m, state, rows, is_product, low_exponent);
      return rows;
    }
  }
  if (state->rows == MAX_CACHED_ROWS) flush_cached_state(state, m->task);
  state->rows += TILE_ROWS;
  add_limbs(m, state->sums, rows & ~others, is_product);
  return others;
}

#endif

#endif  // GPUAGG_KERNELS_OPERATORS_FLOAT_CACHE_CL_
