// The instructions with which a staged scan collects values: see Collector in abi/stages.h.
#ifndef GPUAGG_KERNELS_OPERATORS_COLLECTORS_CL_
#define GPUAGG_KERNELS_OPERATORS_COLLECTORS_CL_

#include "kernels/abi/stages.h"
#include "kernels/operators/groups.cl"
#include "kernels/vm/machine.cl"

INLINE struct Collector collector_of(Machine* m, uint index) {
  return ((__global const struct Collector*)(m->task + 1))[index];
}

// Writes `key` to the word if that is empty, and returns what it held.
INLINE ulong exchange_if_empty(Machine* m, __global ulong* word, ulong key) {
#if HAS_TEAMS
  if (m->is_team) return atom_cmpxchg(word, 0UL, key);
#endif
  const ulong found = *word;
  if (found == 0) *word = key;
  return found;
}

// A set's key is that of the row's group, with a value from bit `first_bit` on.
INLINE ulong set_word(Machine* m, uint word, uint j, ulong value, uint first_bit) {
  const uint value_word = first_bit / kKeyBitsPerWord;
  const ulong own = word < m->task->key_words ? key_word(m, word, j) : kKeyWordUsed;
  if (word < value_word) return own;
  return own | (word == value_word ? value << first_bit % kKeyBitsPerWord : value >> 63);
}

// Adds each row's value, less `base`, to a set, and returns the rows whose values were new to their
// groups. `place` is a SetPlace. The set has room for every row.
INLINE Mask insert_values(Machine* m, Mask rows, uint index, uint place, long base) {
  const struct Collector set = collector_of(m, index);
  const uint first_bit = place >> kSetFirstBitAt & 0xffff, words = place >> kSetWordsAt;
  __global ulong* table = m->report + set.first_word;
  __private long* values = scratch(m, 0);
  EACH_ROW (j) values[j] = (ulong)m->acc[j] - (ulong)base;
  Mask added = 0;
  if (set.capacity == 0) {
    EACH_STORED_ROW_IN (j, rows) {
      const ulong bit = set_word(m, 0, j, values[j], first_bit) - kKeyWordUsed;
      __global uint* word = (__global uint*)table + bit / 32;
      const uint mask = 1u << bit % 32;
      uint before;
      if (HAS_TEAMS && m->is_team) {
        before = atomic_or(word, mask);
      } else {
        before = *word, *word = before | mask;
      }
      added |= BIT((before & mask) == 0, j);
    }
    return added;
  }

  __private long* slots = scratch(m, 1);
  EACH_STORED_ROW_IN (j, rows) {
    ulong hash = m->task->hash_seed;
    for (uint word = 0; word < words; ++word) {
      hash = hash_with(hash, set_word(m, word, j, values[j], first_bit));
    }
    slots[j] = slot_for(hash, set.capacity);
    PREFETCH(table + slots[j] * words);
  }
  // As in a group table, a slot is claimed a word at a time. Whoever writes the last word has added
  // the value.
  EACH_STORED_ROW_IN (j, rows) {
    uint slot = slots[j];
    ulong found = 0;
    for (uint word = 0; word < words;) {
      const ulong key = set_word(m, word, j, values[j], first_bit);
      found = exchange_if_empty(m, table + (size_t)slot * words + word, key);
      const bool matches = found == 0 || found == key;
      word = matches ? word + 1 : 0;
      if (!matches) slot = slot + 1 == set.capacity ? 0 : slot + 1;
    }
    added |= BIT(found == 0, j);
  }
  return added;
}

// Appends each row's value, XOR `flip`, to a list, after `key_words` words of its group's key. The
// list has room for every row.
INLINE void append_values(Machine* m, Mask rows, uint index, uint key_words, ulong flip) {
  if (rows == 0) return;
  __global ulong* list = m->report + collector_of(m, index).first_word;
  __global uint* size = &((__global struct List*)list)->size;
  const uint count = popcount(rows);
  const uint first = HAS_TEAMS && m->is_team ? atomic_add(size, count) : (*size += count) - count;
  __global ulong* record = list + kListHeaderWords + (size_t)first * (key_words + 1);
  __private long* values = scratch(m, 0);
  EACH_ROW (j) values[j] = m->acc[j] ^ flip;
  EACH_STORED_ROW_IN (j, rows) {
    for (uint word = 0; word < key_words; ++word) *record++ = key_word(m, word, j);
    *record++ = values[j];
  }
}

// The accumulator has a selection's first sort key. In the scan phase this lists it, and ends every
// row. In the rescan phase it keeps the rows that do not come after the cutoff. Returns the rows to
// append to the list.
INLINE Mask apply_cutoff(Machine* m, uint index, bool nulls_first, ulong flip) {
  __global const struct List* list =
      (__global const struct List*)(m->report + collector_of(m, index).first_word);
  const ulong flags = list->cutoff_flags, cutoff = list->cutoff;
  const Mask listed = flags == 0 ? m->live & ~m->null : 0;
  Mask leading = 0;
  EACH_ROW (j) leading |= BIT((m->acc[j] ^ flip) <= cutoff, j);
  leading = nulls_first || (flags & kListIsShort) ? leading | m->null : leading & ~m->null;
  m->live &= flags == 0 ? 0 : leading;
  return listed;
}

#endif  // GPUAGG_KERNELS_OPERATORS_COLLECTORS_CL_
