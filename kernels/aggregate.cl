// The kernel. Its arguments never change: what a launch does is written in its input arena.
#include "kernels/interpreter.cl"
#include "kernels/operators/cache.cl"
#include "kernels/operators/leased_table.cl"

typedef struct {
  __global const ulong* block;
  __global const struct Task* task;
  __global ulong* output;
  __global ulong* groups;
  uint item;  // among the `items` that share a segment
  uint items;
} Work;

INLINE bool is_scan(__global const struct Task* task) {
  return IS_SPECIALIZED || task->kind == kScanRows;
}

INLINE struct Segment segment_of(Work work, uint index) {
  return ((__global const struct Segment*)(work.block + work.task->segments))[index];
}

INLINE uint words_per_segment(Work work) {
  return work.task->flags & kSharesReports ? 0 : work.task->set_count * work.task->report_words;
}

INLINE void clear_output(Work work, uint index) {
  if (is_scan(work.task)) {
    const uint words = words_per_segment(work);
    clear_words(work.output + index * words, words, work.item, work.items);
  } else if (work.task->kind >= kCountEntries && work.item == 0) {
    *entry_count_of(work.task, work.output, index, segment_of(work, index)) = 0;
  }
}

INLINE void aim_at_segment(Machine* m, Work work, uint index) {
  __global const struct Task* task = work.task;
  m->constants = (__global const struct Cell*)(work.block + task->constants +
                                               index * task->constant_words_per_segment);
  m->report = work.output + index * words_per_segment(work);
  m->table = task->flags & kTableIsLeased
                 ? work.groups + task->table + index * task->table_words_per_segment
                 : m->report + task->table;
  m->table_is_full = false;
}

INLINE void work_on_segment(Machine* m, Work work, uint index) {
  __global const struct Task* task = work.task;
  const struct Segment segment = segment_of(work, index);
  if (is_scan(task)) {
    aim_at_segment(m, work, index);
    run_segment(m, work.block + task->chunks, segment, work.item, work.items);
    return;
  }
  __global ulong* entries =
      work.groups + task->table + segment.first * KNOWN(entry_words, task->entry_words);
  if (task->kind == kClearEntries) {
    clear_words(entries, segment.count * KNOWN(entry_words, task->entry_words), work.item,
                work.items);
  } else if (task->kind == kWriteWords) {
    copy_words((__global const ulong*)m->data + segment.origin, entries, segment.count, work.item,
               work.items);
  } else if (!HAS_TEAMS && task->kind == kFoldEntries) {
    fold_entries(task, (__global const uchar*)(work.block + task->merges), entries, segment.count,
                 work.item, work.items);
  } else {
    drain_entries(task, entries, segment.count, entry_count_of(task, work.output, index, segment),
                  work.item, work.items);
  }
}

#if HAS_TEAMS
#define MEET_TEAM() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#else
#define MEET_TEAM()
#endif

__kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void aggregate(
    __global const ulong* restrict input, __global ulong* output, __global ulong* groups,
    __global const uchar* restrict pool) {
#if HAS_TEAMS
  __local ulong cache_words[CACHE_WORDS];
#endif
  long temporaries[kMaxTemporaries * TILE_ROWS] __attribute__((aligned(64)));
  long keys[KNOWN(key_words, kMaxKeyWords) * TILE_ROWS + 1] __attribute__((aligned(64)));
  long scratch[SCRATCH_TILES * TILE_ROWS] __attribute__((aligned(64)));
#if !TILE_IS_IN_REGISTERS
  long tiles[2 * TILE_ROWS] __attribute__((aligned(64)));
  uint entries[TILE_ROWS] __attribute__((aligned(64)));
#endif
  Mask temporary_nulls[kMaxTemporaries];
  Mask saved_masks[kMaxSavedMasks];
  const uint local_id = get_local_id(0);
  const struct Launch launch = ((__global const struct Launch*)input)[KERNEL_NUMBER];

  for (uint next = get_group_id(0); next < launch.unit_count; next += get_num_groups(0)) {
    const struct Unit unit = ((__global const struct Unit*)(input + launch.units))[next];
    const bool is_team = HAS_TEAMS && KNOWN(is_team, unit.is_team);
    __global const struct Task* task =
        (__global const struct Task*)(input + unit.block + unit.task);
    const Work work = {input + unit.block,
                       task,
                       output + unit.output + task->output,
                       groups,
                       is_team ? local_id : 0,
                       is_team ? GROUP_SIZE : 1};
    const uint first = unit.first_segment + (is_team ? 0 : local_id);
    const uint end = unit.first_segment + unit.segment_count;

    Machine machine;
    Machine* m = &machine;
#if !TILE_IS_IN_REGISTERS
    m->tiles = tiles;
    m->entry = entries;
#endif
    m->temporaries = temporaries;
    m->keys = keys;
    m->scratch = scratch;
    m->temporary_nulls = temporary_nulls;
    m->saved_masks = saved_masks;
    m->task = task;
    m->code = work.block + task->code;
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
    for (uint index = first; index < end; index += GROUP_SIZE) clear_output(work, index);
    MEET_TEAM();
    for (uint index = first; index < end; index += GROUP_SIZE) work_on_segment(m, work, index);
    MEET_TEAM();
#if HAS_TEAMS
    if (uses_cache) flush_cache(m, (__global const uchar*)(work.block + task->merges), local_id);
#endif
    MEET_TEAM();
  }
}
