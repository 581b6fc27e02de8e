// Reads the strings of a dictionary in the pool. kernels/abi/strings.h describes how they lie.
#ifndef GPUAGG_KERNELS_VM_STRINGS_CL_
#define GPUAGG_KERNELS_VM_STRINGS_CL_

#include "kernels/abi/strings.h"
#include "kernels/vm/machine.cl"

#define IN_EACH_BYTE(byte) ((ulong)(byte)*0x0101010101010101UL)

// REQUIRES: the code is that of a row which is not NULL.
INLINE ulong place_of_string(__global const uchar* pool, struct StringTable table, uint code) {
  return ((__global const ulong*)pool)[table.first_word + code];
}

// A word's lowest byte comes first in the string. The words after the string's last may be loaded
// too, up to kTileSlackBytes, and hold anything.
INLINE __global const ulong* string_words(__global const uchar* pool, ulong place) {
  return (__global const ulong*)pool + string_first_word(place);
}

#endif  // GPUAGG_KERNELS_VM_STRINGS_CL_
