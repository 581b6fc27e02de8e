// Runs a bytecode program over the rows of a segment, a tile at a time. aggregate.cl defines those.
#ifndef GPUAGG_KERNELS_INTERPRETER_CL_
#define GPUAGG_KERNELS_INTERPRETER_CL_

#include "kernels/operators/collectors.cl"
#include "kernels/operators/float_states.cl"
#include "kernels/operators/groups.cl"
#include "kernels/operators/numeric_states.cl"
#include "kernels/operators/regions.cl"
#include "kernels/operators/rows.cl"
#include "kernels/operators/states.cl"
#include "kernels/operators/text_states.cl"
#include "kernels/vm/expressions.cl"
#include "kernels/vm/joins.cl"
#include "kernels/vm/like.cl"
#include "kernels/vm/machine.cl"
#include "kernels/vm/numerics.cl"
#include "kernels/vm/operands.cl"
#include "kernels/vm/text.cl"
#include "kernels/vm/time_zones.cl"
#include "kernels/vm/warps.cl"

// The instructions for unconstrained numerics, which are most of the kernel's code. The lean kernel
// lacks them, so SuitsLeanKernel() on the host lists them too.
#define IS_UNCONSTRAINED(opcode) \
  ((opcode) == kCallNumeric || (opcode) == kSumNumerics || (opcode) == kMergeNumericExtreme)

INLINE void execute_unconstrained(Machine* m, const struct Instruction op) {
  switch (op.opcode) {
    case kCallNumeric:
      call_numeric_function(m, op.argument, op.immediate, op.index);
      break;
    case kSumNumerics:
      sum_numerics(m, op.argument, op.immediate);
      break;
    case kMergeNumericExtreme:
      merge_numeric_extreme(m, op.argument, unpack_slot(op.immediate),
                            op.immediate >> kExtremeKeyWordAt & 0xffff,
                            op.immediate >> kExtremePartsAt & 0xff, op.index ? LONG_MAX : LONG_MIN);
      break;
  }
}

