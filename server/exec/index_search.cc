#include "server/exec/index_search.h"

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

namespace gpuagg::engine {
namespace {

using Probe = ZoneProbes::Probe;
using Interval = ZoneProbes::Interval;

// Fewer rows of a chunk are read sooner than they are looked up.
constexpr uint64_t kMinRows = 4096;
// A row of a list costs about as much as this many that lie side by side, and a part of a list as
// much as that many rows.
constexpr uint64_t kRowsPerListedRow = 6;
constexpr uint64_t kRowsPerBucket = 1024;
// A probe for more values than this is a range, which creates no demand.
constexpr uint64_t kMaxWantedValues = 256;

bool SeeksFewValues(std::span<const Interval> intervals) {
  Int128 values = 0;
  for (const Interval& interval : intervals)
    values += Int128{interval.greatest} - interval.least + 1;
  return values <= kMaxWantedValues;
}

// Appends the parts of the index's list that have the values, within the rows that zones have
// found. Returns their cost, or stops once that has reached `limit`.
uint64_t AppendListed(const ValueIndex& index, std::span<const Interval> intervals,
                      std::span<const ChunkRows> zones, uint64_t limit,
                      std::vector<ChunkRows>& listed) {
  const SourceChunk* chunk = zones[0].chunk;
  const uint32_t first_row = zones[0].first;
  const uint32_t end_row = zones.back().first + zones.back().count;
  uint64_t cost = 0;
  size_t bucket = 0;
  for (const Interval& interval : intervals) {
    bucket = std::max(bucket, index.BucketOf(interval.least));
    for (; bucket < index.least_values.size() && index.least_values[bucket] <= interval.greatest;
         ++bucket) {
      const std::span<const uint32_t> rows = index.RowsOf(bucket);
      const auto first = first_row == 0 ? rows.begin() : std::ranges::lower_bound(rows, first_row);
      const auto end =
          end_row == chunk->rows ? rows.end() : std::ranges::lower_bound(rows, end_row);
      const auto count = static_cast<uint32_t>(end - first);
      cost += kRowsPerBucket + count * kRowsPerListedRow;
      if (cost >= limit) return cost;
      if (count == 0) continue;
      const auto skipped = static_cast<uint32_t>(first - rows.begin());
      listed.push_back({chunk, index.starts[bucket] + skipped, count, &index});
    }
  }
  return cost;
}

// Appends the cheapest rows that cover `zones`, which are of one chunk. Returns their index, if
// any.
IndexPointer AppendCheapest(const ZoneProbes& probes, const Source& source,
                            std::span<const ChunkRows> zones, std::vector<ChunkRows>& found) {
  const SourceChunk& chunk = *zones[0].chunk;
  uint64_t least_cost = 0;
  for (const ChunkRows& rows : zones) least_cost += rows.count;
  const std::span conjuncts = least_cost < kMinRows ? std::span<const Probe>() : probes.conjuncts();
  const size_t start = found.size();
  IndexPointer best;
  for (size_t i = 0; i < conjuncts.size(); i += conjuncts[i].size) {
    if (conjuncts[i].kind != Probe::Kind::kValues) continue;
    IndexSlot& slot = *chunk.columns[conjuncts[i].column].index_slot;
    const std::span<const Interval> intervals = probes.IntervalsOf(conjuncts[i]);
    IndexPointer index = slot.Get();
    if (index == nullptr || index->pool != chunk.pool) {
      if (index == nullptr && SeeksFewValues(intervals) && slot.NoteDemand())
        (*source.on_index_wanted)();
      continue;
    }
    const size_t end = found.size();
    const uint64_t cost = AppendListed(*index, intervals, zones, least_cost, found);
    if (cost >= least_cost) {
      found.resize(end);
      continue;
    }
    found.erase(found.begin() + static_cast<ptrdiff_t>(start),
                found.begin() + static_cast<ptrdiff_t>(end));
    least_cost = cost;
    best = std::move(index);
  }
  if (best == nullptr) found.insert(found.end(), zones.begin(), zones.end());
  return best;
}

}  // namespace

void SearchIndexes(const ZoneProbes& probes, const Source& source, std::vector<ChunkRows>& found,
                   std::vector<IndexPointer>& indexes) {
  thread_local std::vector<ChunkRows> zones;
  zones.assign(found.begin(), found.end());
  found.clear();
  for (auto first = zones.begin(); first != zones.end();) {
    const auto end = std::find_if(
        first, zones.end(), [&](const ChunkRows& rows) { return rows.chunk != first->chunk; });
    if (IndexPointer index = AppendCheapest(probes, source, {first, end}, found)) {
      indexes.push_back(std::move(index));
    }
    first = end;
  }
}

}  // namespace gpuagg::engine
