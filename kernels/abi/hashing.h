// How a key's words choose its slot in a hash table.
#ifndef GPUAGG_KERNELS_ABI_HASHING_H_
#define GPUAGG_KERNELS_ABI_HASHING_H_

#include "kernels/abi/portable.h"

SHARED_BEGIN

// A key's hash starts as the task's seed, and takes in each word in turn.
SHARED_FUNCTION uint64_t hash_with(uint64_t hash, uint64_t word) {
  hash = (hash ^ word) * 0x9e3779b97f4a7c15UL;
  hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93UL;
  return hash ^ hash >> 32;
}

// The high half of the hash picks the slot, and the low half the partition. This avoids mul_hi(),
// which PoCL computes slowly from 16-bit halves.
SHARED_FUNCTION uint32_t slot_for(uint64_t hash, uint32_t slots) {
  return (uint32_t)((hash >> 32) * slots >> 32);
}

// The keys whose hashes have a low half from `first` on, up to all 2^32 less `left_out`.
struct Partition {
  uint32_t first;
  uint32_t left_out;
};

SHARED_FUNCTION bool is_in_partition(uint64_t hash, struct Partition partition) {
  return (uint32_t)hash - partition.first <= ~partition.left_out;
}

// A partition is split into `parts` with this many hashes each, and fewer in the last.
// REQUIRES: parts > 1.
SHARED_FUNCTION uint32_t hashes_per_part(struct Partition partition, uint32_t parts) {
  return ~partition.left_out / parts + 1;
}

SHARED_END

#endif  // GPUAGG_KERNELS_ABI_HASHING_H_
