#pragma once

#include <cstddef>
#include <cstdint>

#include "server/exec/query.h"
#include "server/scheduler/scheduler.h"

namespace gpuagg::engine {

// Which of the stages after a dedicated scan the device runs.
struct DeviceStages {
  // DISTINCT aggregates, percentiles and modes. The call then runs its folded plan.
  bool collects = false;
  // HAVING and LIMIT, as far as it can tell them.
  bool prunes = false;
  // Whether one device must have all the groups for these.
  bool needs_one_device = false;
  bool needs_fp64 = false;  // to collect

  // The plan whose groups reach the host.
  const Plan& PlanOf(const Query& query) const {
    return collects ? query.prepared->folded->plan : query.plan();
  }
};

// REQUIRES: the call has no rows but those of the query's source.
DeviceStages ChooseDeviceStages(const Query& query, size_t call, Scheduler& scheduler);

// What pruning has kept from the host.
struct PrunedCounts {
  uint64_t groups = 0;
  uint64_t rows = 0;  // of those groups, under EXPLAIN ANALYZE

  void Add(const PrunedCounts& more) {
    groups += more.groups;
    rows += more.rows;
  }
};

}  // namespace gpuagg::engine
