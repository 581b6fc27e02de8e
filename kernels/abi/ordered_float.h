// On a device every value is an int64 that sorts as PostgreSQL sorts the value. A float of either
// width is the magnitude bits of its double, negated if it is negative. That makes -0 equal to 0,
// puts the one NaN above infinity, and lets floats be compared and grouped without fp64.
#ifndef GPUAGG_KERNELS_ABI_ORDERED_FLOAT_H_
#define GPUAGG_KERNELS_ABI_ORDERED_FLOAT_H_

#include "kernels/abi/portable.h"

SHARED_BEGIN

SHARED_CONSTANT int64_t kOrderedOne = 0x3ff0000000000000L;
SHARED_CONSTANT int64_t kOrderedInfinity = 0x7ff0000000000000L;
SHARED_CONSTANT int64_t kOrderedNan = 0x7ff8000000000000L;

SHARED_FUNCTION int64_t ordered_from_bits(uint64_t bits) {
  const int64_t magnitude = (int64_t)(bits & 0x7fffffffffffffffUL);
  const int64_t number = (int64_t)bits < 0 ? -magnitude : magnitude;
  return magnitude > kOrderedInfinity ? kOrderedNan : number;
}

SHARED_FUNCTION uint64_t bits_from_ordered(int64_t ordered) {
  return ordered < 0 ? 0x8000000000000000UL - (uint64_t)ordered : (uint64_t)ordered;
}

SHARED_END

#endif  // GPUAGG_KERNELS_ABI_ORDERED_FLOAT_H_
