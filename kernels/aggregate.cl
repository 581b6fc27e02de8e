// The kernel's entry point. One kernel scans for every query, and its arguments never change: what
// a launch is to do is written in its input buffer. stages.cl has the kernels that may follow it.
//
// The nouns, from large to small:
//   task     One piece of work in a launch. Most are scans, which run a bytecode program over rows.
//            The others clear, fill, merge or read a group table.
//   segment  A run of a task's rows. A small call is one segment; a morsel of a large call is many.
//   unit     The segments of one task that a work-group takes at a time. A launch lists its units.
//   team     A work-group whose work-items share each long segment, and add into local memory with
//            atomics. Otherwise each work-item has whole segments to itself, as it always does on a
//            CPU, and uses no atomics.
//   tile     The rows that a work-item holds at once: 8 on a GPU and 64 on a CPU. Each instruction
//            works on a whole tile.
//   entry    One group's row in a group table: the words of its key, then those of its states.
//   report   What a scan writes for the host about a segment: its errors, its float outliers and,
//            unless the table is leased, its group table.
// A *leased* table lies in the group buffer instead, where it outlives the launch.
//
// The folders:
//   abi/        The structures and opcodes that the host writes and the kernel reads. See layout.h.
//   functions/  Scalar arithmetic that both the kernel and the host compile. See row_functions.h.
//   vm/         The bytecode machine: registers, operands and expressions. See machine.cl.
//   operators/  What takes the rows in the end: group tables and aggregate states. See groups.cl.
// interpreter.cl dispatches each instruction to vm/ or operators/.
#include "kernels/abi/lean.h"
#include "kernels/interpreter.cl"
#include "kernels/operators/cache.cl"
#include "kernels/operators/leased_table.cl"

// A unit, as one work-item sees it.
typedef struct {
  __global const ulong* block;
  __global const struct Task* task;
  __global ulong* output;
  __global ulong* groups;
  uint item;   // this work-item's index among those that share a segment
  uint items;  // how many share it: 1 unless they are a team
} UnitContext;

INLINE bool is_scan(__global const struct Task* task) {
  return IS_SPECIALIZED || task->kind == kScanRows;
}

INLINE struct Segment segment_of(UnitContext context, uint index) {
  return ((__global const struct Segment*)(context.block + context.task->segments))[index];
}

// How far apart the segments' reports lie.
INLINE uint words_per_segment(UnitContext context) {
  return context.task->flags & kSharesReports
             ? 0
             : context.task->set_count * context.task->report_words;
}

INLINE void clear_output(UnitContext context, uint index) {
  if (is_scan(context.task)) {
    const uint words = words_per_segment(context);
    clear_words(context.output + index * words, words, context.item, context.items);
    if (!IS_SPECIALIZED && (context.task->flags & kTableIsList) && context.item == 0) {
      context.groups[context.task->table + index * context.task->table_words_per_segment] = 0;
    }
  } else if (context.task->kind >= kCountEntries && context.item == 0) {
    *entry_count_of(context.task, context.output, index, segment_of(context, index)) = 0;
  }
}

// Points the machine at a segment's constants, report and table.
INLINE void select_segment(Machine* m, UnitContext context, uint index) {
  __global const struct Task* task = context.task;
  m->constants = (__global const struct Cell*)(context.block + task->constants +
                                               index * task->constant_words_per_segment);
  m->report = context.output + index * words_per_segment(context);
  m->table = task->flags & kTableIsLeased
                 ? context.groups + task->table + index * task->table_words_per_segment
                 : m->report + task->table;
  m->table_is_full = m->has_overflowed = false;
}

INLINE void process_segment(Machine* m, UnitContext context, uint index) {
  __global const struct Task* task = context.task;
  const struct Segment segment = segment_of(context, index);
  if (is_scan(task)) {
    select_segment(m, context, index);
    run_segment(m, context.block + task->chunks, segment, context.item, context.items);
    return;
  }
  __global ulong* entries =
      context.groups + task->table + segment.first * KNOWN(entry_words, task->entry_words);
  if (task->kind == kClearEntries) {
    clear_words(entries, segment.count * KNOWN(entry_words, task->entry_words), context.item,
                context.items);
  } else if (task->kind == kWriteWords) {
    copy_words((__global const ulong*)m->data + segment.origin, entries, segment.count,
               context.item, context.items);
  } else if (!HAS_TEAMS && task->kind == kFoldEntries) {
    fold_entries(task, (__global const uchar*)(context.block + task->merges), m->pool, entries,
                 segment.count, context.item, context.items);
  } else {
    drain_entries(task, entries, segment.count,
                  entry_count_of(task, context.output, index, segment), context.item,
                  context.items);
  }
}

