#pragma once

#include <memory>
#include <span>
#include <vector>

#include "server/core/plan.h"
#include "server/core/value.h"
#include "server/result/group_table.h"
#include "server/result/memory.h"
#include "server/result/texts.h"

namespace gpuagg::engine::result {

// All that a call has merged so far.
struct Groups {
  const Plan* plan = nullptr;
  std::span<const Value> parameters;

  MemoryBudget budget;
  TextPool texts{budget};
  // One for each of plan->scans; any more are empty, and kept for later calls.
  std::vector<std::unique_ptr<GroupTable>> tables;
};

}  // namespace gpuagg::engine::result
