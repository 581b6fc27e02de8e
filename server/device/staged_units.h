#pragma once

#include <algorithm>
#include <cstdint>

namespace gpuagg::engine {

// How many rounds of tiles a team takes of a staged scan at a time. They should pay for its setting
// up, and yet be few enough that all teams end together. See server/compiler/cost.h for the cost.
constexpr uint64_t RoundsPerStagedUnit(uint64_t row_cost) {
  constexpr uint64_t kCostOfUnit = 384;
  constexpr uint64_t kMostRounds = 8;
  return std::clamp<uint64_t>(kCostOfUnit / row_cost, 1, kMostRounds);
}

}  // namespace gpuagg::engine
