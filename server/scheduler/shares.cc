#include "server/scheduler/shares.h"

#include <algorithm>
#include <cmath>
#include <future>
#include <map>

#include "server/core/block.h"
#include "server/core/threads.h"

namespace gpuagg::engine {
namespace {

// How far one scan moves the speeds toward what it measured.
constexpr double kLearningRate = 0.125;
// Shorter kernels measure the launch more than the device.
constexpr uint64_t kMinTellingNanoseconds = 200'000;

// Rows within one chunk.
struct Stretch {
  RowRange rows;
  uint64_t chunk_first_row;
};

struct Home {
  std::vector<Stretch> stretches;
  uint64_t rows = 0;
};

uint64_t CountOf(std::span<const RowRange> ranges) {
  uint64_t count = 0;
  for (const RowRange& range : ranges) count += range.count;
  return count;
}

// By the pool that they are read from.
std::map<int, Home> SortIntoHomes(Fleet& fleet, const Source& source,
                                  std::span<const RowRange> ranges, Needs needs) {
  std::map<int, Home> homes;
  auto chunk = source.chunks.begin();
  for (const RowRange& range : ranges) {
    for (uint64_t row = range.first; row < range.end();) {
      while (chunk->first_row + chunk->rows <= row) ++chunk;
      const uint64_t count = std::min(range.end(), chunk->first_row + chunk->rows) - row;
      needs.pool = chunk->pool;
      Home& home = homes[fleet.Able(needs).empty() ? kNoPool : chunk->pool];
      home.stretches.push_back({{row, count}, chunk->first_row});
      home.rows += count;
      row += count;
    }
  }
  return homes;
}

// Leaves those worth waiting for or, if the work would not fill them, the one that is free first.
void KeepUseful(Fleet::Members& members, uint64_t work) {
  double best = 0;
  for (const Member* member : members) best = std::max(best, member->speed.load());
  Fleet::Members useful;
  uint64_t rows_to_fill = 0;
  for (Member* member : members) {
    // It would add less than a hiccup of its own could cost.
    if (member->speed < Fleet::kSlowShare * best) continue;
    useful.push_back(member);
    rows_to_fill += member->info.rows_to_fill();
  }
  if (!useful.empty()) members = useful;
  if (work >= rows_to_fill) return;
  members = {*std::ranges::min_element(
      members, {}, [&](const Member* member) { return member->FinishTime(work); })};
}

Share& ShareOf(Member& member, const Needs& needs, std::vector<Share>& shares) {
  const auto found =
      std::ranges::find(shares, &member, [](Share& share) { return &share.member(); });
  if (found != shares.end()) return *found;
  return shares.emplace_back(Share{needs.member != nullptr ? needs : needs.PinnedTo(member)});
}

void Deal(Home& home, const Fleet::Members& members, const Needs& needs,
          std::vector<Share>& shares) {
  auto next = home.stretches.begin();
  for (size_t i = 0; i < members.size(); ++i) {
    double speed_left = 0;
    for (size_t later = i; later < members.size(); ++later) speed_left += members[later]->speed;
    const double part = i + 1 == members.size() ? 1 : members[i]->speed / speed_left;
    const uint64_t left_after =
        home.rows -
        std::min(home.rows, static_cast<uint64_t>(part * static_cast<double>(home.rows)));
    while (home.rows > left_after) {
      RowRange& rows = next->rows;
      const uint64_t wanted_end = rows.first + home.rows - left_after - next->chunk_first_row;
      const uint64_t end = std::min(
          rows.end(), next->chunk_first_row + RoundUp(wanted_end, kernels::kTileAlignmentRows));
      Share& share = ShareOf(*members[i], needs, shares);
      share.rows.push_back({rows.first, end - rows.first});
      if (needs.pool != kNoPool) share.needs.pool = needs.pool;
      home.rows -= end - rows.first;
      rows = {end, rows.end() - end};
      if (rows.count == 0) ++next;
    }
  }
}

// The same program ran on each device, so their times compare. The speeds keep their product.
void LearnSpeeds(std::span<const Share> shares) {
  std::vector<double> surprises;
  double mean = 0;
  for (const Share& share : shares) {
    if (share.kernel_nanoseconds < kMinTellingNanoseconds) return;
    const double measured =
        static_cast<double>(CountOf(share.rows)) / static_cast<double>(share.kernel_nanoseconds);
    mean += surprises.emplace_back(std::log(measured / share.member().speed)) /
            static_cast<double>(shares.size());
  }
  for (size_t i = 0; i < shares.size(); ++i) {
    std::atomic<double>& speed = shares[i].member().speed;
    speed = speed * std::exp(kLearningRate * std::clamp(surprises[i] - mean, -1.0, 1.0));
  }
}

}  // namespace

absl::StatusOr<std::vector<Share>> SplitRows(Fleet& fleet, const Source& source,
                                             std::span<const RowRange> rows, const Needs& needs,
                                             size_t passes) {
  std::vector<Share> shares;
  for (auto& [pool, home] : SortIntoHomes(fleet, source, rows, needs)) {
    Needs of_home = needs;
    of_home.pool = pool;
    Fleet::Members members = fleet.Able(of_home);
    if (members.empty()) return fleet.Refusal(of_home);
    KeepUseful(members, home.rows * passes);
    Deal(home, members, of_home, shares);
  }
  for (Share& share : shares) std::ranges::sort(share.rows, {}, &RowRange::first);
  return shares;
}

absl::Status RunShares(std::span<Share> shares, absl::FunctionRef<absl::Status(size_t index)> run) {
  if (shares.size() <= 1) return shares.empty() ? absl::OkStatus() : run(0);
  std::vector<absl::Status> statuses(shares.size());
  std::vector<std::future<absl::Status>> others(shares.size());
  for (size_t i = 1; i < shares.size(); ++i)
    others[i] = StartHelperThread([run, i] { return run(i); });
  statuses[0] = run(0);
  for (size_t i = 1; i < shares.size(); ++i) statuses[i] = others[i].get();
  absl::Status worst;
  for (const absl::Status& status : statuses) {
    if (!status.ok() && (worst.ok() || absl::IsUnavailable(worst))) worst = status;
  }
  if (worst.ok()) LearnSpeeds(shares);
  return worst;
}

}  // namespace gpuagg::engine