#if HAS_TEAMS
#define TEAM_BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#else
#define TEAM_BARRIER()
#endif

#define TEMPORARIES (IS_LEAN ? kMaxLeanTemporaries : kMaxTemporaries)

// AMD's compiler would take all the registers there are, and leave a second wave none.
#if defined(__AMDGCN__) && IS_LEAN
#define SHARES_REGISTERS __attribute__((amdgpu_waves_per_eu(2)))
#else
#define SHARES_REGISTERS
#endif

__kernel SHARES_REGISTERS __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void aggregate(
    __global const ulong* restrict input, __global ulong* output, __global ulong* groups,
    __global const uchar* restrict pool, __global ulong* staged, uint number) {
#if HAS_TEAMS
  __local ulong cache_words[CACHE_WORDS];
#endif
#if HAS_STRIPS
  // The keys end a tile before this does, since a loop over all rows reads past a strip's last.
  long temporaries[(TEMPORARIES + kKeyTiles + 1) * TILE_ROWS] __attribute__((aligned(64)));
#else
  long temporaries[TEMPORARIES * TILE_ROWS] __attribute__((aligned(64)));
  long keys[KNOWN(key_words, kMaxLeanKeyWords) * TILE_ROWS + 1] __attribute__((aligned(64)));
#endif
  long scratch[SCRATCH_TILES * TILE_ROWS] __attribute__((aligned(64)));
#if !TILE_IS_IN_REGISTERS
  long tiles[2 * TILE_ROWS] __attribute__((aligned(64)));
  uint entries[TILE_ROWS] __attribute__((aligned(64)));
#endif
  Mask temporary_nulls[TEMPORARIES];
  Mask saved_masks[kMaxSavedMasks];
  const uint local_id = get_local_id(0);
  const struct Launch launch =
      ((__global const struct Launch*)input)[IS_SPECIALIZED ? KERNEL_NUMBER : number];

  for (uint next = get_group_id(0); next < launch.unit_count; next += get_num_groups(0)) {
    const struct Unit unit = ((__global const struct Unit*)(input + launch.units))[next];
    const bool is_team = HAS_TEAMS && KNOWN(is_team, unit.is_team);
    __global const struct Task* task =
        (__global const struct Task*)(input + unit.block + unit.task);
    const bool is_staged = !IS_SPECIALIZED && (task->flags & kIsStaged);
    const UnitContext context = {
        input + unit.block,
        task,
        (is_staged ? staged + unit.scratch : output + unit.output) + task->output,
        groups,
        is_team ? local_id : 0,
        is_team ? GROUP_SIZE : 1};
    const uint first = unit.first_segment + (is_team ? 0 : local_id);
    const uint end = unit.first_segment + unit.segment_count;
    const uint step = is_team ? 1 : GROUP_SIZE;

    Machine machine;
    Machine* m = &machine;
#if !TILE_IS_IN_REGISTERS
    m->tiles = tiles;
    m->entry = entries;
#endif
    m->temporaries = temporaries;
#if HAS_STRIPS
    m->strip_rows = TILE_ROWS / strips_for(task->key_words);
    m->keys = temporaries + (TEMPORARIES + kKeyTiles) * TILE_ROWS - task->key_words * m->strip_rows;
#else
    m->keys = keys;
#endif
    m->scratch = scratch;
    m->temporary_nulls = temporary_nulls;
    m->saved_masks = saved_masks;
    m->task = task;
    m->code = context.block + task->code;
    m->data = (__global const uchar*)(input + unit.data);
    m->pool = pool;
    m->groups = groups;
    m->is_team = is_team;
    m->has_keys = KNOWN(key_words, task->key_words) > 0;
    m->null = 0;
    m->first_entry = 0;

#if HAS_TEAMS
    const bool uses_cache = is_team && is_scan(task);
    if (uses_cache) {
      m->cache = plan_cache(task, cache_words, local_id);
      clear_cache(m->cache, KNOWN(entry_words, task->entry_words), local_id);
      if (caches_every_entry(task, CACHE_WORDS)) m->first_entry = IN_CACHE + m->cache.copy;
    }
    m->cache.words = cache_words;
#endif
    for (uint index = first; index < end; index += step) clear_output(context, index);
    TEAM_BARRIER();
    for (uint index = first; index < end; index += step) process_segment(m, context, index);
    TEAM_BARRIER();
#if HAS_TEAMS
    if (uses_cache) flush_cache(m, (__global const uchar*)(context.block + task->merges), local_id);
#endif
    TEAM_BARRIER();
  }
}
