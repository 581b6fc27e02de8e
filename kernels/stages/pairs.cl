// The count phase, which reads a table of the pairs of a group and a value: see CountStep.
#ifndef GPUAGG_KERNELS_STAGES_PAIRS_CL_
#define GPUAGG_KERNELS_STAGES_PAIRS_CL_

#include "kernels/abi/entry.h"
#include "kernels/stages/tally.cl"
#include "kernels/vm/words.cl"

INLINE long value_of_pair(struct CountStep step, __global const ulong* pair) {
  __global const ulong* word = pair + step.first_bit / kKeyBitsPerWord;
  ulong field = (word[0] & ~kKeyWordUsed) >> step.first_bit % kKeyBitsPerWord;
  if (step.bits == 64) field |= word[1] << kKeyBitsPerWord;
  return field * (ulong)step.step + (ulong)step.base;
}

// A CPU's cores share the entries here, and need not have 64-bit atomics.
INLINE void add_by_halves(__global ulong* word, ulong value) {
  __global uint* halves = (__global uint*)word;
  const uint low = (uint)value, before = atomic_add(halves, low);
  const uint carried = (uint)(value >> 32) + (before + low < before);
  if (carried != 0) atomic_add(halves + 1, carried);
}

// The values that a work-item has met since their group last changed. With few groups, this spares
// it most of the atomics.
typedef struct {
  uint slot;
  ulong low, high;
} PendingSum;

INLINE void flush_sum(Part part, uint word, PendingSum* sum) {
  if (sum->low != 0) add_by_halves(entry_at(part, sum->slot) + word, sum->low);
  if (sum->high != 0) add_by_halves(entry_at(part, sum->slot) + word + 1, sum->high);
  sum->low = sum->high = 0;
}

INLINE void add_to_sum(Part part, uint word, uint slot, long value, PendingSum* sum) {
  if (slot != sum->slot) flush_sum(part, word, sum);
  sum->slot = slot;
  sum->low += (uint)value;
  sum->high += value >> 32;
}

// The pairs may come in several tables, so the mode of earlier ones can be overtaken.
INLINE void find_most_rows(Part part, struct CountStep step, uint slot, uint rows) {
  if (atomic_max(counter_of(part, slot, step.count_word), rows) >= rows) return;
  atomic_and(counter_of(part, slot, step.state_word), 0);
  atomic_and(counter_of(part, slot, step.state_word) + 1, 0);
}

INLINE void offer_mode(__global ulong* state, ulong value) {
#if HAS_TEAMS
  merge_global(state, kMergeMax, value);
#else
  *state = max(*state, value);
#endif
}

INLINE void count_pairs(Part part, __global ulong* output, __local Tally* tally) {
  const struct CountStep step = *(__global const struct CountStep*)part.step;
  // Without a 64-bit atomic maximum, the first part offers all the modes.
  const uint parts = !HAS_TEAMS && step.action == kOfferMode ? 1 : part.count;
  const uint end = part.index >= parts || has_failed(part)
                       ? 0
                       : share_start(step.capacity, part.index + 1, parts);
  clear_tally(tally, TALLY_BINS, part.item);
  TEAM_BARRIER();
  uint pairs = 0;
  PendingSum sum = {0, 0, 0};
  for (uint i = share_start(step.capacity, min(part.index, parts), parts) + part.item; i < end;
       i += GROUP_SIZE) {
    __global const ulong* pair = part.report + step.pairs + (size_t)i * step.pair_words;
    if (HAS_CPU_BUILTINS && i + RECORDS_AHEAD < end && pair[RECORDS_AHEAD * step.pair_words] != 0) {
      prefetch_group(part, pair + RECORDS_AHEAD * step.pair_words, step.key_mask);
    }
    if (pair[0] == 0) continue;
    const uint slot = slot_of_group(part, pair, step.key_mask);
    const uint rows = (uint)pair[step.pair_words - 1];
    if (step.action == kOfferMode) {
      if (rows != *counter_of(part, slot, step.count_word)) continue;
      offer_mode(entry_at(part, slot) + step.state_word, value_of_pair(step, pair) ^ step.flip);
      continue;
    }
    ++pairs;
    if (step.action == kFindMostRows) {
      find_most_rows(part, step, slot, rows);
      continue;
    }
    if (!add_to_tally(tally, slot)) atomic_inc(counter_of(part, slot, step.count_word));
    if (step.action == kSumPair) {
      add_to_sum(part, step.state_word, slot, value_of_pair(step, pair), &sum);
    }
  }
  flush_sum(part, step.state_word, &sum);
  if (pairs > 0) atomic_add((__global uint*)(output + part.output + step.output), pairs);
  TEAM_BARRIER();
  flush_tally(part, tally, TALLY_BINS, step.count_word);
  TEAM_BARRIER();
}

#endif  // GPUAGG_KERNELS_STAGES_PAIRS_CL_
