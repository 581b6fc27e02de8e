// A text column's dictionary, as it lies in the pool.
//
// Each string starts at a word, and zeros fill the rest of its last word. Its *place* is one word
// that says where it starts and how long it is. A *string table* is the array of places, by code.
// The strings need not be next to each other, so an append moves none of them.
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

SHARED_END

#endif  // GPUAGG_KERNELS_ABI_STRINGS_H_
