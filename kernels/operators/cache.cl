// The cache: a team adds into local memory, and merges that into the table when its segment is
// done.
#ifndef GPUAGG_KERNELS_OPERATORS_CACHE_CL_
#define GPUAGG_KERNELS_OPERATORS_CACHE_CL_

#include "kernels/operators/groups.cl"
#include "kernels/operators/text_states.cl"
#include "kernels/vm/machine.cl"
#include "kernels/vm/words.cl"

#if HAS_TEAMS

#define MAX_COPIES 32u
// A staged scan's units are short, so a cache of a large table pays only for its hottest keys.
#define HOT_SLOTS 256u

// Divides local memory into slots, and uses what is left over for copies of them.
INLINE Cache plan_cache(__global const struct Task* task, __local ulong* words, uint item) {
  uint room = CACHE_WORDS / KNOWN(entry_words, task->entry_words);
  Cache cache = {words, 0, 1, 0};
  if (caches_every_entry(task, CACHE_WORDS)) {
    cache.slots = task->set_count * task->capacity;
  } else if (KNOWN(key_words, task->key_words) > 0 && task->set_count == 1) {
    cache.slots = min(task->capacity, room);
    if (!IS_SPECIALIZED && (task->flags & kIsStaged) && task->capacity > 2 * room) {
      cache.slots = room = min(room, HOT_SLOTS);
    }
  }
  while (cache.copies < MAX_COPIES && cache.slots * cache.copies * 2 <= room) cache.copies *= 2;
  cache.copy = item & (cache.copies - 1);
  return cache;
}

INLINE void clear_cache(Cache cache, uint entry_words, uint item) {
  const uint size = cache.slots * entry_words * cache.copies;
  for (uint word = item; word < size; word += GROUP_SIZE) cache.words[word] = 0;
}

INLINE void flush_cache(Machine* m, __global const uchar* merges, uint item) {
  const uint key_words = KNOWN(key_words, m->task->key_words),
             entry_words = KNOWN(entry_words, m->task->entry_words);
  const uint copies = m->cache.copies;
  const uint capacity = m->task->capacity;
  // Each work-item merges one word. A key word too claims its entry, since an entry may have no
  // states.
  for (uint at = item; at < m->cache.slots * entry_words; at += GROUP_SIZE) {
    const uint slot = at / entry_words, word = at % entry_words;
    __local const ulong* cached = m->cache.words + slot * entry_words * copies;
    uint entry = slot / capacity * m->task->report_words + slot % capacity * entry_words;
    if (!caches_all(m)) {
      if (cached[0] == 0 || m->table_is_full) continue;
      for (uint key = 0; key < key_words; ++key) key_tile(m, key)[0] = cached[key * copies];
      entry = find_in_table(m, 0, hash_key(m, 0));
      if (word < key_words || entry == NO_ENTRY) continue;
    }
    if (merges_texts(merges[word])) {
      for (uint copy = 0; copy < copies; ++copy) {
        merge_global_text(m->pool, m->table + entry + word, merges[word],
                          cached[word * copies + copy]);
      }
      continue;
    }
    ulong value = 0;
    for (uint copy = 0; copy < copies; ++copy) {
      value = merged(merges[word], value, cached[word * copies + ((copy + item) & (copies - 1))]);
    }
    if (word < key_words && value != 0) value |= slot % capacity;
    merge_global(m->table + entry + word, merges[word], value);
  }
}

#endif

#endif  // GPUAGG_KERNELS_OPERATORS_CACHE_CL_
