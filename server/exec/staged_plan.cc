#include "server/exec/staged_plan.h"

#include <algorithm>
#include <utility>

#include "server/base/request_scope.h"
#include "server/exec/joined_sides.h"
#include "server/exec/scan.h"
#include "server/exec/staged_call.h"

namespace gpuagg::engine {

std::shared_ptr<const StagedProgram> StagedProgramFor(const Query& query,
                                                      const PreparedPlan& plan) {
  PreparedPlan::Staging& staging = plan.staging;
  if (query.table != nullptr) {
    const absl::ReaderMutexLock lock(&staging.mutex);
    const bool is_same_version =
        !staging.table.owner_before(query.table) && !query.table.owner_before(staging.table);
    if (is_same_version && staging.joins == IdentityOfJoins(query)) return staging.program;
  }
  MemoryCharge charge;
  if (!charge.Cover(query.BytesToCompile()).ok()) return nullptr;
  const ScanInputs& inputs = plan.scans[0].inputs;
  ScanStats stats = StatsOf(query, plan.plan.first_stage(), inputs, {0, query.source.rows});
  stats.rows = std::min(stats.rows, StagedCall::kMaxRows);
  absl::StatusOr<StagedProgram> compiled =
      CompileStaged(plan, inputs, std::move(stats), query.source);
  std::shared_ptr<const StagedProgram> program;
  if (compiled.ok()) program = std::make_shared<StagedProgram>(*std::move(compiled));
  if (query.table != nullptr && RequestScope::status().ok()) {
    const absl::MutexLock lock(&staging.mutex);
    staging.table = query.table;
    staging.joins = std::string(IdentityOfJoins(query));
    staging.program = program;
  }
  return program;
}

}  // namespace gpuagg::engine
