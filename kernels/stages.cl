// The kernels that run a call's later stages, so that only its answer leaves the device.
//
//   staged scan  A scan whose report, with its group table, lies in the scratch buffer. It lasts
//                for one launch, in which the scans of many calls run together.
//   phase        One kernel of such a launch. They are enqueued back to back, and each serves all
//                the calls that need it. The host is not involved between them.
//   step         What one call needs of one phase. It has one or more *parts*, and a work-group
//                takes a part at a time.
//
// The phases, in order:
//   clear    Zeroes the scratch buffer, and the part of the output that is added to.
//   scan     The kernel of aggregate.cl. It counts and sums distinct values as it goes, counts the
//            rows of each value for a mode, and lists the values of percentiles. Of a selection
//            under LIMIT, it only bins the first sort key.
//   place    Gives each group its part of an array, and
//   scatter  moves each listed value there.
//   select   Finds the values at the percentiles' ranks, or a selection's cutoff.
//   rescan   The scan again, for the rows of a selection that do not come after its cutoff.
//   narrow   Helps the host to select among a very large group's values.
//   count    Counts or sums each group's distinct values, or finds their mode, in a table of the
//            pairs of a group and a value.
//   prune    Drops the groups that fail HAVING or come after LIMIT, and writes out the others.
//
// A call that is too large for one launch has its groups in a leased table. It uses the same
// phases, each in launches of its own, and only it needs the narrow phase.
#include "kernels/stages/narrow.cl"
#include "kernels/stages/pairs.cl"
#include "kernels/stages/prune.cl"
#include "kernels/stages/quantiles.cl"

// Every kernel has the arguments of aggregate.cl's, so that the host binds all in the same way.
#define PHASE(name)                                                                         \
  __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void name(               \
      __global const ulong* restrict input, __global ulong* output, __global ulong* groups, \
      __global const uchar* restrict pool, __global ulong* scratch, uint number)

#define LAUNCH (((__global const struct Launch*)input)[number])
#define EACH_UNIT(next) \
  for (uint next = get_group_id(0); next < LAUNCH.unit_count; next += get_num_groups(0))

#define PART(next) part_of(input, LAUNCH, next, groups, scratch, item)

INLINE Part part_of(__global const ulong* input, struct Launch launch, uint next,
                    __global ulong* groups, __global ulong* scratch, uint item) {
  const struct Unit unit = ((__global const struct Unit*)(input + launch.units))[next];
  __global const ulong* block = input + unit.block;
  // Every step starts with the offset of its scan.
  __global const struct Task* scan =
      (__global const struct Task*)(block + *(__global const uint*)(block + unit.task));
  const Part part = {block,
                     block + unit.task,
                     scan,
                     scan->flags & kTableIsLeased ? groups : scratch + unit.scratch + scan->output,
                     unit.output,
                     unit.first_segment,
                     unit.segment_count,
                     item};
  return part;
}

PHASE(clear_phase) {
  const uint item = get_local_id(0);
  const struct ClearedOutput cleared = ((__global const struct ClearedOutput*)input)[kEndOfPhases];
  const uint output_units = (cleared.words + kWordsPerClearedUnit - 1) / kWordsPerClearedUnit;
  EACH_UNIT(next) {
    if (next < output_units) {
      const uint end = min(cleared.words, (next + 1) * kWordsPerClearedUnit);
      for (uint word = next * kWordsPerClearedUnit + item; word < end; word += GROUP_SIZE) {
        output[cleared.first_word + word] = 0;
      }
      continue;
    }
    __global ulong2* pairs =
        (__global ulong2*)(scratch + (size_t)(next - output_units) * kWordsPerClearedUnit);
    for (uint pair = item; pair < kWordsPerClearedUnit / 2; pair += GROUP_SIZE) pairs[pair] = 0;
  }
}

PHASE(place_phase) {
  __local uint next_place;
  const uint item = get_local_id(0);
  EACH_UNIT(next) place_groups(PART(next), output, &next_place);
}

PHASE(scatter_phase) {
  __local Tally tally;
  const uint item = get_local_id(0);
  EACH_UNIT(next) scatter_values(PART(next), &tally);
}

PHASE(select_phase) {
  __local Workspace workspace;
  __local SharedGroups shared_groups;
  const uint item = get_local_id(0);
  EACH_UNIT(next) select_quantiles(PART(next), &workspace, &shared_groups);
}

PHASE(narrow_phase) {
  __local uint bins[kNarrowBins];
  const uint item = get_local_id(0);
  EACH_UNIT(next) narrow_values(PART(next), output, bins);
}

PHASE(count_phase) {
  __local Tally tally;
  const uint item = get_local_id(0);
  EACH_UNIT(next) count_pairs(PART(next), output, &tally);
}

PHASE(prune_phase) {
  __local Workspace workspace;
  __local CutoffWord cutoff[MAX_CUTOFF_WORDS];
  const uint item = get_local_id(0);
  EACH_UNIT(next) prune_groups(PART(next), output, pool, &workspace, cutoff);
}
