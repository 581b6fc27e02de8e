// HAVING and top-N on the device. Each part takes a share of the group table, and writes out only
// the entries that may be in the answer. The host then runs the last stage on those, exactly.
//
// A group's place under one sort term is a *sort word*. Selection finds the last word that is
// wanted. Groups before it are kept, those after it are dropped, and those that tie with it
// go on to the next term. A text has a word for every seven bytes. The words that selection has
// found are the *cutoff*, which rules out most groups of the slots that are read later.
#ifndef GPUAGG_KERNELS_STAGES_PRUNE_CL_
#define GPUAGG_KERNELS_STAGES_PRUNE_CL_

#include "kernels/stages/bounds.cl"
#include "kernels/stages/select.cl"
#include "kernels/vm/strings.cl"

#define SIGN_BIT 0x8000000000000000UL
#define BYTES_PER_SORT_WORD 7
// The host breaks the ties of texts that agree in more bytes than this.
#define MAX_COMPARED_BYTES 252
#define MAX_CUTOFF_WORDS 16u
#define SLOTS_AHEAD 64
// Slots are read in strides that grow eightfold. Each is a multiple of GROUP_SIZE.
#define FIRST_STRIDE (GROUP_SIZE > 1 ? 2048u : 512u)

// The earliest and the latest that a group can come. They differ only for a kBoundedTerm. NULL is
// 0 or ULONG_MAX, and no value is.
typedef struct {
  ulong earliest, latest;
  bool is_in_doubt;
} SortWords;

typedef struct {
  ulong word;
  uint term, first_byte;
} CutoffWord;

typedef struct {
  Part part;
  __global const struct PruneStep* step;
  __global const struct SortTerm* terms;
  __global const struct BoundInstruction* code;
  __global const struct Cell* cells;
  __global const uchar* pool;
  __global struct Survivors* survivors;
} Pruner;

// Seven bytes of a string, and then 2 plus how many it has from `first` on, up to eight.
INLINE ulong text_word(__global const uchar* pool, ulong place, uint first) {
  const uint left = min(string_bytes(place) - first, BYTES_PER_SORT_WORD + 1u);
  __global const uchar* bytes = (__global const uchar*)string_words(pool, place) + first;
  ulong word = 0;
#pragma unroll
  for (uint i = 0; i < BYTES_PER_SORT_WORD; ++i) word = (word | (i < left ? bytes[i] : 0)) << 8;
  return word | (2 + left);
}

INLINE ulong float_word(float value) {
  const long magnitude = as_uint(value) & 0x7fffffff;
  return (value < 0 ? -magnitude : magnitude) ^ SIGN_BIT;
}

INLINE SortWords sort_words(Pruner pruner, struct SortTerm term, uint first_byte, uint slot) {
  __global const ulong* entry = entry_at(pruner.part, slot);
  const ulong null_word = term.nulls_first ? 0 : ULONG_MAX;
  SortWords words = {null_word, null_word, false};
  ulong low, high;
  if (term.kind == kBoundedTerm) {
    const Bounds bounds = evaluate_bounds(pruner.code + term.code, entry, pruner.cells);
    words.is_in_doubt = bounds.certainty == kIsInDoubt;
    if (bounds.certainty != kIsBounded) return words;
    low = float_word(bounds.low), high = float_word(bounds.high);
  } else if (field_is_null(entry, term.field)) {
    return words;
  } else if (term.kind == kTextTerm) {
    const struct StringTable strings = {term.strings};
    const uint code = (uint)field_value(entry, term.field);
    words.is_in_doubt = code >= term.code;
    if (words.is_in_doubt) return words;
    const ulong place = place_of_string(pruner.pool, strings, code);
    low = high = text_word(pruner.pool, place, first_byte);
  } else {
    low = high = clamp(field_value(entry, term.field) ^ SIGN_BIT, 1UL, ULONG_MAX - 1);
  }
  words.earliest = term.descending ? ~high : low;
  words.latest = term.descending ? ~low : high;
  return words;
}

