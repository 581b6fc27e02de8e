// Percentiles, and a selection's cutoff, from the values that a scan has listed.
//
// With keys, the values are first sorted by group, by counting. Until the select phase overwrites
// it, a group's first quantile state says where its values go next, and so in the end where they
// stop.
#ifndef GPUAGG_KERNELS_STAGES_QUANTILES_CL_
#define GPUAGG_KERNELS_STAGES_QUANTILES_CL_

#include "kernels/stages/select.cl"
#include "kernels/stages/tally.cl"

// A work-item sorts a group of up to this many values by itself.
#define MAX_SORTED_VALUES 24

// The slots, among the GROUP_SIZE that were last looked at, that the whole work-group must do.
typedef struct {
  uint count;
  uint slots[GROUP_SIZE];
} SharedGroups;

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

INLINE bool is_large(Part part, uint count) {
  return is_leased(part) && count > list_step(part)->most_values;
}

// REQUIRES: the step has one part, unless the table is leased.
INLINE void place_groups(Part part, __global ulong* output, __local uint* next) {
  __global const struct ListStep* step = list_step(part);
  __global struct Placed* placed = (__global struct Placed*)(output + part.output + step->placed);
  const uint count_word = step->count_word, cursor_word = quantile_at(part, 0).state;
  const uint first = share_start(part.scan->capacity, part.index, part.count) + part.item;
  const uint end = share_start(part.scan->capacity, part.index + 1, part.count);
  if (part.item == 0) *next = 0;
  TEAM_BARRIER();
  uint own = 0;
  for (uint slot = first; is_leased(part) && slot < end; slot += GROUP_SIZE) {
    own += (uint)entry_at(part, slot)[count_word];
  }
  if (own > 0) (void)TEAM_ADD(next, own);
  TEAM_BARRIER();
  if (part.item == 0 && is_leased(part)) {
    atomic_add(&placed->values, *next);
    *next = atomic_add(&list_of(part)->placed, *next);
  }
  TEAM_BARRIER();
  for (uint slot = first; slot < end; slot += GROUP_SIZE) {
    __global ulong* entry = entry_at(part, slot);
    const uint count = (uint)entry[count_word];
    if (count == 0) continue;
    entry[cursor_word] = TEAM_ADD(next, count);
    if (!is_large(part, count)) continue;
    const struct LargeGroup group = {(uint)(entry - part.report), (uint)entry[cursor_word], count};
    ((__global struct LargeGroup*)(placed + 1))[atomic_inc(&placed->large_groups)] = group;
  }
  TEAM_BARRIER();
}

// The first pass counts the records, which gives each group in the tally a run of places. It leaves
// each record's slot in its first word, for the second.
INLINE void scatter_values(Part part, __local Tally* tally) {
  const bool has_own_list = is_leased(part);
  const uint list_word = has_own_list ? part.index * list_step(part)->words_per_list : 0;
  __global struct List* list = (__global struct List*)((__global ulong*)list_of(part) + list_word);
  __global ulong* records = records_of(part) + list_word;
  const uint size = has_failed(part) ? 0 : list->size;
  const uint first = (has_own_list ? 0 : share_start(size, part.index, part.count)) + part.item;
  const uint end = has_own_list ? size : share_start(size, part.index + 1, part.count);
  const uint key_words = part.scan->key_words, cursor_word = quantile_at(part, 0).state;
  __global ulong* grouped = part.report + list_step(part)->grouped;
  // A lone work-item needs no atomics, and so no tally.
  const bool is_alone = GROUP_SIZE == 1 && !has_own_list && part.count == 1;
  const uint bins = is_alone ? 0 : TALLY_BINS;

  clear_tally(tally, bins, part.item);
  TEAM_BARRIER();
  for (uint i = first; i < end; i += GROUP_SIZE) {
    __global ulong* record = records + (size_t)i * (key_words + 1);
    if (i + RECORDS_AHEAD < end) {
      prefetch_group(part, record + RECORDS_AHEAD * (key_words + 1), ULONG_MAX);
    }
    const uint slot = slot_of_group(part, record, ULONG_MAX);
    if (is_alone) {
      grouped[(*counter_of(part, slot, cursor_word))++] = record[key_words];
      continue;
    }
    add_to_tally(tally, slot);
    if (key_words > 0) record[0] = slot;
  }
  TEAM_BARRIER();
  flush_tally(part, tally, bins, cursor_word);
  TEAM_BARRIER();
  for (uint i = first; !is_alone && i < end; i += GROUP_SIZE) {
    __global const ulong* record = records + (size_t)i * (key_words + 1);
    const uint slot = key_words > 0 ? (uint)record[0] : 0, bin = slot % TALLY_BINS;
    const uint place = tally->owners[bin] == slot + 1
                           ? TEAM_ADD(tally->counts + bin, 1)
                           : atomic_inc(counter_of(part, slot, cursor_word));
    grouped[place] = record[key_words];
  }
  TEAM_BARRIER();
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

// How many values there are to select from, for this entry. A selection's bins are one group.
INLINE uint count_of(Part part, __global const ulong* entry) {
  if (list_step(part)->quantile_count == 0) return list_step(part)->bins;
  const uint count = (uint)entry[list_step(part)->count_word];
  return has_failed(part) || is_large(part, count) ? 0 : count;
}

// The parts take short runs of the table's slots in turn, so that the groups with many values are
// spread over them.
INLINE void select_quantiles(Part part, __local Workspace* workspace,
                             __local SharedGroups* shared) {
  __global const struct ListStep* step = list_step(part);
  const bool is_cutoff = step->quantile_count == 0;
  const uint slots = is_cutoff ? 1 : part.scan->capacity;
  const uint run_bits = slots / part.count >= 1024 ? 3 : 0;
  const uint own_slots = ((((slots - 1) >> run_bits) + part.count - part.index) / part.count)
                         << run_bits;
  for (uint first = 0; first < own_slots; first += GROUP_SIZE) {
    if (part.item == 0) shared->count = 0;
    TEAM_BARRIER();
    const uint run = (first + part.item) >> run_bits;
    const uint slot =
        (run * part.count + part.index) << run_bits | ((first + part.item) & ((1 << run_bits) - 1));
    const uint own_count = slot < slots ? count_of(part, entry_at(part, slot)) : 0;
    if (own_count > MAX_SORTED_VALUES) {
      shared->slots[TEAM_ADD(&shared->count, 1)] = slot;
    } else if (own_count > 0) {
      select_in_small_group(part, entry_at(part, slot), own_count);
    }
    TEAM_BARRIER();

    // One loop over groups and quantiles both, since some compilers copy a nested loop's barriers.
    const uint ranks = max(step->quantile_count, 1u), turns = shared->count * ranks;
    __global ulong* values = records_of(part);
    for (uint turn = 0; turn < turns; ++turn) {
      __global ulong* entry = entry_at(part, shared->slots[turn / ranks]);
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
