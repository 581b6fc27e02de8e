// The words of a group's entry, which server/plan/entries.h reads.
#ifndef GPUAGG_KERNELS_ABI_ENTRY_H_
#define GPUAGG_KERNELS_ABI_ENTRY_H_

#include "kernels/abi/portable.h"

SHARED_BEGIN

// The top bit of every key word is set, so that zero can mean "unused" and no key is reserved.
SHARED_CONSTANT int32_t kKeyBitsPerWord = 63;
SHARED_CONSTANT uint64_t kKeyWordUsed = 0x8000000000000000UL;

// A candidate for a minimum or a maximum adds words to its group's key. The first holds its word of
// scales and, from this bit on, its state's offset plus one. See
// kernels/operators/numeric_states.cl.
SHARED_CONSTANT int32_t kCandidateStateAt = 32;

// The flags of a float sum.
enum NonFinite { kSawNan = 1, kSawInfinity = 2, kSawMinusInfinity = 4 };

SHARED_END

#endif  // GPUAGG_KERNELS_ABI_ENTRY_H_
