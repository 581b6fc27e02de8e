// What the phases of stages.cl share. On a CPU a work-group is one work-item, which needs neither
// barriers nor atomics for local memory.
#ifndef GPUAGG_KERNELS_STAGES_PART_CL_
#define GPUAGG_KERNELS_STAGES_PART_CL_

#include "kernels/abi/layout.h"
#include "kernels/abi/stages.h"

#if GROUP_SIZE > 1
#define TEAM_BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define TEAM_ADD(counter, amount) atomic_add(counter, amount)
#else
#define TEAM_BARRIER()
#define TEAM_ADD(counter, amount) ((*(counter) += (amount)) - (amount))
#endif

// One part of a step, as a work-item sees it.
typedef struct {
  __global const ulong* block;
  __global const ulong* step;
  __global const struct Task* scan;
  __global ulong* report;  // or the group buffer, if the table is leased
  uint output;             // the block's, in the output arena
  uint index;              // among the step's `count` parts
  uint count;
  uint item;  // this work-item's index in its work-group
} Part;

// Where part `index` starts, if `count` parts have equal shares of `size` things.
INLINE uint share_start(uint size, uint index, uint count) {
  return (uint)((ulong)size * index / count);
}

INLINE bool is_leased(Part part) { return (part.scan->flags & kTableIsLeased) != 0; }

INLINE __global ulong* entry_at(Part part, uint slot) {
  return part.report + part.scan->table + (size_t)slot * part.scan->entry_words;
}

INLINE bool is_used(Part part, __global const ulong* entry) {
  return part.scan->key_words == 0 || entry[0] != 0;
}

// Whether a row failed or the table filled, so that the host will not read the groups.
INLINE bool has_failed(Part part) {
  return !is_leased(part) && ((__global const struct Report*)part.report)->errors != 0;
}

#endif  // GPUAGG_KERNELS_STAGES_PART_CL_
