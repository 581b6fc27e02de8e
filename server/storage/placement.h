#pragma once

#include "server/storage/host_memory.h"
#include "server/storage/pool.h"
#include "server/storage/version.h"

namespace gpuagg::engine::table {

// Copies what it can of a table into the pools, and returns whether `contents` has changed. Chunks
// come first: the dictionaries are in the fastest pool only while all the chunks are.
bool Place(Pools& pools, HostMemory& memory, Contents& contents);

// Whether Place() would have nothing to do, however much room there was.
bool IsBestPlaced(const Pools& pools, const Contents& contents);

}  // namespace gpuagg::engine::table