INLINE void write_out(Pruner pruner, uint slot) {
  __global uint* count = &pruner.survivors->count;
  const uint place = GROUP_SIZE == 1 && pruner.part.count == 1 ? (*count)++ : atomic_inc(count);
  if (place >= pruner.step->room) return;
  const uint words = pruner.part.scan->entry_words;
  __global const ulong* entry = entry_at(pruner.part, slot);
  __global ulong* to = (__global ulong*)(pruner.survivors + 1) + (size_t)place * words;
  for (uint word = 0; word < words; ++word) to[word] = entry[word];
}

// A work-item's *candidates* surely pass HAVING, and may be among the first groups. It keeps their
// slots and their latest sort words GROUP_SIZE apart, where no other work-item has any.
typedef struct {
  __global ulong* words;
  __global uint* slots;
  uint size;
  uint groups, rows;  // that it has seen
} Candidates;

// Reads every GROUP_SIZEth slot from `first` on. A group that comes after the cutoff is dropped.
INLINE void add_candidates(Pruner pruner, uint first, uint end, __local const CutoffWord* cutoff,
                           uint cutoff_words, Candidates* own) {
  const struct SortTerm term = pruner.terms[0];
  const ulong bound = cutoff_words == 0 ? ULONG_MAX : cutoff[0].word;
  const bool has_filter = pruner.code->opcode != kEndOfBounds;
  const int rows_word = pruner.step->rows_word;
  const bool keeps_all = pruner.step->keep == 0;
  for (uint batch = first; batch < end; batch += BATCH * GROUP_SIZE) {
    uint used = 0;
#pragma unroll
    for (int j = 0; j < BATCH; ++j) {
      const uint slot = batch + j * GROUP_SIZE;
      PREFETCH(entry_at(pruner.part, slot + SLOTS_AHEAD));
      used |= (uint)((slot < end) & is_used(pruner.part, entry_at(pruner.part, min(slot, end - 1))))
              << j;
    }
    own->groups += popcount(used);
    for (; used != 0; used &= used - 1) {
      const uint slot = batch + popcount(~used & (used - 1)) * GROUP_SIZE;
      __global const ulong* entry = entry_at(pruner.part, slot);
      if (rows_word >= 0) own->rows += (uint)entry[rows_word];
      const Bounds passes =
          has_filter ? evaluate_bounds(pruner.code, entry, pruner.cells) : exactly(1);
      if (passes.certainty == kIsBounded && passes.high == 0) continue;
      SortWords words = {0, 0, true};
      if (passes.certainty == kIsBounded && passes.low != 0 && !keeps_all) {
        words = sort_words(pruner, term, 0, slot);
      }
      if (words.is_in_doubt) {
        write_out(pruner, slot);
        continue;
      }
      ulong word = words.earliest, last = bound;
      for (uint i = 1; word == last && i < cutoff_words; ++i) {
        const SortWords later =
            sort_words(pruner, pruner.terms[cutoff[i].term], cutoff[i].first_byte, slot);
        if (later.is_in_doubt) break;
        word = later.earliest, last = cutoff[i].word;
      }
      if (word > last) continue;
      own->slots[(size_t)own->size * GROUP_SIZE] = slot;
      own->words[(size_t)own->size++ * GROUP_SIZE] = words.latest;
    }
  }
}

