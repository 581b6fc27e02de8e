// Radix selection: a work-group finds the value of a given rank among unsigned words.
//
// Each round counts the candidates in equal bins between the least and the greatest, and keeps
// those of the bin that holds the rank. So two passes over the values nearly always leave a few,
// and no input takes more than eight rounds.
#ifndef GPUAGG_KERNELS_STAGES_SELECT_CL_
#define GPUAGG_KERNELS_STAGES_SELECT_CL_

#include "kernels/stages/part.cl"

#define BIN_BITS 10
// The first round's bounds come from a sample, so there is one more bin on each side of them.
#define BINS ((1 << BIN_BITS) + 2)
#define BINS_PER_ITEM ((BINS + GROUP_SIZE - 1) / GROUP_SIZE)
#define SAMPLES_PER_ITEM (GROUP_SIZE > 1 ? 2 : 32)
// The work-items combine their results in two levels: first within a *squad*, then across them.
#define SQUADS (GROUP_SIZE < 16 ? GROUP_SIZE : 16)
#define SQUAD_SIZE (GROUP_SIZE / SQUADS)
// A work-item loads this many values before it uses any, to wait for all of them at once.
#define BATCH 8

// The least and the greatest of the candidates, and the least value above them all.
typedef struct {
  ulong least, greatest, above;
} Extent;

typedef struct {
  uint bins[BINS_PER_ITEM * GROUP_SIZE];
  Extent extents[GROUP_SIZE];
  Extent squad_extents[SQUADS];
  uint counts[GROUP_SIZE];
  uint squad_counts[SQUADS];
  uint chosen_bin, before_bin, in_bin;
} Workspace;

typedef struct {
  ulong value;
  ulong following;  // the value of the next rank, if there is one
  uint less;        // how many values are less than `value`
} Ranked;

INLINE Extent joined(Extent a, Extent b) {
  const Extent both = {min(a.least, b.least), max(a.greatest, b.greatest), min(a.above, b.above)};
  return both;
}

INLINE Extent team_extent(Extent own, __local Workspace* shared, uint item) {
  shared->extents[item] = own;
  TEAM_BARRIER();
  if (item < SQUADS) {
    for (uint i = 1; i < SQUAD_SIZE; ++i) own = joined(own, shared->extents[item + i * SQUADS]);
    shared->squad_extents[item] = own;
  }
  TEAM_BARRIER();
  for (uint squad = 0; squad < SQUADS; ++squad) own = joined(own, shared->squad_extents[squad]);
  return own;
}

// The sum of `own` over the work-items before this one, and over all.
typedef struct {
  uint before, total;
} Sums;

INLINE Sums team_sums(uint own, __local Workspace* shared, uint item) {
  shared->counts[item] = own;
  TEAM_BARRIER();
  if (item < SQUADS) {
    uint sum = 0;
    for (uint i = 0; i < SQUAD_SIZE; ++i) sum += shared->counts[item * SQUAD_SIZE + i];
    shared->squad_counts[item] = sum;
  }
  TEAM_BARRIER();
  Sums sums = {0, 0};
  for (uint squad = 0; squad < SQUADS; ++squad) {
    sums.total += shared->squad_counts[squad];
    if (squad < item / SQUAD_SIZE) sums.before = sums.total;
  }
  for (uint other = item - item % SQUAD_SIZE; other < item; ++other) {
    sums.before += shared->counts[other];
  }
  TEAM_BARRIER();
  return sums;
}

INLINE uint bin_of(ulong value, Extent extent, uint shift) {
  if (value < extent.least) return 0;
  return value > extent.greatest ? BINS - 1 : 1 + (uint)((value - extent.least) >> shift);
}

#define LOAD_BATCH(batch, values, first, size)                 \
  ulong batch[BATCH];                                          \
  _Pragma("unroll") for (int j = 0; j < BATCH; ++j) batch[j] = \
      values[(size_t)min(first + j, size - 1) * GROUP_SIZE]

// Each work-item has `size` values, GROUP_SIZE apart from `values` on, and reorders them. All get
// the result. REQUIRES: together they have more than `rank`.
INLINE Ranked select_rank(__global ulong* values, uint size, uint rank, __local Workspace* shared,
                          uint item) {
  Extent extent = {ULONG_MAX, 0, ULONG_MAX};
  for (uint i = 0; i < (size == 0 ? 0 : SAMPLES_PER_ITEM); ++i) {
    const ulong value = values[(size_t)share_start(size - 1, i, SAMPLES_PER_ITEM - 1) * GROUP_SIZE];
    extent.least = min(extent.least, value);
    extent.greatest = max(extent.greatest, value);
  }
  extent = team_extent(extent, shared, item);
  uint less = 0, candidates;
  do {
    const uint shift = max(64 - BIN_BITS - (int)clz(extent.greatest - extent.least), 0);
    __local uint* own_bins = shared->bins + item * BINS_PER_ITEM;
    for (uint bin = 0; bin < BINS_PER_ITEM; ++bin) own_bins[bin] = 0;
    TEAM_BARRIER();
    for (uint first = 0; first < size; first += BATCH) {
      LOAD_BATCH(batch, values, first, size);
#pragma unroll
      for (int j = 0; j < BATCH; ++j) {
        const uint bin = bin_of(batch[j], extent, shift);
        if (first + j < size) (void)TEAM_ADD(shared->bins + bin, 1);
      }
    }
    TEAM_BARRIER();

    uint in_own_bins = 0;
    for (uint bin = 0; bin < BINS_PER_ITEM; ++bin) in_own_bins += own_bins[bin];
    uint before = less + team_sums(in_own_bins, shared, item).before;
    if (rank >= before && rank - before < in_own_bins) {
      uint bin = 0;
      while (rank - before >= own_bins[bin]) before += own_bins[bin++];
      shared->chosen_bin = item * BINS_PER_ITEM + bin;
      shared->before_bin = before;
      shared->in_bin = own_bins[bin];
    }
    TEAM_BARRIER();
    const uint chosen = shared->chosen_bin;
    less = shared->before_bin;
    candidates = shared->in_bin;

    // Swaps the candidates to the front, so that no value is lost to a later selection.
    Extent kept = {ULONG_MAX, 0, extent.above};
    uint front = 0;
    for (uint first = 0; first < size; first += BATCH) {
      LOAD_BATCH(batch, values, first, size);
#pragma unroll
      for (int j = 0; j < BATCH; ++j) {
        const uint bin = bin_of(batch[j], extent, shift);
        kept.above = min(kept.above, bin > chosen ? batch[j] : ULONG_MAX);
        if (bin != chosen || first + j >= size) continue;
        kept.least = min(kept.least, batch[j]);
        kept.greatest = max(kept.greatest, batch[j]);
        values[(size_t)(first + j) * GROUP_SIZE] = values[(size_t)front * GROUP_SIZE];
        values[(size_t)front++ * GROUP_SIZE] = batch[j];
      }
    }
    size = front;
    extent = team_extent(kept, shared, item);
  } while (extent.least != extent.greatest);
  const Ranked ranked = {extent.least, rank + 1 < less + candidates ? extent.least : extent.above,
                         less};
  return ranked;
}

#endif  // GPUAGG_KERNELS_STAGES_SELECT_CL_
