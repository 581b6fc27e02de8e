// The minimum and the maximum of a text column whose codes are in no order. Such a state holds a
// reference to its string (kernels/abi/strings.h), so two of them merge with nothing but the pool.
#ifndef GPUAGG_KERNELS_OPERATORS_TEXT_STATES_CL_
#define GPUAGG_KERNELS_OPERATORS_TEXT_STATES_CL_

#include "kernels/operators/states.cl"
#include "kernels/vm/text.cl"

// Undoes the StateMask of server/plan/entries.h.
INLINE ulong reference_in(ulong state, uint merge) {
  return state ^ (ulong)(merge == kMergeLeastText ? LONG_MAX : LONG_MIN);
}

// Whether `state` should replace `held`. Either may be empty.
INLINE bool text_beats(__global const uchar* pool, uint merge, ulong state, ulong held) {
  if (state == 0 || state == held) return false;
  if (held == 0) return true;
  const int order = compare_places(pool, place_of_reference(pool, reference_in(state, merge)),
                                   place_of_reference(pool, reference_in(held, merge)));
  return merge == kMergeLeastText ? order < 0 : order > 0;
}

// As merged(), for any Merge.
INLINE ulong merged_in_pool(__global const uchar* pool, uint merge, ulong a, ulong b) {
  if (!merges_texts(merge)) return merged(merge, a, b);
  return text_beats(pool, merge, b, a) ? b : a;
}

#if HAS_TEAMS
#define MERGE_TEXT_ATOMICALLY(space, pool, word, merge, state)                         \
  for (ulong held = ATOMIC_LOAD(space, word); text_beats(pool, merge, state, held);) { \
    const ulong found = atom_cmpxchg(word, held, state);                               \
    held = found == held ? state : found;                                              \
  }

INLINE void merge_global_text(__global const uchar* pool, __global ulong* word, uint merge,
                              ulong state) {
  MERGE_TEXT_ATOMICALLY(__global, pool, word, merge, state)
}
#endif

// As merge_into().
INLINE void merge_text_into(Machine* m, uint entry, uint word, uint merge, ulong state) {
#if HAS_TEAMS
  if (m->is_team && (KNOWN(caches_all, false) || (entry & IN_CACHE))) {
    __local ulong* cached = m->cache.words + (entry - IN_CACHE) + word * m->cache.copies;
    MERGE_TEXT_ATOMICALLY(__local, m->pool, cached, merge, state)
    return;
  }
  if (m->is_team) {
    merge_global_text(m->pool, m->table + entry + word, merge, state);
    return;
  }
#endif
  __global ulong* own = m->table + entry + word;
  if (text_beats(m->pool, merge, state, *own)) *own = state;
}

// As merge_word().
INLINE void merge_text_word(Machine* m, uint word, Mask rows, uint merge, ulong flip) {
  spill_with_entries(m);
  __private long* states = scratch(m, 0);
  EACH_ROW (j) states[j] ^= flip;
#if HAS_CPU_BUILTINS
  // This only fetches the strings into the cache.
  EACH_ROW (j) scratch(m, 1)[j] = reference_in(states[j], merge);
  load_places(m, scratch(m, 1), rows & nonzero_rows(states));
#endif
  EACH_STORED_ROW_IN (j, rows) merge_text_into(m, scratch(m, 2)[j], word, merge, states[j]);
}

#endif  // GPUAGG_KERNELS_OPERATORS_TEXT_STATES_CL_
