// Grouping: packs each row's key, and finds its entry in a group table.
//
// The operators take the rows that a program has computed. Their nouns:
//   key      A row's GROUP BY values, packed as bit fields into one word or more.
//   table    An array of entries, with open addressing. A *slot* is an index into it. Keys that are
//            few and *dense* are their own slots, and need no hashing.
//   state    The words of an entry that hold one aggregate. Each merges by addition, maximum, OR or
//            XOR, so the order of the rows cannot matter. See states.cl, float_states.cl and
//            numeric_states.cl.
//   digit    32 bits of a sum, in a word of its own, so that an addition never has to carry.
//   cache    A small table in a team's local memory, in front of the real one. See cache.cl.
// leased_table.cl has the tasks that work on whole tables.
//
// No key word is zero, and each is written once, so an entry is claimed a word at a time by
// compare-and-swap. A work-item that meets a word other than its own moves to the next slot. The
// one that wins the last word has matched all the others, so every entry ends up with a real key,
// and all rows with one key make the same choice at each entry. No work-item waits, and no write
// needs to be seen before another.
#ifndef GPUAGG_KERNELS_OPERATORS_GROUPS_CL_
#define GPUAGG_KERNELS_OPERATORS_GROUPS_CL_

#include "kernels/abi/entry.h"
#include "kernels/abi/hashing.h"
#include "kernels/vm/machine.cl"
#include "kernels/vm/words.cl"

#define NO_ENTRY 0xffffffffu
#define MAX_TABLE_PROBES 512u
#define MAX_PROBES_TOGETHER 16u
#define MAX_CACHE_PROBES 4u

// Writes one field of the key, at a KeyPlace: the accumulator less `base`, or whether it is NULL.
INLINE void pack_key(Machine* m, uint place, long base, bool packs_null) {
  __private long* word = key_tile(m, (place >> kKeyWordAt) & 0x3ff);
  const uint shift = (place >> kKeyShiftAt) & 0x3f, drop = (place >> kKeyDropAt) & 0xff;
  const bool is_first = place >> kKeyIsFirstAt;
  DO_FOR_KEY_ROWS(j, {
    const ulong value = ((ulong)m->acc[j] - (ulong)base) >> drop;
    const ulong field = HAS(m->null, j) ? packs_null : packs_null ? 0 : value;
    word[j] = (is_first ? kKeyWordUsed : word[j]) | field << shift;
  });
}

INLINE ulong key_word(Machine* m, uint word, uint j) { return key_tile(m, word)[j]; }

INLINE ulong hash_words(Machine* m, uint words, uint j) {
  ulong hash = m->task->hash_seed;
  for (uint word = 0; word < words; ++word) hash = hash_with(hash, key_word(m, word, j));
  return hash;
}

INLINE ulong hash_key(Machine* m, uint j) {
  return hash_words(m, KNOWN(key_words, m->task->key_words), j);
}

// Ends the rows whose first key words are in another partition.
INLINE void keep_partition(Machine* m, uint words, struct Partition partition) {
  Mask others = 0;
  EACH_STORED_ROW_IN (j, m->live) {
    others |= BIT(!is_in_partition(hash_words(m, words, j), partition), j);
  }
  m->live &= ~others;
}

// Returns whether the word holds `key`, after writing it there if the word was empty.
INLINE bool claim_in_table(Machine* m, __global ulong* word, ulong key) {
#if HAS_TEAMS
  if (m->is_team) {
    ulong found = ATOMIC_LOAD(__global, word);
    if (found == 0) found = atom_cmpxchg(word, 0UL, key);
    return found == 0 || found == key;
  }
#endif
  if (*word == 0) *word = key;
  return *word == key;
}

// Gives row `j` an entry in the overflow list. If that has no room, reports the table as full and
// returns NO_ENTRY.
INLINE uint add_to_overflow(Machine* m, uint j) {
  __global ulong* list = m->groups + m->task->overflow;
  const uint capacity = m->task->overflow_capacity;
  const uint place = capacity == 0 ? 0 : atomic_inc((__global uint*)list);
  m->table_is_full |= place >= capacity;
  if (!m->has_overflowed || m->table_is_full) {
    atomic_or(&report_of(m)->errors, m->table_is_full ? kTableIsFull : kTableHasOverflowed);
  }
  m->has_overflowed = true;
  if (m->table_is_full) return NO_ENTRY;
  const uint entry_words = KNOWN(entry_words, m->task->entry_words);
  __global ulong* entry = list + kOverflowHeaderWords + place * entry_words;
  for (uint word = 0; word < entry_words; ++word) {
    entry[word] = word < KNOWN(key_words, m->task->key_words) ? key_word(m, word, j) : 0;
  }
  return (uint)(entry - m->table);
}

