// Finds what a time zone adds to each time of a tile: see server/data/time_zone.h.
#ifndef GPUAGG_KERNELS_VM_TIME_ZONES_CL_
#define GPUAGG_KERNELS_VM_TIME_ZONES_CL_

#include "kernels/vm/expressions.cl"
#include "kernels/vm/machine.cl"

// A CPU compares a whole tile with each of this many starts sooner than its rows search them.
#define MAX_COMPARED_STARTS 16

// The table is `count` ascending starts, and then the shift that holds from each. The first also
// holds before its start. The operand's tile serves as scratch, so no more registers are needed.
INLINE void look_up_shifts(Machine* m, __global const long* starts, uint count, bool adds) {
  __global const long* shifts = starts + count;
  if (!TILE_IS_IN_REGISTERS && count <= MAX_COMPARED_STARTS) {
    const long first = shifts[0];
    EACH_ROW (j) m->operand[j] = first;
    for (uint i = 1; i < count; ++i) {
      const long start = starts[i], change = shifts[i] - shifts[i - 1];
      EACH_ROW (j) m->operand[j] += m->acc[j] >= start ? change : 0;
    }
  } else {
    EACH_ROW (j) m->operand[j] = 0;
    for (uint left = count; left > 1; left -= left / 2) {
      EACH_ROW (j) {
        const uint place = (uint)m->operand[j], middle = place + left / 2;
        m->operand[j] = starts[middle] <= m->acc[j] ? middle : place;
      }
    }
    EACH_ROW (j) m->operand[j] = shifts[(uint)m->operand[j]];
  }
  EACH_ROW (j) m->acc[j] = WRAPPING(m->acc[j] & ALL_IF(adds), +, m->operand[j]);
}

#endif  // GPUAGG_KERNELS_VM_TIME_ZONES_CL_