// Runs one instruction. Those for control flow do nothing here: run_tile() handles them.
INLINE void execute(Machine* m, const struct Instruction op) {
  fetch_operand(m, op.source, op.index);
  const Mask left_null = m->null;
  m->null |= m->operand_null;
  const Mask values = m->live & ~m->null;

  switch (op.opcode) {
    case kLoad:
      take_operand(m);
      m->null = m->operand_null;
      break;
    case kStore:
      EACH_ROW (j) temporary(m, op.argument)[j] = m->acc[j];
      m->temporary_nulls[op.argument] = m->null;
      break;
    case kStoreLive:
      EACH_ROW_IN (j, m->live) temporary(m, op.argument)[j] = m->acc[j];
      m->temporary_nulls[op.argument] =
          bitselect(m->temporary_nulls[op.argument], m->null, m->live);
      break;

    case kPlus:
      EACH_ROW (j) m->acc[j] = WRAPPING(m->acc[j], +, m->operand[j]);
      break;
    case kMinus:
      EACH_ROW (j) m->acc[j] = WRAPPING(m->acc[j], -, m->operand[j]);
      break;
    case kTimes:
      EACH_ROW (j) m->acc[j] = WRAPPING(m->acc[j], *, m->operand[j]);
      break;
    case kPlusChecked:
    case kMinusChecked:
    case kTimesChecked:
      checked_arithmetic(m, op.opcode, op.argument);
      break;
    case kCheckRange:
      check_range(m, -op.immediate - op.index, op.immediate, op.argument);
      break;
    case kScale:
      EACH_ROW (j) m->acc[j] = WRAPPING(m->acc[j], *, op.immediate);
      break;
    case kScaleDown:
      EACH_ROW (j) m->acc[j] = multiply_high(m->acc[j], op.immediate) >> op.argument;
      break;
    case kClamp:
      EACH_ROW (j) m->acc[j] = clamp(m->acc[j], -op.immediate, op.immediate);
      break;
#if HAS_FP64
    case kFloatPlus:
      FLOAT_ARITHMETIC(m, float_add);
      break;
    case kFloatMinus:
      FLOAT_ARITHMETIC(m, float_subtract);
      break;
    case kFloatTimes:
      FLOAT_ARITHMETIC(m, float_multiply);
      break;
#endif
    case kCall:
      call_function(m, op.argument, (int)op.immediate);
      break;
    case kLookUpShift:
      look_up_shifts(m, (__global const long*)m->code + (uint)op.immediate, op.argument, op.index);
      break;
#if !IS_LEAN
    case kCallMath:
      call_math_function(m, op.argument);
      break;
#endif
    case kPickExtreme:
      pick_extreme(m, left_null, op.argument != 0);
      break;

    case kWideArithmetic:
      wide_arithmetic(m, op.argument, op.immediate);
      break;
    case kLoadPart:
      load_part(m, unpack_slot(op.immediate), op.argument, op.index);
      break;
    case kIsAmongWide:
      is_among_wide(m, unpack_slot(op.immediate >> 32), (uint)op.immediate, op.argument, op.index);
      break;

    case kCompare:
      set_truth(m, compare(m, op.argument));
      break;
    case kDiffers:
      set_truth(m, (compare(m, kIfEqual | kNegated) & ~m->null) | (left_null ^ m->operand_null));
      m->null = 0;
      break;
    case kIsAmong:
      is_among(m, (uint)op.immediate, op.argument, op.index);
      break;
    case kProbe:
      probe_index(m, op);
      break;
    case kMatch:
      match_strings(m, op.argument);
      break;
    case kReferToStrings:
      refer_to_strings(m, op.argument);
      break;
    case kCountCharacters:
      count_characters(m);
      break;
    case kCompareStrings:
      compare_references(m, op.argument);
      break;
    case kCompareWithText:
      compare_with_text(m, op.argument, op.index);
      break;
    case kTestNull:
      set_truth(m, m->null);
      m->null = 0;
      break;
    case kLogicalNot:
      EACH_ROW (j) m->acc[j] ^= 1;
      break;
    case kLogicalAnd:
    case kLogicalOr:
      logical_and_or(m, left_null, op.opcode == kLogicalOr);
      break;

    case kKeep:
    case kSplit: {
      const Mask kept = rows_with_truth(m, op.argument);
      if (op.opcode == kSplit) m->saved_masks[op.index] = m->live & ~kept;
      m->live &= kept;
      break;
    }
    case kKeepBetween:
      keep_between(m, op.argument, (uint)op.immediate, op.index);
      break;
    case kSaveLive:
      m->saved_masks[op.index] = m->live;
      break;
    case kRestoreLive:
      m->live = m->saved_masks[op.index] & ~m->failed;
      break;

    case kPackKey:
      pack_key(m, op.argument, op.immediate, false);
      break;
    case kPackNull:
      pack_key(m, op.argument, 0, true);
      break;
    case kClearKeyWord:
      DO_FOR_KEY_ROWS(j, key_tile(m, op.argument)[j] = kKeyWordUsed);
      break;
    case kFindGroups:
      find_groups(m);
      break;
    case kKeepPartition: {
      const struct Partition partition = {(uint)op.immediate, (uint)(op.immediate >> 32)};
      keep_partition(m, op.argument, partition);
      break;
    }

    case kFindRegion:
      find_regions(m, m->constants + op.argument, op.immediate != 0);
      m->null = left_null;
      break;
    case kPackRegion:
      pack_region(m, op.argument);
      break;

    case kCountRows:
    case kCountValues:
      count_rows(m, op.argument, op.opcode == kCountRows ? m->live : values);
      break;
    case kSumNarrow:
      sum_narrow(m, op.argument, values);
      break;
    case kSumWide:
      sum_wide(m, op.argument, values);
      break;
    case kSumProducts:
      sum_products(m, op.argument, values);
      break;
    case kSumFloats:
      sum_floats(m, op.argument, values, op.immediate);
      break;
    case kSumFloatProducts:
      sum_float_products(m, op.argument, values, op.immediate);
      break;
    case kMergeWord:
      if (merges_texts(op.index)) {
        merge_text_word(m, op.argument, values, op.index, op.immediate);
      } else {
        merge_word(m, op.argument, values, op.index, op.immediate);
      }
      break;
    case kSumWideNumerics:
      sum_wide_numerics(m, op.argument, unpack_slot(op.immediate));
      break;

    case kPlaceRows:
      place_rows(m);
      break;
    case kWriteValues:
      write_values(m, op.argument, op.index);
      break;
    case kWriteNulls:
      write_nulls(m, op.argument);
      break;

#if !IS_SPECIALIZED
    case kKeepNew:
      m->live = insert_values(m, values, op.index, op.argument, op.immediate);
      break;
    case kListValues:
      append_values(m, values, op.index, op.immediate);
      break;
    case kCutOff:
      apply_cutoff(m, op.index, op.argument, op.immediate);
      break;
#endif

#if !IS_LEAN && !IS_SPECIALIZED
    default:
      execute_unconstrained(m, op);
#endif
  }
}

// Moves the machine forward by `sets` sets of constants, or back if that is negative. Each set has
// its own report and table.
INLINE void advance_sets(Machine* m, int sets) {
  if (caches_all(m)) {
    m->first_entry +=
        sets * m->task->capacity * KNOWN(entry_words, m->task->entry_words) * m->cache.copies;
  }
  m->table += sets * (int)m->task->report_words;
  m->report += sets * (int)m->task->report_words;
  m->constants += sets * (int)(m->task->constant_words_per_set / 2);
}

