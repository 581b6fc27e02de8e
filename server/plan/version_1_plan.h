#pragma once

#include <cstdint>
#include <vector>

#include "server/plan/plan.h"

namespace gpuagg::engine {

// Partial states do not hold their own types, so they can only be read with the plan that wrote
// them. This is the plan that a statement had in format version 1, and where each part of today's
// plan is found in it. An index is kMissing if version 1 has no such part.
struct Version1Plan {
  static constexpr int kMissing = -1;

  struct StateSource {
    enum Kind : uint8_t {
      kState,  // the stored state `index`
      // Version 1 padded all terms to one scale. Their count is the stored state `index`.
      kScale,
      // The count and the minimum that hold a padded key with its own scale: the key `index`.
      kCountOfKey,
      kKey,
    };
    Kind kind = kState;
    int index = kMissing;
  };

  Plan plan;
  // For each key and state of today's first stage, and for each of today's scans.
  std::vector<int> keys;
  std::vector<StateSource> states;
  std::vector<int> scans;
};

}  // namespace gpuagg::engine
