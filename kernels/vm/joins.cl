// Probes the index of a join's side, which server/exec/key_index.h makes.
//
// Dense keys index an array of rows, which is the input's look-up table. There is none if each key
// less the least is its row. Other keys are hashed into slots, of which some are empty. A slot is
// one more than a row's number, or 0, and then the words of the row's key.
#ifndef GPUAGG_KERNELS_VM_JOINS_CL_
#define GPUAGG_KERNELS_VM_JOINS_CL_

#include "kernels/abi/hashing.h"
#include "kernels/vm/expressions.cl"

INLINE long probed_word(__private const long* key, uint word, uint sign_words, uint j) {
  return sign_words >> word & 1 ? key[(word - 1) * TILE_ROWS + j] >> 63 : key[word * TILE_ROWS + j];
}

// Leaves each live row's matching row in the accumulator.
INLINE void probe_hashed(Machine* m, struct ColumnRef index, uint place, ulong masks) {
  const uint high_words = (uint)(masks >> kHighWordsAt), sign_words = (uint)(masks >> kSignWordsAt);
  const uint words = place >> kProbedWordsAt & 0xff, first = place >> kProbedTemporaryAt;
  __private const long* key = words == 1 ? scratch(m, 0) : temporary(m, first);
  if (words == 1) {
    EACH_ROW (j) scratch(m, 0)[j] = m->acc[j];
  } else {
    m->null = 0;
    for (uint word = 0; word < words; ++word) {
      if (!(high_words >> word & 1)) m->null |= m->temporary_nulls[first + word];
    }
  }
  __global const long* slots = (__global const long*)lookup_table_of(m, index);
  __private long* found = scratch(m, 1);
  const Mask rows = m->live & ~m->null;
  EACH_STORED_ROW_IN (j, rows) {
    ulong hash = m->task->hash_seed;
    for (uint word = 0; word < words; ++word) {
      hash = hash_with(hash, probed_word(key, word, sign_words, j));
    }
    found[j] = slot_for(hash, index.lookup_size);
    PREFETCH(slots + found[j] * (words + 1));
  }
  EACH_STORED_ROW_IN (j, rows) {
    for (uint slot = (uint)found[j];; slot = slot + 1 == index.lookup_size ? 0 : slot + 1) {
      __global const long* held = slots + (size_t)slot * (words + 1);
      found[j] = held[0] - 1;
      bool is_same = true;
      for (uint word = 0; word < words; ++word) {
        is_same &= held[1 + word] == probed_word(key, word, sign_words, j);
      }
      if (is_same || found[j] < 0) break;
    }
    m->null |= BIT(found[j] < 0, j);
  }
  EACH_ROW (j) m->acc[j] = found[j];
}

// With any other encoding the host has probed, and the load that follows gives its answers.
INLINE void probe_index(Machine* m, const struct Instruction op) {
  const struct ColumnRef index = column_of(m, op.index);
  if (index.encoding == kHashedKeys) probe_hashed(m, index, op.argument, op.immediate);
  if (index.encoding != kDenseKeys) return;
  EACH_ROW (j) {
    m->acc[j] = WRAPPING(m->acc[j], -, index.validity_byte);
    m->null |= BIT((ulong)m->acc[j] >= index.lookup_size, j);
  }
}

#endif  // GPUAGG_KERNELS_VM_JOINS_CL_
