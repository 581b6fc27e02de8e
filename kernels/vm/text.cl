// The lengths and the order of strings in the pool. These instructions take their strings as
// references: see kernels/abi/strings.h.
#ifndef GPUAGG_KERNELS_VM_TEXT_CL_
#define GPUAGG_KERNELS_VM_TEXT_CL_

#include "kernels/vm/expressions.cl"
#include "kernels/vm/strings.cl"

// Replaces each code by a reference into the StringTable at this constant.
INLINE void refer_to_strings(Machine* m, uint constant_index) {
  const struct StringTable table = {m->constants[constant_index].value};
  EACH_ROW (j) m->acc[j] = string_reference(table, (uint)m->acc[j]);
}

INLINE ulong place_of_reference(__global const uchar* pool, ulong reference) {
  return place_of_string(pool, table_of_reference(reference), (uint)reference);
}

// Replaces the rows' references by places. All are loaded before any is used, so that their cache
// misses overlap.
INLINE void load_places(Machine* m, __private long* tile, Mask rows) {
  EACH_ROW_IN (j, rows) tile[j] = place_of_reference(m->pool, tile[j]);
#if HAS_CPU_BUILTINS
  EACH_ROW_IN (j, rows) PREFETCH(string_words(m->pool, tile[j]));
#endif
}

// Replaces each live row's reference by the number of its string's UTF-8 characters.
INLINE void count_characters(Machine* m) {
  const Mask rows = m->live & ~m->null;
  __private long* tile = scratch(m, 0);
  EACH_ROW (j) tile[j] = m->acc[j];
  load_places(m, tile, rows);
  EACH_STORED_ROW_IN (j, rows) {
    __global const ulong* words = string_words(m->pool, tile[j]);
    const uint bytes = string_bytes(tile[j]);
    uint continuing = 0;
    for (uint i = 0; i < (bytes + 7) / 8; ++i) {
      continuing += (words[i] >> 7 & ~words[i] >> 6 & IN_EACH_BYTE(1)) * IN_EACH_BYTE(1) >> 56;
    }
    tile[j] = bytes - continuing;
  }
  EACH_ROW (j) m->acc[j] = tile[j];
}

// Negative, zero or positive, as `a` sorts before, with or after `b`, whose words are `b_stride`
// apart.
INLINE int compare_strings(__global const ulong* a, int a_bytes, __global const ulong* b,
                           int b_bytes, uint b_stride) {
  const uint words = (uint)(min(a_bytes, b_bytes) + 7) / 8;
  for (uint i = 0; i < words; ++i) {
    const ulong left = a[i], right = b[i * b_stride], differences = left ^ right;
    if (differences == 0) continue;
    const uint shift = (63 - (uint)clz(differences & (0 - differences))) & ~7u;
    return (int)(uchar)(left >> shift) - (int)(uchar)(right >> shift);
  }
  return a_bytes - b_bytes;
}

INLINE int compare_places(__global const uchar* pool, ulong a, ulong b) {
  return compare_strings(string_words(pool, a), string_bytes(a), string_words(pool, b),
                         string_bytes(b), 1);
}

INLINE bool satisfies(int order, uint comparison) {
  const uint found = order < 0 ? kIfLess : order > 0 ? kIfGreater : kIfEqual;
  return (found == (comparison & ~kNegated)) != ((comparison & kNegated) != 0);
}

// Compares the accumulator's strings with the operand's.
INLINE void compare_references(Machine* m, uint comparison) {
  const Mask rows = m->live & ~m->null;
  spill_arguments(m);
  load_places(m, scratch(m, 0), rows);
  load_places(m, scratch(m, 1), rows);
  Mask truth = 0;
  EACH_STORED_ROW_IN (j, rows) {
    const int order = compare_places(m->pool, scratch(m, 0)[j], scratch(m, 1)[j]);
    truth |= BIT(satisfies(order, comparison), j);
  }
  set_truth(m, truth);
}

// Compares the accumulator's strings with the compared text at this constant.
INLINE void compare_with_text(Machine* m, uint constant_index, uint comparison) {
  __global const struct Cell* text = m->constants + constant_index;
  if (text->is_null) m->null = ALL_ROWS;
  const int most_bytes = text->value > kMaxComparedBytes ? kMaxComparedBytes : kMaxStringBytes;
  const int text_bytes = (int)min(text->value, (long)most_bytes);
  const Mask rows = m->live & ~m->null;
  __private long* places = scratch(m, 0);
  EACH_ROW (j) places[j] = m->acc[j];
  load_places(m, places, rows);
  Mask truth = 0;
  EACH_STORED_ROW_IN (j, rows) {
    const int order = compare_strings(
        string_words(m->pool, places[j]), min((int)string_bytes(places[j]), most_bytes),
        (__global const ulong*)(text + 1), text_bytes, sizeof(struct Cell) / sizeof(ulong));
    truth |= BIT(satisfies(order, comparison), j);
  }
  set_truth(m, truth);
}

#endif  // GPUAGG_KERNELS_VM_TEXT_CL_