INLINE void prune_groups(Part part, __global ulong* output, __global const uchar* pool,
                         __local Workspace* workspace, __local CutoffWord* cutoff) {
  __global const struct PruneStep* step = (__global const struct PruneStep*)part.step;
  const Pruner pruner = {part,
                         step,
                         (__global const struct SortTerm*)(part.block + step->terms),
                         (__global const struct BoundInstruction*)(part.block + step->code),
                         (__global const struct Cell*)(part.block + part.scan->constants),
                         pool,
                         (__global struct Survivors*)(output + part.output + step->output)};
  __global const struct SortTerm* terms = pruner.terms;
  if (part.index == 0 && part.item == 0 && !is_leased(part)) {
    pruner.survivors->report[0] = part.report[0];
    pruner.survivors->report[1] = part.report[1];
  }

  const uint capacity = has_failed(part) ? 0 : part.scan->capacity;
  const uint first = share_start(capacity, part.index, part.count);
  const uint end = share_start(capacity, part.index + 1, part.count);
  __global ulong* words = part.report + step->candidates + first + part.item;
  __global uint* slots =
      (__global uint*)(part.report + step->candidates + capacity) + first + part.item;
  Candidates own = {words, slots, 0, 0, 0};
  struct SortTerm term = terms[0];
  uint wanted = step->keep, term_index = 0, first_byte = 0;
  // This work-item's first `ahead` candidates come before the cutoff, and the others tie with it.
  uint ahead = 0, depth = 0, cutoff_words = 0;
  uint next = first, stride = FIRST_STRIDE;
  // One loop both reads strides and follows ties, since some compilers copy a nested loop's
  // barriers.
  while (true) {
    if (depth == 0) {
      const uint stop = (end - next) / 2 < stride ? end : next + stride;
      add_candidates(pruner, next + part.item, stop, cutoff, cutoff_words, &own);
      next = stop, stride = 7 * (stop - first);
    }
    const uint tied = team_sums(own.size - ahead, workspace, part.item).total;
    if (term_index >= step->term_count || tied <= wanted + kSpareGroups) {
      if (next == end) break;
      term = terms[0];
      for (uint i = 0; depth > 0 && i < own.size; ++i) {
        words[(size_t)i * GROUP_SIZE] =
            sort_words(pruner, term, 0, slots[(size_t)i * GROUP_SIZE]).latest;
      }
      wanted = step->keep, term_index = first_byte = ahead = depth = 0;
      continue;
    }
    const Ranked last = select_rank(words + (size_t)ahead * GROUP_SIZE, own.size - ahead,
                                    wanted - 1, workspace, part.item);
    if (part.item == 0 && depth < MAX_CUTOFF_WORDS) {
      const CutoffWord found = {last.value, term_index, first_byte};
      cutoff[depth] = found;
    }
    cutoff_words = min(++depth, MAX_CUTOFF_WORDS);

    const struct SortTerm tied_term = term;
    const uint tied_byte = first_byte;
    const bool is_null = last.value == 0 || last.value == ULONG_MAX;
    const uint bytes_left = (uchar)(term.descending ? ~last.value : last.value) - 2;
    if (term.kind == kTextTerm && !is_null && bytes_left > BYTES_PER_SORT_WORD) {
      first_byte += BYTES_PER_SORT_WORD;
      if (first_byte >= MAX_COMPARED_BYTES) term_index = step->term_count;
    } else {
      // Groups whose words are equal but whose values may differ are left to the host.
      const bool is_clamped = last.value == 1 || last.value == ULONG_MAX - 1;
      term_index = term.kind == kBoundedTerm || is_clamped ? step->term_count : term_index + 1;
      first_byte = 0;
    }
    const bool goes_on = term_index < step->term_count;
    if (goes_on) term = terms[term_index];

    uint kept = ahead;
    for (uint i = ahead; i < own.size; ++i) {
      const uint slot = slots[(size_t)i * GROUP_SIZE];
      const ulong earliest = sort_words(pruner, tied_term, tied_byte, slot).earliest;
      if (earliest > last.value) continue;
      SortWords later = {0, 0, false};
      if (goes_on && earliest == last.value) later = sort_words(pruner, term, first_byte, slot);
      if (later.is_in_doubt) {
        write_out(pruner, slot);
        continue;
      }
      const size_t place = (size_t)kept++ * GROUP_SIZE;
      slots[place] = slot, words[place] = later.latest;
      if (earliest < last.value) {
        const size_t front = (size_t)ahead++ * GROUP_SIZE;
        slots[place] = slots[front], words[place] = words[front];
        slots[front] = slot;
      }
    }
    own.size = kept;
    wanted -= last.less;
  }
  for (uint i = 0; i < own.size; ++i) write_out(pruner, slots[(size_t)i * GROUP_SIZE]);
  if (own.rows > 0) atomic_add(&pruner.survivors->rows, own.rows);
  const uint groups = team_sums(own.groups, workspace, part.item).total;
  if (part.item == 0) atomic_add(&pruner.survivors->groups, groups);
}

#endif  // GPUAGG_KERNELS_STAGES_PRUNE_CL_
