#include "server/storage/placement.h"

#include <algorithm>
#include <atomic>
#include <optional>
#include <span>

#include "server/base/parallel_tasks.h"

namespace gpuagg::engine::table {
namespace {

bool UpdateDictionaries(Pools& pools, const PoolInfo& pool, HostMemory& memory,
                        std::span<ColumnDictionary> columns) {
  const size_t large = std::ranges::count_if(columns, [](const ColumnDictionary& texts) {
    return texts.dictionary.entries().size() >= kMinItemsPerThread &&
           texts.pool_copy.Lags(texts.dictionary);
  });
  std::atomic<bool> has_changed = false;
  RunTasks(columns.size(), std::clamp<size_t>(large, 1, PoolWriteThreads()), [&](size_t i) {
    if (columns[i].pool_copy.Update(pools, pool, memory, columns[i].dictionary)) has_changed = true;
    return absl::OkStatus();
  }).IgnoreError();
  return has_changed;
}

}  // namespace

bool Place(Pools& pools, HostMemory& memory, Contents& contents) {
  bool has_changed = pools.Place(contents.chunks);
  const std::optional<PoolInfo> fastest = pools.Fastest();
  if (fastest && pools.AreBestPlaced(contents.chunks)) {
    return UpdateDictionaries(pools, *fastest, memory, contents.texts) || has_changed;
  }
  for (ColumnDictionary& texts : contents.texts) has_changed |= texts.pool_copy.Reset();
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
