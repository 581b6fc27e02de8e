#include "server/exec/shares.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "server/base/integers.h"
#include "server/base/threads.h"

namespace gpuagg::engine {
namespace {

// How far one scan moves the speeds toward what it measured.
constexpr double kLearningRate = 0.125;
// Shorter kernels measure the launch more than the device.
constexpr uint64_t kMinMeasurableNanoseconds = 200'000;

struct PoolRows {
  std::vector<RowRange> ranges;  // each within one chunk
  uint64_t rows = 0;
};

// Groups the rows by the pool that they will be read from, which is kNoPool if the host sends them.
std::map<int, PoolRows> GroupByPool(DeviceSet& devices, const Source& source,
                                    std::span<const RowRange> ranges, Needs needs) {
  std::map<int, PoolRows> by_pool;
  for (const RowRange& range : ranges) {
    for (uint64_t row = range.first; row < range.end();) {
      const SourceChunk& chunk = ChunkOf(source.chunks, row);
      const uint64_t count = std::min(range.end(), chunk.first_row + chunk.rows) - row;
      needs.pool = chunk.pool;
      PoolRows& pooled = by_pool[devices.Able(needs).empty() ? kNoPool : chunk.pool];
      pooled.ranges.push_back({row, count});
      pooled.rows += count;
      row += count;
    }
  }
  return by_pool;
}

// Drops the devices that are too slow to help. If the work would not fill the rest, it keeps only
// the one that would finish first.
void KeepUseful(DeviceSet::List& candidates, uint64_t work) {
  double best = 0;
  for (const DeviceState* device : candidates) best = std::max(best, device->speed.load());
  DeviceSet::List useful;
  uint64_t rows_to_fill = 0;
  for (DeviceState* device : candidates) {
    // A slow device adds little, and any delay on it holds up the whole scan.
    if (device->speed < DeviceSet::kSlowShare * best) continue;
    useful.push_back(device);
    rows_to_fill += device->info.rows_to_fill();
  }
  if (!useful.empty()) candidates = useful;
  if (work >= rows_to_fill) return;
  candidates = {*std::ranges::min_element(
      candidates, {}, [&](const DeviceState* device) { return device->FinishTime(work); })};
}

Share& ShareOf(DeviceState& device, const Needs& needs, std::vector<Share>& shares) {
  const auto found =
      std::ranges::find(shares, &device, [](Share& share) { return &share.device(); });
  if (found != shares.end()) return *found;
  return shares.emplace_back(Share{needs.device != nullptr ? needs : needs.PinnedTo(device)});
}

void DivideBySpeed(const Source& source, PoolRows& pooled, const DeviceSet::List& candidates,
                   const Needs& needs, std::vector<Share>& shares) {
  auto next = pooled.ranges.begin();
  for (size_t i = 0; i < candidates.size(); ++i) {
    double speed_left = 0;
    for (size_t later = i; later < candidates.size(); ++later)
      speed_left += candidates[later]->speed;
    const double part = i + 1 == candidates.size() ? 1 : candidates[i]->speed / speed_left;
    const uint64_t left_after =
        pooled.rows -
        std::min(pooled.rows, static_cast<uint64_t>(part * static_cast<double>(pooled.rows)));
    while (pooled.rows > left_after) {
      RowRange& rows = *next;
      const uint64_t chunk_start = ChunkOf(source.chunks, rows.first).first_row;
      const uint64_t wanted_end = rows.first + pooled.rows - left_after - chunk_start;
      const uint64_t end =
          std::min(rows.end(), chunk_start + RoundUp(wanted_end, kernels::kTileAlignmentRows));
      Share& share = ShareOf(*candidates[i], needs, shares);
      share.rows.push_back({rows.first, end - rows.first});
      if (needs.pool != kNoPool) share.needs.pool = needs.pool;
      pooled.rows -= end - rows.first;
      rows = {end, rows.end() - end};
      if (rows.count == 0) ++next;
    }
  }
}

// The same program ran on each device, so their times compare. The speeds keep their product.
void LearnSpeeds(std::span<const Share> shares) {
  std::vector<double> log_ratios;
  double mean = 0;
  for (const Share& share : shares) {
    if (share.execution.kernel_nanoseconds < kMinMeasurableNanoseconds) return;
    const double measured = static_cast<double>(CountOf(share.rows)) /
                            static_cast<double>(share.execution.kernel_nanoseconds);
    mean += log_ratios.emplace_back(std::log(measured / share.device().speed)) /
            static_cast<double>(shares.size());
  }
  for (size_t i = 0; i < shares.size(); ++i) {
    std::atomic<double>& speed = shares[i].device().speed;
    speed = speed * std::exp(kLearningRate * std::clamp(log_ratios[i] - mean, -1.0, 1.0));
  }
}

}  // namespace

uint64_t CountOf(std::span<const RowRange> ranges) {
  uint64_t count = 0;
  for (const RowRange& range : ranges) count += range.count;
  return count;
}

absl::StatusOr<std::vector<Share>> SplitRows(DeviceSet& devices, const Source& source,
                                             std::span<const RowRange> rows, const Needs& needs,
                                             size_t passes) {
  std::vector<Share> shares;
  for (auto& [pool, pooled] : GroupByPool(devices, source, rows, needs)) {
    Needs of_pool = needs;
    of_pool.pool = pool;
    DeviceSet::List candidates = devices.Able(of_pool);
    if (candidates.empty()) return devices.Refusal(of_pool);
    KeepUseful(candidates, pooled.rows * passes);
    DivideBySpeed(source, pooled, candidates, of_pool, shares);
  }
  for (Share& share : shares) std::ranges::sort(share.rows, {}, &RowRange::first);
  return shares;
}

absl::Status RunShares(std::span<Share> shares, absl::FunctionRef<absl::Status(size_t index)> run) {
  if (shares.size() == 1) return run(0);
  std::vector<absl::Status> statuses(shares.size());
  RunInParallel(shares.size(), [&](size_t index) { statuses[index] = run(index); });
  absl::Status worst;
  for (const absl::Status& status : statuses) {
    if (!status.ok() && (worst.ok() || absl::IsUnavailable(worst))) worst = status;
  }
  if (worst.ok()) LearnSpeeds(shares);
  return worst;
}

}  // namespace gpuagg::engine
