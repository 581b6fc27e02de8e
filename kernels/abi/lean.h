// The lean kernel is the generic one for the programs that nearly all queries have. It lacks the
// instructions that call functions out of line, whose mere presence slows every other instruction
// by a third on an H100. It also has room for fewer values, since a GPU reserves that room for
// every work-item.
#ifndef GPUAGG_KERNELS_ABI_LEAN_H_
#define GPUAGG_KERNELS_ABI_LEAN_H_

#include "kernels/abi/portable.h"

SHARED_BEGIN

enum { kMaxLeanTemporaries = 12, kMaxLeanKeyWords = 6 };

SHARED_END

#endif  // GPUAGG_KERNELS_ABI_LEAN_H_
