// One round of a radix selection among more values than a work-group should read: see NarrowStep.
// The host picks the bin that holds a rank, and that is the next round's range.
#ifndef GPUAGG_KERNELS_STAGES_NARROW_CL_
#define GPUAGG_KERNELS_STAGES_NARROW_CL_

#include "kernels/stages/select.cl"

INLINE void narrow_values(Part part, __global ulong* output, __local uint* bins) {
  const struct NarrowStep step = *(__global const struct NarrowStep*)part.step;
  __global ulong* found = output + part.output + step.output;
  for (uint bin = part.item; bin < kNarrowBins; bin += GROUP_SIZE) bins[bin] = 0;
  TEAM_BARRIER();
  const uint first = share_start(step.count, part.index, part.count);
  const uint count = share_start(step.count, part.index + 1, part.count) - first;
  __global const ulong* values = part.report + step.values + first + part.item;
  const uint size = (count + GROUP_SIZE - 1 - part.item) / GROUP_SIZE;
  for (uint next = 0; next < size; next += BATCH) {
    LOAD_BATCH(batch, values, next, size);
#pragma unroll
    for (int j = 0; j < BATCH; ++j) {
      const ulong above = batch[j] - step.least;
      if (next + j >= size || above > step.greatest - step.least) continue;
      if (step.room == 0) {
        (void)TEAM_ADD(bins + (above >> step.shift), 1);
        continue;
      }
      const uint place = atomic_inc((__global uint*)found);
      if (place < step.room) found[1 + place] = batch[j];
    }
  }
  TEAM_BARRIER();
  for (uint bin = part.item; bin < kNarrowBins; bin += GROUP_SIZE) {
    if (bins[bin] != 0) atomic_add((__global uint*)found + bin, bins[bin]);
  }
  TEAM_BARRIER();
}

#endif  // GPUAGG_KERNELS_STAGES_NARROW_CL_
