#include "server/scheduler/crew.h"

#include <algorithm>

namespace gpuagg::engine {
namespace {

// A task's tables should leave a team's cache room for several copies of each.
constexpr size_t kMaxWordsPerCrew = 640;
constexpr size_t kMaxRidersPerCrew = 32;

}  // namespace

std::vector<Crew> FormCrews(std::span<Rider* const> riders, size_t max_block_bytes) {
  std::vector<Crew> crews;
  for (Rider* rider : riders) {
    const size_t bytes =
        rider->cells_shared.size() * sizeof(kernels::Cell) + rider->table.size() * kWordBytes;
    const size_t most = std::min(
        {kMaxRidersPerCrew, kMaxWordsPerCrew / rider->table.size(), max_block_bytes / 8 / bytes});
    const auto crew = std::find_if(crews.rbegin(), crews.rend(), [&](const Crew& other) {
      return other.riders.size() < most && other.riders[0]->SharesTaskWith(*rider);
    });
    (crew == crews.rend() ? crews.emplace_back() : *crew).riders.push_back(rider);
  }
  return crews;
}

}  // namespace gpuagg::engine
