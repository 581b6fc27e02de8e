// The tasks that work on a leased table: see TaskKind. As in a scan, `items` work-items share a
// segment, and this one is number `item`.
#ifndef GPUAGG_KERNELS_OPERATORS_LEASED_TABLE_CL_
#define GPUAGG_KERNELS_OPERATORS_LEASED_TABLE_CL_

#include "kernels/operators/text_states.cl"
#include "kernels/vm/machine.cl"

INLINE void clear_words(__global ulong* words, uint count, uint item, uint items) {
  for (uint word = item; word < count; word += items) words[word] = 0;
}

INLINE void copy_words(__global const ulong* from, __global ulong* to, uint count, uint item,
                       uint items) {
  for (uint word = item; word < count; word += items) to[word] = from[word];
}

// Merges the tables that follow this one into it. REQUIRES: the keys are dense, and so have the
// same slot in every table.
INLINE void fold_entries(__global const struct Task* task, __global const uchar* merges,
                         __global const uchar* pool, __global ulong* entries, uint size, uint item,
                         uint items) {
  const uint entry_words = task->entry_words;
  for (uint table = 1; table < task->set_count; ++table) {
    for (uint index = item; index < size; index += items) {
      __global ulong* entry = entries + index * entry_words;
      __global const ulong* other = entry + table * task->table_words_per_segment;
      if (other[0] == 0) continue;
      for (uint word = 0; word < entry_words; ++word) {
        entry[word] = merged_in_pool(pool, merges[word], entry[word], other[word]);
      }
    }
  }
}

INLINE __global ulong* entry_count_of(__global const struct Task* task, __global ulong* output,
                                      uint index, struct Segment segment) {
  return output + (task->kind == kCountEntries ? index : segment.origin);
}

// Counts the used entries and, for kCopyEntries, copies them out after the count.
// REQUIRES: *count starts at zero.
INLINE void drain_entries(__global const struct Task* task, __global const ulong* entries,
                          uint size, __global ulong* count, uint item, uint items) {
  const uint entry_words = KNOWN(entry_words, task->entry_words);
  uint found = 0;
  for (uint index = item; index < size; index += items) {
    __global const ulong* entry = entries + index * entry_words;
    if (entry[0] == 0) continue;
    const bool needs_atomic = items > 1 && task->kind == kCopyEntries;
    const uint place = needs_atomic ? atomic_inc((__global uint*)count) : found++;
    if (task->kind != kCopyEntries) continue;
    for (uint word = 0; word < entry_words; ++word) {
      count[1 + place * entry_words + word] = entry[word];
    }
  }
  if (found > 0) atomic_add((__global uint*)count, found);
}

#endif  // GPUAGG_KERNELS_OPERATORS_LEASED_TABLE_CL_
