// A call index leads a row to its *region*: a set of rows that the same calls want. It is a tree
// with a level for each value that the calls bound. A node cuts its level's values into intervals,
// and has a *link* for each:
//   0             No call wants the row.
//   kIsSplit + n  The IndexSplit at place n decides.
//   n             The node at place n decides or, on the last level, the row is in region n - 1.
// The index follows a program's constants. Its places are the size of a Cell, and the root has the
// first. server/compiler/call_index.h builds it, and kernels/operators/regions.cl reads it.
#ifndef GPUAGG_KERNELS_ABI_CALL_INDEX_H_
#define GPUAGG_KERNELS_ABI_CALL_INDEX_H_

#include "kernels/abi/portable.h"

SHARED_BEGIN

enum { kIsSplit = 1 << 30 };

// Has a link for the values below `base`, and then one for each *bucket* of 2^shift values. The
// last bucket has no end.
struct IndexNode {
  int64_t base;
  uint32_t links;  // counted in links from the index's start
  uint16_t last_bucket;
  uint16_t shift;
};

// A step of the binary search in a bucket that has parts of several intervals.
struct IndexSplit {
  int64_t value;
  uint32_t if_less;
  uint32_t otherwise;
};

SHARED_END

#endif  // GPUAGG_KERNELS_ABI_CALL_INDEX_H_
