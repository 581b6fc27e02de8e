// Room for wide keys. A GPU reserves private memory for every work-item, whatever the query, so the
// generic kernel has just kKeyTiles for the packed keys of a tile. If they need more, the tile is
// cut into *strips*, and the program runs once for each, with only that strip's rows live. Fewer
// rows leave more words for each. The widest keys also take the temporaries that are not in use.
#ifndef GPUAGG_KERNELS_ABI_STRIPS_H_
#define GPUAGG_KERNELS_ABI_STRIPS_H_

#include "kernels/abi/bytecode.h"
#include "kernels/abi/portable.h"

SHARED_BEGIN

// Every tile's rows are a multiple of kMaxStrips.
enum { kKeyTiles = 28, kMaxStrips = 8 };

SHARED_FUNCTION uint32_t strips_for(uint32_t key_words) {
  uint32_t strips = 1;
  while (strips < kMaxStrips && key_words > strips * kKeyTiles) strips *= 2;
  return strips;
}

// The kernel may read the words just before the keys, so those never take the first temporary.
SHARED_FUNCTION int32_t max_key_words(int32_t temporaries) {
  return (kMaxTemporaries - (temporaries > 1 ? temporaries : 1) + kKeyTiles) * kMaxStrips;
}

SHARED_END

#endif  // GPUAGG_KERNELS_ABI_STRIPS_H_
