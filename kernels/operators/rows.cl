// The Rows sink: writes the values of a selection's surviving rows into columns, without gaps.
//
// The columns take the place of the report's table: see server/plan/row_columns.h. They have room
// for kTileAlignmentRows times Task::capacity rows. Report::outliers counts the rows that passed,
// even those that found no room.
//
// A work-item that has a segment to itself writes the rows in order. A team's tiles land in any
// order, since no work-item waits for another, so its program writes each row's position as well.
#ifndef GPUAGG_KERNELS_OPERATORS_ROWS_CL_
#define GPUAGG_KERNELS_OPERATORS_ROWS_CL_

#include "kernels/vm/machine.cl"

#define NO_PLACE 0xffffffffu

INLINE uint row_capacity(Machine* m) { return m->task->capacity * kTileAlignmentRows; }

// Reserves adjoining places for the live rows, and keeps the first in m->entry[0]. Rows that find
// no room stay live, so that they still raise their errors.
INLINE void place_rows(Machine* m) {
  const uint count = popcount(m->live);
  __global uint* placed = &report_of(m)->outliers;
  uint first = 0;
  if (HAS_TEAMS && m->is_team) {
    if (count > 0) first = atomic_add(placed, count);
  } else {
    first = *placed;
    *placed = first + count;
  }
  m->entry[0] = first + count <= row_capacity(m) ? first : NO_PLACE;
}

// Writes `value`, an expression of the row j, for each live row.
#define WRITE_COLUMN(type, m, offset, value)                                                  \
  {                                                                                           \
    __global type* next =                                                                     \
        (__global type*)((__global uchar*)m->table + offset * row_capacity(m)) + m->entry[0]; \
    DO_FOR_ROWS_IN(j, m->live, *next++ = (type)(value));                                      \
  }

// Writes the accumulator's lowest `bytes` bytes.
INLINE void write_values(Machine* m, uint offset, uint bytes) {
  if (m->entry[0] == NO_PLACE) return;
  if (bytes == 1) {
    WRITE_COLUMN(uchar, m, offset, m->acc[j]);
  } else if (bytes == 2) {
    WRITE_COLUMN(ushort, m, offset, m->acc[j]);
  } else if (bytes == 4) {
    WRITE_COLUMN(uint, m, offset, m->acc[j]);
  } else {
    WRITE_COLUMN(ulong, m, offset, m->acc[j]);
  }
}

INLINE void write_nulls(Machine* m, uint offset) {
  if (m->entry[0] != NO_PLACE) WRITE_COLUMN(uchar, m, offset, HAS(m->null, j));
}

#endif  // GPUAGG_KERNELS_OPERATORS_ROWS_CL_