INLINE struct Instruction decode(ulong head, long immediate) {
  const struct Instruction op = {(uchar)head, (uchar)(head >> 8), (ushort)(head >> 16),
                                 (int)(head >> 32), immediate};
  return op;
}

#if IS_SPECIALIZED

// The host defines SHARED_STEPS and STEPS_OF_EACH_SET as lists of these. Only a CPU stops early: a
// GPU's whole warp is hardly ever out of live rows, and the test would hold back the next loads.
// The compiler drops a constant `if` before it inlines, which spares it the unconstrained code.
#define STEP(head, immediate)                                                   \
  if (GROUP_SIZE == 1 && (uchar)head == kStopIfNoneLive && m->live == 0) break; \
  execute(m, decode(head, immediate));                                          \
  if (IS_UNCONSTRAINED((uchar)head)) execute_unconstrained(m, decode(head, immediate));

INLINE void run_tile(Machine* m) {
  m->failed = 0;
  reset_tiles(m);
  do {
    SHARED_STEPS
  } while (false);
  const Mask shared_live = m->live;
  const int sets = m->task->set_count;
  for (int set = 0; set < sets; ++set) {
    m->live = shared_live, m->failed = 0;
    reset_tiles(m);
    do {
      STEPS_OF_EACH_SET
    } while (false);
    advance_sets(m, 1);
  }
  advance_sets(m, -sets);
}

#else

// Whether its rows follow strings or chains of slots, of different lengths.
INLINE bool walks_memory(const struct Instruction op) {
  return (op.opcode >= kProbe && op.opcode <= kCompareWithText) ||
         (op.opcode == kMergeWord && merges_texts(op.index));
}

INLINE void run_tile(Machine* m) {
  int next = 0, body = 0, set = 0, sets = 1;
  Mask shared_live = 0;
  m->failed = 0;
  reset_tiles(m);
  const uint warp = current_warp();
  while (true) {
    const struct Instruction op = decode(m->code[next], m->code[next + 1]);
    next += 2;
    if (op.opcode == kEachSet) {
      body = next, sets = m->task->set_count, shared_live = m->live;
    } else if (op.opcode == kEnd ||
               (op.opcode == kStopIfNoneLive && all_agree(warp, m->live == 0))) {
      if (set + 1 == sets) break;
      ++set, next = body, m->live = shared_live, m->failed = 0;
      advance_sets(m, 1);
    } else {
      execute(m, op);
      // The other instructions do not split a warp for long, and waiting would slow short segments.
      if (m->has_keys || op.opcode >= kKeepNew || walks_memory(op)) rejoin(warp);
    }
  }
  if (set > 0) advance_sets(m, -set);
}

#endif

// The mask of a tile's first `row` rows.
INLINE Mask rows_before(int row) { return row >= TILE_ROWS ? ALL_ROWS : BIT(1, max(row, 0)) - 1; }

// Runs the program on each strip of the tile's live rows: see abi/strips.h.
INLINE void run_strips(Machine* m) {
#if HAS_STRIPS
  const Mask rows = m->live;
  __private long* keys = m->keys;
  for (int first = 0; first < TILE_ROWS; first += m->strip_rows) {
    m->live = rows & rows_before(first + m->strip_rows) & ~rows_before(first);
    m->keys = keys - first;
    if (m->live != 0) run_tile(m);
  }
  m->keys = keys;
#else
  run_tile(m);
#endif
}

// Runs this work-item's share of a segment: tile number `item`, and every `items`th tile after it.
INLINE void run_segment(Machine* m, __global const ulong* chunks, struct Segment segment, uint item,
                        uint items) {
#if HAS_FLOAT_CACHE
  struct FloatCache float_cache;
  open_float_cache(m, &float_cache, segment.count);
#endif
  uint first = segment.first;
  for (uint left = segment.count, index = segment.origin; left > 0; ++index, first = 0) {
    m->chunk = (__global const struct Chunk*)(chunks + index * m->task->chunk_words);
    const uint end = min(first + left, m->chunk->rows);
    left -= end - first;

    for (m->row = first - first % kTileAlignmentRows + item * TILE_ROWS;
         m->row < end && !m->table_is_full; m->row += items * TILE_ROWS) {
      m->live = rows_before(end - m->row) & ~rows_before(first - m->row);
      run_strips(m);
    }
  }
#if HAS_FLOAT_CACHE
  close_float_cache(m);
#endif
}

#endif  // GPUAGG_KERNELS_INTERPRETER_CL_
