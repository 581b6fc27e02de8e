// A text column's dictionary, as it lies in the pool.
//
// Each string starts at a word, and zeros fill the rest of its last word. Its *place* is one word
// that says where it starts and how long it is. A *string table* is the array of places, by code.
// The strings need not be next to each other, so an append moves none of them.
//
// A *reference* is one word that names a string by its table and its code. The code is its low
// half.
//
// A *compared text* takes kTextCells of a call's constants: the first is its length in bytes, or
// NULL, and the others are its words. Of a longer one they hold the start, and every string that
// starts so is taken to equal it.
#ifndef GPUAGG_KERNELS_ABI_STRINGS_H_
#define GPUAGG_KERNELS_ABI_STRINGS_H_

#include "kernels/abi/portable.h"

SHARED_BEGIN

// Words count from the pool's start, here and in a place.
struct StringTable {
  uint64_t first_word;
};

enum { kStringLengthBits = 24, kMaxStringBytes = (1 << kStringLengthBits) - 1 };

SHARED_FUNCTION uint64_t string_place(uint64_t first_word, uint32_t bytes) {
  return first_word << kStringLengthBits | bytes;
}
SHARED_FUNCTION uint64_t string_first_word(uint64_t place) { return place >> kStringLengthBits; }
SHARED_FUNCTION uint32_t string_bytes(uint64_t place) { return (uint32_t)place & kMaxStringBytes; }

// A table starts at a multiple of kTableAlignmentWords, and below kMaxStringTableWord if it is to
// have references. They are then never negative.
enum { kTableAlignmentWords = 8 };
SHARED_CONSTANT uint64_t kMaxStringTableWord = 0x7fffffffUL * kTableAlignmentWords;

SHARED_FUNCTION uint64_t string_reference(struct StringTable table, uint32_t code) {
  return table.first_word / kTableAlignmentWords << 32 | code;
}
SHARED_FUNCTION struct StringTable table_of_reference(uint64_t reference) {
  const struct StringTable table = {(reference >> 32) * kTableAlignmentWords};
  return table;
}

enum { kTextCells = 16, kMaxComparedBytes = 8 * (kTextCells - 1) };

SHARED_END

#endif  // GPUAGG_KERNELS_ABI_STRINGS_H_
