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

// Merges the copies of one word of a cached entry. Work-items start at different copies, which lie
// in different banks.
INLINE ulong cached_word(Machine* m, uint slot, uint word, uint merge, uint item) {
  const uint copies = m->cache.copies;
  __local const ulong* cached =
      m->cache.words + (slot * KNOWN(entry_words, m->task->entry_words) + word) * copies;
  ulong value = 0;
  for (uint copy = 0; copy < copies; ++copy) {
    value = merged(merge, value, cached[(copy + item) & (copies - 1)]);
  }
  return value;
}

INLINE void flush_cache(Machine* m, __global const uchar* merges, uint item) {
  const uint key_words = KNOWN(key_words, m->task->key_words),
             entry_words = KNOWN(entry_words, m->task->entry_words);
  const uint capacity = m->task->capacity;
  // If every entry has its own place, each work-item merges one word. Otherwise it finds the place
  // of one entry, and merges all its states.
  const uint items_per_entry = caches_all(m) ? entry_words : 1;
  for (uint at = item; at < m->cache.slots * items_per_entry; at += GROUP_SIZE) {
    const uint slot = at / items_per_entry;
    uint entry = slot / capacity * m->task->report_words + slot % capacity * entry_words;
    uint word = at % items_per_entry, end = word + 1;
    if (!caches_all(m)) {
      __local const ulong* cached = m->cache.words + slot * entry_words * m->cache.copies;
      if (cached[0] == 0 || m->table_is_full) continue;
      for (uint key = 0; key < key_words; ++key)
        key_tile(m, key)[0] = cached[key * m->cache.copies];
      entry = find_in_table(m, 0, hash_key(m, 0));
      word = key_words, end = entry == NO_ENTRY ? 0 : entry_words;
    }
    for (; word < end; ++word) {
      if (KNOWN(merges_texts, true) && merges_texts(merges[word])) {
        for (uint copy = 0; copy < m->cache.copies; ++copy) {
          merge_global_text(m->pool, m->table + entry + word, merges[word],
                            m->cache.words[(slot * entry_words + word) * m->cache.copies + copy]);
        }
        continue;
      }
      ulong value = cached_word(m, slot, word, merges[word], item);
      if (word < key_words && value != 0) value |= slot % capacity;
      merge_global(m->table + entry + word, merges[word], value);
    }
  }
}

#endif

#endif  // GPUAGG_KERNELS_OPERATORS_CACHE_CL_
