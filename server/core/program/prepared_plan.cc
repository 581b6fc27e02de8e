#include "server/core/program/prepared_plan.h"

#include <utility>

#include "server/core/status.h"

namespace gpuagg::engine {

absl::StatusOr<std::shared_ptr<const PreparedPlan>> Prepare(Plan plan) {
  auto prepared = std::make_shared<PreparedPlan>();
  prepared->plan = std::move(plan);
  for (const Scan& scan : prepared->plan.scans) {
    PreparedScan& ready = prepared->scans.emplace_back();
    ready.inputs = FindInputs(scan);
    ASSIGN_OR_RETURN(ready.program, Compile(scan, ready.inputs, Facts{}));
  }
  return prepared;
}

}  // namespace gpuagg::engine
