#include "server/storage/placement.h"

#include <algorithm>
#include <optional>

namespace gpuagg::engine::table {

bool Place(Pools& pools, HostMemory& memory, Contents& contents) {
  bool has_changed = pools.Place(contents.chunks);
  const std::optional<PoolInfo> fastest = pools.Fastest();
  const bool has_all_chunks = fastest && pools.AreBestPlaced(contents.chunks);
  for (ColumnDictionary& texts : contents.texts) {
    has_changed |= has_all_chunks
                       ? texts.pool_copy.Update(pools, *fastest, memory, texts.dictionary)
                       : texts.pool_copy.Reset();
  }
  return has_changed;
}

bool IsBestPlaced(const Pools& pools, const Contents& contents) {
  const auto is_due = [](const ColumnDictionary& texts) {
    return texts.pool_copy.Lags(texts.dictionary);
  };
  return pools.AreBestPlaced(contents.chunks) &&
         (!pools.Fastest() || std::ranges::none_of(contents.texts, is_due));
}

}  // namespace gpuagg::engine::table