// Finds or claims an entry for row `j`, or returns NO_ENTRY.
INLINE uint find_in_table(Machine* m, uint j, ulong hash) {
  const uint capacity = m->task->capacity, key_words = KNOWN(key_words, m->task->key_words);
  if (key_is_slot(m)) {
    // No other key has this slot, so the key is written without reading it first.
    const uint entry = (uint)key_word(m, 0, j) * KNOWN(entry_words, m->task->entry_words);
    merge_into(m, entry, 0, kMergeOr, key_word(m, 0, j));
    return entry;
  }
  uint slot = slot_for(hash, capacity);
  for (uint probes = m->has_overflowed ? 0 : min(capacity, MAX_TABLE_PROBES); probes > 0;
       --probes) {
    const uint entry = slot * KNOWN(entry_words, m->task->entry_words);
    uint word = 0;
    while (word < key_words && claim_in_table(m, m->table + entry + word, key_word(m, word, j))) {
      ++word;
    }
    if (word == key_words) return entry;
    slot = slot + 1 == capacity ? 0 : slot + 1;
  }
  return add_to_overflow(m, j);
}

#if HAS_TEAMS
INLINE bool claim_in_cache(__local ulong* word, ulong key) {
  ulong found = ATOMIC_LOAD(__local, word);
  if (found == 0) found = atom_cmpxchg(word, 0UL, key);
  return found == 0 || found == key;
}

// As find_in_table(), in the cache. Nothing is evicted: a frequent key nearly always comes early,
// and so gets a slot.
INLINE uint find_in_cache(Machine* m, uint j, ulong hash) {
  const uint slots = m->cache.slots, copies = m->cache.copies,
             key_words = KNOWN(key_words, m->task->key_words);
  uint slot = slot_for(hash, slots);
  for (uint probes = min(slots, MAX_CACHE_PROBES); probes > 0; --probes) {
    const uint entry = slot * KNOWN(entry_words, m->task->entry_words) * copies;
    uint word = 0;
    while (word < key_words &&
           claim_in_cache(m->cache.words + entry + word * copies, key_word(m, word, j))) {
      ++word;
    }
    if (word == key_words) return IN_CACHE + entry + m->cache.copy;
    slot = slot + 1 == slots ? 0 : slot + 1;
  }
  return NO_ENTRY;
}
#endif

#if !TILE_IS_IN_REGISTERS
// Puts each live row's hash in scratch tile 1, and ends the rows of other partitions.
INLINE void hash_tile(Machine* m) {
  __private long* hashes = scratch(m, 1);
  const ulong seed = m->task->hash_seed;
  DO_FOR_ROWS_IN(j, m->live, hashes[j] = hash_with(seed, key_word(m, 0, j)));
  for (uint word = 1; word < KNOWN(key_words, m->task->key_words); ++word) {
    DO_FOR_ROWS_IN(j, m->live, hashes[j] = hash_with(hashes[j], key_word(m, word, j)));
  }
  const struct Partition partition = m->task->partition;
  if (partition.left_out == 0) return;
  Mask own = 0;
  DO_FOR_ROWS_IN(j, m->live, own |= BIT(is_in_partition(hashes[j], partition), j));
  m->live = own;
}

// Finds or claims entries in a table that is beyond the cache, and returns the rows that are left.
// All the rows take a step before any takes the next, so that their cache misses overlap.
INLINE Mask probe_together(Machine* m, uint entry_words) {
  __global ulong* table = m->table;
  const uint end = m->task->capacity * entry_words;
  Mask left = m->live;
  for (uint probes = 0; probes < MAX_PROBES_TOGETHER && left != 0; ++probes) {
    // The keys are compared without a branch, which would often be mispredicted.
    Mask elsewhere = 0;
    for (uint word = 0; word < KNOWN(key_words, m->task->key_words); ++word) {
      EACH_ROW_IN (j, left & ~elsewhere) {
        const ulong key = key_word(m, word, j), found = table[m->entry[j] + word];
        const ulong held = found | (key & ALL_IF(found == 0));
        table[m->entry[j] + word] = held;
        elsewhere |= BIT(held != key, j);
      }
    }
    left = elsewhere;
    EACH_ROW_IN (j, left) {
      m->entry[j] = m->entry[j] + entry_words == end ? 0 : m->entry[j] + entry_words;
      PREFETCH((size_t)(table + m->entry[j]) + 2 * LINE_BYTES);
    }
  }
  return left;
}

