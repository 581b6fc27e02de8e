// Finds each row's region in a call index (see kernels/abi/call_index.h), and makes that the
// leading part of its key. So a row is added to one entry, however many calls want it.
//
// A row has no entry until its key is complete, so until then `m->entry` holds its link.
#ifndef GPUAGG_KERNELS_OPERATORS_REGIONS_CL_
#define GPUAGG_KERNELS_OPERATORS_REGIONS_CL_

#include "kernels/abi/call_index.h"
#include "kernels/vm/machine.cl"

INLINE uint link_of_bucket(__global const struct Cell* index, struct IndexNode node, long value) {
  const uint bucket = min(((ulong)value - (ulong)node.base) >> node.shift, (ulong)node.last_bucket);
  return ((__global const uint*)index)[node.links + ((bucket + 1) & -(uint)(value >= node.base))];
}

INLINE uint follow_splits(__global const struct Cell* index, uint link, long value) {
  while (link >= kIsSplit) {
    const struct IndexSplit split = ((__global const struct IndexSplit*)index)[link - kIsSplit];
    link = value < split.value ? split.if_less : split.otherwise;
  }
  return link;
}

// Takes each row one level down by its operand, and drops the rows that no call wants.
INLINE void find_regions(Machine* m, __global const struct Cell* index, bool is_root) {
  __global const struct IndexNode* nodes = (__global const struct IndexNode*)index;
  const Mask rows = m->live & ~m->operand_null;
  Mask wanted = 0;
#if TILE_IS_IN_REGISTERS
  // Rows that are not live ask the root, so that no branch stands between a tile's loads.
  EACH_ROW (j) {
    const uint node = !is_root && HAS(rows, j) ? m->entry[j] : 0;
    m->entry[j] = link_of_bucket(index, nodes[node], m->operand[j]);
  }
  EACH_ROW (j) {
    m->entry[j] = follow_splits(index, HAS(rows, j) ? m->entry[j] : 0, m->operand[j]);
    wanted |= BIT(m->entry[j] != 0, j);
  }
#else
  const struct IndexNode root = nodes[0];
  EACH_ROW_IN (j, rows) {
    const long value = m->operand[j];
    const uint link = is_root ? link_of_bucket(index, root, value)
                              : link_of_bucket(index, nodes[m->entry[j]], value);
    m->entry[j] = follow_splits(index, link, value);
    wanted |= BIT(m->entry[j] != 0, j);
  }
#endif
  m->live = wanted;
}

// Moves each row's dense key into its region's part of the table.
INLINE void pack_region(Machine* m, uint keys_per_region) {
  EACH_ROW (j) key_tile(m, 0)[j] += (m->entry[j] - 1) * keys_per_region;
}

#endif  // GPUAGG_KERNELS_OPERATORS_REGIONS_CL_
