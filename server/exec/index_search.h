#pragma once

#include <vector>

#include "server/data/source.h"
#include "server/data/value_index.h"
#include "server/exec/zone_probes.h"

namespace gpuagg::engine {

// Narrows the rows that zones have found, in each chunk where a value index has far fewer for one
// of the probes. It appends the indexes that it uses to `indexes`, and notes the demand for those
// that are missing. REQUIRES: `found` is in order, and has no lists.
void SearchIndexes(const ZoneProbes& probes, const Source& source, std::vector<ChunkRows>& found,
                   std::vector<IndexPointer>& indexes);

}  // namespace gpuagg::engine