// Points most rows at their entries, and returns the others.
INLINE Mask try_first_slots(Machine* m, uint entry_words) {
  const uint capacity = m->task->capacity, entry_bytes = entry_words * (uint)sizeof(ulong);
  __global ulong* table = m->table;
  if (key_is_slot(m)) {
    EACH_ROW (j) m->entry[j] = (uint)key_word(m, 0, j) * entry_words;
  } else {
    hash_tile(m);
    DO_FOR_ROWS_IN(j, m->live, m->entry[j] = slot_for(scratch(m, 1)[j], capacity) * entry_words);
  }
  // In a loop that does nothing else, a CPU has many cache misses under way at once.
  if ((ulong)capacity * entry_words > CORE_CACHE_WORDS) {
    // A hashed key that collides goes on to the next line.
    const uint ahead = key_is_slot(m) ? entry_bytes - 1 : LINE_BYTES;
    EACH_ROW_IN (j, m->live) {
      PREFETCH(table + m->entry[j]);
      PREFETCH((size_t)(table + m->entry[j]) + ahead);
    }
    if (!key_is_slot(m)) return probe_together(m, entry_words);
  }
  if (key_is_slot(m)) {
    DO_FOR_ROWS_IN(j, m->live, table[m->entry[j]] = key_word(m, 0, j));
    return 0;
  }
  Mask elsewhere = 0;
  for (uint word = 0; word < KNOWN(key_words, m->task->key_words); ++word) {
    DO_FOR_ROWS_IN(j, m->live,
                   elsewhere |= BIT(table[m->entry[j] + word] != key_word(m, word, j), j));
  }
  return elsewhere;
}
#endif

// Points each live row at its entry. Rows of other partitions, or that find no room, stop being
// live.
INLINE void find_groups(Machine* m) {
  const uint entry_words = KNOWN(entry_words, m->task->entry_words);
#if HAS_TEAMS
  if (caches_all(m)) {
    EACH_ROW_IN (j, m->live) {
      m->entry[j] = m->first_entry + (uint)key_word(m, 0, j) * entry_words * m->cache.copies;
      // The slot gives a dense key's value, so the key word need only say that it is used.
      atomic_or((__local uint*)(m->cache.words + (m->entry[j] - IN_CACHE)) + 1, kKeyWordUsed >> 32);
    }
    return;
  }
#endif
#if TILE_IS_IN_REGISTERS
  if (!(HAS_TEAMS && m->is_team) && key_is_slot(m)) {
    EACH_ROW (j) m->entry[j] = (uint)key_word(m, 0, j) * entry_words;
    EACH_ROW_IN (j, m->live) m->table[m->entry[j]] = key_word(m, 0, j);
    return;
  }
  if (m->task->partition.left_out != 0) {
    keep_partition(m, KNOWN(key_words, m->task->key_words), m->task->partition);
  }
  const Mask sought = m->live;
#else
  const Mask sought = try_first_slots(m, entry_words);
#endif

  __private long* found = scratch(m, 0);
  EACH_STORED_ROW_IN (j, sought) {
    const ulong hash = TILE_IS_IN_REGISTERS ? hash_key(m, j) : scratch(m, 1)[j];
    uint entry = NO_ENTRY;
    if (!m->table_is_full) {
#if HAS_TEAMS
      if (m->is_team) entry = find_in_cache(m, j, hash);
#endif
      if (entry == NO_ENTRY) entry = find_in_table(m, j, hash);
    }
    if (entry == NO_ENTRY) m->live &= ~BIT(1, j);
    found[j] = entry;
  }
  EACH_ROW_IN (j, sought & m->live) m->entry[j] = (uint)found[j];
}

#endif  // GPUAGG_KERNELS_OPERATORS_GROUPS_CL_
