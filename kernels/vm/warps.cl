// A GPU runs work-items in step, a *warp* at a time. Since Volta, NVIDIA's need not fall back into
// step after a loop with atomics in it, and then run one after another for the rest of the kernel.
// These functions bring them together. Other devices need nothing.
#ifndef GPUAGG_KERNELS_VM_WARPS_CL_
#define GPUAGG_KERNELS_VM_WARPS_CL_

#include "kernels/abi/portable.h"

#if WARPS_CAN_SPLIT

// The work-items that are in step with this one.
INLINE uint current_warp(void) {
  uint warp;
  __asm__ volatile("activemask.b32 %0;" : "=r"(warp));
  return warp;
}

// Waits for the others. REQUIRES: all of `warp` make this call.
INLINE void rejoin(uint warp) { __asm__ volatile("bar.warp.sync %0;" : : "r"(warp)); }

// Whether all that must take the same path as this work-item agree that `condition` holds.
// REQUIRES: as for rejoin().
INLINE bool all_agree(uint warp, bool condition) {
  uint agree;
  __asm__ volatile(
      "{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.all.pred p, p, %2; selp.u32 %0, 1, 0, p; }"
      : "=r"(agree)
      : "r"((uint)condition), "r"(warp));
  return agree != 0;
}

#else

INLINE uint current_warp(void) { return 0; }
INLINE void rejoin(uint warp) {}
INLINE bool all_agree(uint warp, bool condition) { return condition; }

#endif

#endif  // GPUAGG_KERNELS_VM_WARPS_CL_
