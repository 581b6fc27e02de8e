// Counts records by their groups. A few groups may have most of them, and atomic additions to one
// word of global memory queue up. So a work-group counts in local memory first, in a *tally*.
#ifndef GPUAGG_KERNELS_STAGES_TALLY_CL_
#define GPUAGG_KERNELS_STAGES_TALLY_CL_

#include "kernels/abi/hashing.h"
#include "kernels/stages/part.cl"
#include "kernels/vm/machine.cl"

#define TALLY_BINS (GROUP_SIZE > 1 ? 1024u : 2048u)
// How far a CPU looks ahead in the records, to fetch their groups' entries.
#define RECORDS_AHEAD 24

// A bin belongs to the first slot that claims it, and holds that slot plus one.
typedef struct {
  uint owners[TALLY_BINS];
  uint counts[TALLY_BINS];
} Tally;

INLINE void clear_tally(__local Tally* tally, uint bins, uint item) {
  for (uint bin = item; bin < bins; bin += GROUP_SIZE) tally->owners[bin] = tally->counts[bin] = 0;
}

// Counts one for the slot, unless another has its bin.
INLINE bool add_to_tally(__local Tally* tally, uint slot) {
  __local uint* owner = tally->owners + slot % TALLY_BINS;
#if GROUP_SIZE > 1
  const uint found = atomic_cmpxchg(owner, 0, slot + 1);
#else
  const uint found = *owner;
  if (found == 0) *owner = slot + 1;
#endif
  if (found != 0 && found != slot + 1) return false;
  (void)TEAM_ADD(tally->counts + slot % TALLY_BINS, 1);
  return true;
}

// The low half of a word of an entry. No count here needs the other.
INLINE __global uint* counter_of(Part part, uint slot, uint word) {
  return (__global uint*)(entry_at(part, slot) + word);
}

// Adds each bin's count to this word of its entry, and replaces it by what the word held.
INLINE void flush_tally(Part part, __local Tally* tally, uint bins, uint word) {
  for (uint bin = part.item; bin < bins; bin += GROUP_SIZE) {
    if (tally->owners[bin] == 0) continue;
    tally->counts[bin] =
        atomic_add(counter_of(part, tally->owners[bin] - 1, word), tally->counts[bin]);
  }
}

// A group's key is the first words of a record, less the bits of its last that `mask` leaves out.
INLINE ulong record_word(Part part, __global const ulong* record, ulong mask, uint word) {
  return word + 1 == part.scan->key_words ? record[word] & mask : record[word];
}

// Where the search for a key starts: in the part of the table from slot `first` on, at `slot`.
typedef struct {
  uint first, slot;
} Home;

INLINE Home home_of(Part part, __global const ulong* record, ulong mask) {
  __global const struct Task* scan = part.scan;
  Home home = {0, 0};
  if (scan->key_words == 0) return home;
  home.slot = (uint)record_word(part, record, mask, 0);
  if (scan->flags & kKeyIsSlot) return home;
  ulong hash = scan->hash_seed;
  for (uint word = 0; word < scan->key_words; ++word) {
    hash = hash_with(hash, record_word(part, record, mask, word));
  }
  home.slot = slot_for(hash, scan->capacity);
  if (scan->set_count > 1) {
    home.first = ((uint)hash - scan->partition.first) /
                 hashes_per_part(scan->partition, scan->set_count) *
                 (scan->table_words_per_segment / scan->entry_words);
  }
  return home;
}

INLINE void prefetch_group(Part part, __global const ulong* record, ulong mask) {
  if (!HAS_CPU_BUILTINS || part.scan->capacity < CORE_CACHE_WORDS / 4) return;
  const Home home = home_of(part, record, mask);
  PREFETCH(entry_at(part, home.first + home.slot));
}

// REQUIRES: the table has an entry for the record's group.
INLINE uint slot_of_group(Part part, __global const ulong* record, ulong mask) {
  Home home = home_of(part, record, mask);
  const uint key_words = part.scan->flags & kKeyIsSlot ? 0 : part.scan->key_words;
  for (uint probes = part.scan->capacity; probes > 0; --probes) {
    __global const ulong* entry = entry_at(part, home.first + home.slot);
    uint word = 0;
    while (word < key_words && entry[word] == record_word(part, record, mask, word)) ++word;
    if (word == key_words) break;
    home.slot = home.slot + 1 == part.scan->capacity ? 0 : home.slot + 1;
  }
  return home.first + home.slot;
}

#endif  // GPUAGG_KERNELS_STAGES_TALLY_CL_
