// The instructions with which a staged scan collects values: see Collector in abi/stages.h.
// On a device that has teams, a staged scan is always run by them.
#ifndef GPUAGG_KERNELS_OPERATORS_COLLECTORS_CL_
#define GPUAGG_KERNELS_OPERATORS_COLLECTORS_CL_

#include "kernels/abi/stages.h"
#include "kernels/operators/groups.cl"
#include "kernels/vm/machine.cl"

INLINE struct Collector collector_of(Machine* m, uint index) {
  return ((__global const struct Collector*)(m->task + 1))[index];
}

// Writes `key` to the word if that is empty, and returns what it held.
INLINE ulong exchange_if_empty(__global ulong* word, ulong key) {
#if HAS_TEAMS
  return atom_cmpxchg(word, 0UL, key);
#else
  const ulong found = *word;
  if (found == 0) *word = key;
  return found;
#endif
}

// A set's key is that of the row's group, with a value from bit `first_bit` on.
INLINE ulong set_word(Machine* m, uint word, uint j, ulong value, uint first_bit) {
  const uint value_word = first_bit / kKeyBitsPerWord;
  const ulong own = word < m->task->key_words ? key_word(m, word, j) : kKeyWordUsed;
  if (word < value_word) return own;
  return own | (word == value_word ? value << first_bit % kKeyBitsPerWord : value >> 63);
}

// Sets the operand to each row's key in a bitmap, whose values are in the accumulator.
INLINE void load_set_keys(Machine* m, uint first_bit, long base) {
  EACH_ROW (j) {
    const ulong group = m->has_keys ? key_word(m, 0, j) : kKeyWordUsed;
    m->operand[j] = group | ((ulong)m->acc[j] - (ulong)base) << first_bit;
  }
}

// Sets the bit of each key in the operand, and returns the rows whose bits were clear.
INLINE Mask set_bits(Machine* m, Mask rows, __global uint* bitmap) {
  Mask added = 0;
#if HAS_TEAMS
  // No result is used until all the atomics are under way.
  EACH_ROW_IN (j, rows) {
    const uint mask = 1u << (uint)m->operand[j] % 32;
    m->operand[j] = upsample(mask, atomic_or(bitmap + (uint)((ulong)m->operand[j] >> 5), mask));
  }
  EACH_ROW (j) added |= BIT((m->operand[j] & (ulong)m->operand[j] >> 32) == 0, j);
#else
  EACH_ROW_IN (j, rows) PREFETCH(bitmap + (uint)((ulong)m->operand[j] >> 5));
  EACH_ROW_IN (j, rows) {
    __global uint* word = bitmap + (uint)((ulong)m->operand[j] >> 5);
    const uint mask = 1u << (uint)m->operand[j] % 32;
    added |= BIT((*word & mask) == 0, j);
    *word |= mask;
  }
#endif
  return added & rows;
}

// Adds each row's value, less `base`, to a set, and returns the rows whose values were new to their
// groups. `place` is a SetPlace. The set has room for every row.
INLINE Mask insert_values(Machine* m, Mask rows, uint index, uint place, long base) {
  const struct Collector set = collector_of(m, index);
  const uint first_bit = place >> kSetFirstBitAt & 0xffff, words = place >> kSetWordsAt & 0x3ff;
  const uint stride = words + (place >> kSetCountsRowsAt);
  __global ulong* table = m->report + set.first_word;
  if (set.capacity == 0) {
    load_set_keys(m, first_bit, base);
    return set_bits(m, rows, (__global uint*)table);
  }

  __private long* values = scratch(m, 0);
  EACH_ROW (j) values[j] = (ulong)m->acc[j] - (ulong)base;
  Mask added = 0;
  __private long* slots = scratch(m, 1);
  EACH_STORED_ROW_IN (j, rows) {
    ulong hash = m->task->hash_seed;
    for (uint word = 0; word < words; ++word) {
      hash = hash_with(hash, set_word(m, word, j, values[j], first_bit));
    }
    slots[j] = slot_for(hash, set.capacity);
    PREFETCH(table + slots[j] * stride);
  }
  // As in a group table, a slot is claimed a word at a time. Whoever writes the last word has added
  // the value.
  EACH_STORED_ROW_IN (j, rows) {
    uint slot = slots[j];
    ulong found = 0;
    for (uint word = 0; word < words;) {
      const ulong key = set_word(m, word, j, values[j], first_bit);
      found = exchange_if_empty(table + (size_t)slot * stride + word, key);
      const bool matches = found == 0 || found == key;
      word = matches ? word + 1 : 0;
      if (!matches) slot = slot + 1 == set.capacity ? 0 : slot + 1;
    }
    added |= BIT(found == 0, j);
    if (stride == words) continue;
    __global uint* count = (__global uint*)(table + (size_t)slot * stride + words);
    values[j] = HAS_TEAMS ? atomic_inc(count) + 1 : ++*count;
  }
  if (stride == words) return added;
  EACH_ROW (j) m->acc[j] = values[j];
  return rows;
}

