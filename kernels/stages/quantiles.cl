// Percentiles, and a selection's cutoff, from the values that a scan has listed.
//
// With keys, the values are first sorted by group, by counting. Until the select phase overwrites
// it, a group's first quantile state says where its values go next, and so in the end where they
// stop.
#ifndef GPUAGG_KERNELS_STAGES_QUANTILES_CL_
#define GPUAGG_KERNELS_STAGES_QUANTILES_CL_

#include "kernels/abi/hashing.h"
#include "kernels/stages/select.cl"

// A work-item sorts a group of up to this many values by itself.
#define MAX_SORTED_VALUES 24

// The slots, among the GROUP_SIZE that were last looked at, that the whole work-group must do.
typedef struct {
  uint count;
  uint slots[GROUP_SIZE];
} LargeGroups;

INLINE __global const struct ListStep* list_step(Part part) {
  return (__global const struct ListStep*)part.step;
}

INLINE __global struct List* list_of(Part part) {
  return (__global struct List*)(part.report + list_step(part)->list);
}

INLINE __global ulong* records_of(Part part) {
  return part.report + list_step(part)->list + kListHeaderWords;
}

INLINE struct Quantile quantile_at(Part part, uint index) {
  return ((__global const struct Quantile*)(part.block + list_step(part)->quantiles))[index];
}

// REQUIRES: the step has one part.
INLINE void place_groups(Part part, __local uint* placed) {
  if (part.item == 0) *placed = 0;
  TEAM_BARRIER();
  const uint count_word = list_step(part)->count_word, cursor_word = quantile_at(part, 0).state;
  for (uint slot = part.item; slot < part.scan->capacity; slot += GROUP_SIZE) {
    __global ulong* entry = entry_at(part, slot);
    const uint count = (uint)entry[count_word];
    if (count > 0) entry[cursor_word] = TEAM_ADD(placed, count);
  }
  TEAM_BARRIER();
}

// REQUIRES: the table has an entry with this key.
INLINE __global ulong* entry_of_key(Part part, __global const ulong* key) {
  if (part.scan->flags & kKeyIsSlot) return entry_at(part, (uint)key[0]);
  const uint key_words = part.scan->key_words, capacity = part.scan->capacity;
  ulong hash = part.scan->hash_seed;
  for (uint word = 0; word < key_words; ++word) hash = hash_with(hash, key[word]);
  for (uint slot = slot_for(hash, capacity);; slot = slot + 1 == capacity ? 0 : slot + 1) {
    __global ulong* entry = entry_at(part, slot);
    uint word = 0;
    while (word < key_words && entry[word] == key[word]) ++word;
    if (word == key_words) return entry;
  }
}

INLINE void scatter_values(Part part) {
  const uint size = has_failed(part) ? 0 : list_of(part)->size;
  const uint key_words = part.scan->key_words, cursor_word = quantile_at(part, 0).state;
  __global ulong* grouped = part.report + list_step(part)->grouped;
  const uint end = share_start(size, part.index + 1, part.count);
  for (uint i = share_start(size, part.index, part.count) + part.item; i < end; i += GROUP_SIZE) {
    __global const ulong* record = records_of(part) + (size_t)i * (key_words + 1);
    __global uint* cursor = (__global uint*)(entry_of_key(part, record) + cursor_word);
    const bool is_alone = GROUP_SIZE == 1 && part.count == 1;
    grouped[is_alone ? (*cursor)++ : atomic_inc(cursor)] = record[key_words];
  }
}

// REQUIRES: none of the entry's quantiles has been set.
INLINE __global ulong* values_of(Part part, __global const ulong* entry, uint count) {
  if (part.scan->key_words == 0) return records_of(part);
  return part.report + list_step(part)->grouped + (entry[quantile_at(part, 0).state] - count);
}

INLINE void set_quantile(__global ulong* entry, struct Quantile quantile, ulong value,
                         ulong following) {
  entry[quantile.state] = value;
  if (quantile.is_continuous) entry[quantile.state + 1] = following;
}

INLINE void select_in_small_group(Part part, __global ulong* entry, uint count) {
  __global ulong* values = values_of(part, entry, count);
  for (uint sorted = 1; sorted < count; ++sorted) {
    const ulong value = values[sorted];
    uint place = sorted;
    for (; place > 0 && values[place - 1] > value; --place) values[place] = values[place - 1];
    values[place] = value;
  }
  for (uint index = 0; index < list_step(part)->quantile_count; ++index) {
    const struct Quantile quantile = quantile_at(part, index);
    const uint rank = rank_of_quantile(quantile, count);
    set_quantile(entry, quantile, values[rank], values[min(rank + 1, count - 1)]);
  }
}

// How many values the entry's group has in the list. A selection's bins are one group.
INLINE uint count_of(Part part, __global const ulong* entry) {
  if (list_step(part)->quantile_count == 0) return list_step(part)->bins;
  return has_failed(part) ? 0 : (uint)entry[list_step(part)->count_word];
}

// The parts take the table's slots in turn, so that a few large groups are spread over them.
INLINE void select_quantiles(Part part, __local Workspace* workspace, __local LargeGroups* large) {
  __global const struct ListStep* step = list_step(part);
  const bool is_cutoff = step->quantile_count == 0;
  const uint slots = is_cutoff ? 1 : part.scan->capacity;
  for (uint first = part.index; first < slots; first += part.count * GROUP_SIZE) {
    if (part.item == 0) large->count = 0;
    TEAM_BARRIER();
    const uint slot = first + part.item * part.count;
    const uint own_count = slot < slots ? count_of(part, entry_at(part, slot)) : 0;
    if (own_count > MAX_SORTED_VALUES) {
      large->slots[TEAM_ADD(&large->count, 1)] = slot;
    } else if (own_count > 0) {
      select_in_small_group(part, entry_at(part, slot), own_count);
    }
    TEAM_BARRIER();

    // One loop over groups and quantiles both, since some compilers copy a nested loop's barriers.
    const uint ranks = max(step->quantile_count, 1u), turns = large->count * ranks;
    __global ulong* values = records_of(part);
    for (uint turn = 0; turn < turns; ++turn) {
      __global ulong* entry = entry_at(part, large->slots[turn / ranks]);
      const uint count = count_of(part, entry);
      struct Quantile quantile = {0, 0, 0};
      if (!is_cutoff) {
        quantile = quantile_at(part, turn % ranks);
        if (turn % ranks == 0) values = values_of(part, entry, count);
      }
      const Ranked ranked = select_rank(
          values + part.item, (count + GROUP_SIZE - 1 - part.item) / GROUP_SIZE,
          is_cutoff ? step->cutoff_rank : rank_of_quantile(quantile, count), workspace, part.item);
      if (part.item == 0 && is_cutoff) {
        // If too few bins were filled, every row is kept.
        list_of(part)->cutoff_flags = kHasCutoff | (ranked.value == 0 ? kKeepsNulls : 0);
        list_of(part)->cutoff = ~ranked.value;
      } else if (part.item == 0) {
        set_quantile(entry, quantile, ranked.value, ranked.following);
      }
      TEAM_BARRIER();
    }
    TEAM_BARRIER();
  }
}

#endif  // GPUAGG_KERNELS_STAGES_QUANTILES_CL_
