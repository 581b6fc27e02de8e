#pragma once

#include <memory>

#include "server/compiler/prepared_plan.h"
#include "server/compiler/staged_program.h"
#include "server/exec/query.h"

namespace gpuagg::engine {

// The plan that a query's staged calls run. Null if they cannot be staged.
inline const PreparedPlan* StagedPlanOf(const Query& query) {
  if (query.plan().scan_count == 1) return query.prepared.get();
  // Partial states must hold the values themselves.
  return query.wants_partial_states ? nullptr : query.prepared->folded.get();
}

// The plan's program for any call on the query's source, or null if it has none. It is compiled
// once for each version of a table.
std::shared_ptr<const StagedProgram> StagedProgramFor(const Query& query, const PreparedPlan& plan);

}  // namespace gpuagg::engine