// Appends each row's value, XOR `flip`, to a list, after its group's key. The list has room for
// every row.
INLINE void append_values(Machine* m, Mask rows, uint index, ulong flip) {
  if (rows == 0) return;
  const uint key_words = m->task->key_words;
  __global ulong* list =
      m->task->flags & kTableIsList ? m->table : m->report + collector_of(m, index).first_word;
  __global uint* size = &((__global struct List*)list)->size;
  const uint count = popcount(rows);
  const uint first = HAS_TEAMS ? atomic_add(size, count) : (*size += count) - count;
  __global ulong* record = list + kListHeaderWords + (size_t)first * (key_words + 1);
  if (key_words == 0) {
    DO_FOR_ROWS_IN(j, rows, *record++ = m->acc[j] ^ flip);
    return;
  }
  __private long* values = scratch(m, 0);
  EACH_ROW (j) values[j] = m->acc[j] ^ flip;
  EACH_STORED_ROW_IN (j, rows) {
    for (uint word = 0; word < key_words; ++word) *record++ = key_word(m, word, j);
    *record++ = values[j];
  }
}

// A team bins only the earliest value of each tile, which spares it most of the atomics.
INLINE void fill_bins(Machine* m, __global ulong* bins, uint count, ulong flip) {
  const Mask rows = m->live & ~m->null;
  const uint tile = ((uint)m->chunk->first_position + m->row) / TILE_ROWS;
  EACH_ROW (j) m->acc[j] = ~(m->acc[j] ^ flip) & ALL_IF(HAS(rows, j));
#if HAS_TEAMS
  ulong earliest = 0;
  EACH_ROW (j) earliest = max(earliest, (ulong)m->acc[j]);
  merge_global(bins + (tile & (count - 1)), kMergeMax, earliest);
#else
  // The step is odd, so that rows which lie a power of two apart still spread over all the bins.
  bins += tile * (TILE_ROWS + 1) & (count - 1);
  EACH_ROW (j) bins[j] = max(bins[j], (ulong)m->acc[j]);
#endif
}

// The accumulator has a selection's first sort key. In the scan phase this bins it, and ends every
// row. In the rescan phase it keeps the rows that do not come after the cutoff.
INLINE void apply_cutoff(Machine* m, uint index, bool nulls_first, ulong flip) {
  const struct Collector bins = collector_of(m, index);
  __global const struct List* list = (__global const struct List*)(m->report + bins.first_word);
  const ulong flags = list->cutoff_flags, cutoff = list->cutoff;
  if (flags == 0) {
    fill_bins(m, m->report + bins.first_word + kListHeaderWords, bins.capacity, flip);
    m->live = 0;
    return;
  }
  Mask leading = 0;
  EACH_ROW (j) leading |= BIT((m->acc[j] ^ flip) <= cutoff, j);
  m->live &= nulls_first || (flags & kKeepsNulls) ? leading | m->null : leading & ~m->null;
}

#endif  // GPUAGG_KERNELS_OPERATORS_COLLECTORS_CL_
