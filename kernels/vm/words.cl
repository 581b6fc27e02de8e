// Merges a value into one word of an entry: in a team's cache, in a table that a team shares, or in
// a work-item's own table.
#ifndef GPUAGG_KERNELS_VM_WORDS_CL_
#define GPUAGG_KERNELS_VM_WORDS_CL_

#include "kernels/vm/machine.cl"

#if HAS_TEAMS
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable

// OpenCL 1.2 has no atomic load. A volatile load is atomic on NVIDIA; elsewhere, zero is added.
#if VOLATILE_IS_ATOMIC
#define ATOMIC_LOAD(space, word) (*(volatile space ulong*)(word))
#else
#define ATOMIC_LOAD(space, word) atom_add(word, 0UL)
#endif

// 64-bit atomics in local memory are loops on most GPUs, so every merge but a maximum is done as
// two 32-bit ones.
INLINE void merge_local(__local ulong* word, uint merge, ulong value) {
  __local uint* halves = (__local uint*)word;
  const uint low = (uint)value, high = (uint)(value >> 32);
  if (merge == kMergeAdd) {
    const uint before = atomic_add(halves, low);
    const uint carried = high + (before + low < before);
    if (carried != 0) atomic_add(halves + 1, carried);
  } else if (merge == kMergeMax) {
    if (ATOMIC_LOAD(__local, word) < value) atom_max(word, value);
  } else if (merge == kMergeOr) {
    atomic_or(halves, low);
    atomic_or(halves + 1, high);
  } else {
    atomic_xor(halves, low);
    atomic_xor(halves + 1, high);
  }
}

INLINE void merge_global(__global ulong* word, uint merge, ulong value) {
  if (value == 0) return;
  if (merge == kMergeAdd) {
    atom_add(word, value);
  } else if (merge == kMergeMax) {
    atom_max(word, value);
  } else if (merge == kMergeOr) {
    atom_or(word, value);
  } else {
    atom_xor(word, value);
  }
}
#endif

INLINE void merge_into(Machine* m, uint entry, uint word, uint merge, ulong value) {
#if HAS_TEAMS
  if (m->is_team && (KNOWN(caches_all, false) || (entry & IN_CACHE))) {
    merge_local(m->cache.words + (entry - IN_CACHE) + word * m->cache.copies, merge, value);
    return;
  }
  if (m->is_team) {
    merge_global(m->table + entry + word, merge, value);
    return;
  }
#endif
  __global ulong* own = m->table + entry + word;
  *own = merged(merge, *own, value);
}

INLINE void add_into(Machine* m, uint entry, uint word, long value) {
  merge_into(m, entry, word, kMergeAdd, value);
}

#endif  // GPUAGG_KERNELS_VM_WORDS_CL_
