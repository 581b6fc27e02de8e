// The words of a group's entry, which server/plan/entries.h reads.
#ifndef GPUAGG_KERNELS_ENTRY_H_
#define GPUAGG_KERNELS_ENTRY_H_

#include "kernels/abi/portable.h"

SHARED_BEGIN

// The top bit of every key word is set, so that zero can mean "unused" and no key is reserved.
SHARED_CONSTANT int32_t kKeyBitsPerWord = 63;
SHARED_CONSTANT uint64_t kKeyWordUsed = 0x8000000000000000UL;

// The first word that a candidate adds to its group's key: its word of scales, and from this bit on
// the word of its state, plus one. See kernels/operators/numeric_states.cl.
SHARED_CONSTANT int32_t kCandidateStateAt = 32;

enum NonFinite { kSawNan = 1, kSawInfinity = 2, kSawMinusInfinity = 4 };

SHARED_END

#endif  // GPUAGG_KERNELS_ENTRY_H_
