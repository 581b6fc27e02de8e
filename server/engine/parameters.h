#pragma once

#include <vector>

#include "absl/status/status.h"
#include "server/data/column.h"
#include "server/engine/statement_planner.h"
#include "server/exec/query.h"

namespace gpuagg::engine {

// A request's later invalid calls share a message, since each of their own would take far more
// memory than the call did on the wire.
inline constexpr size_t kMaxDetailedCallErrors = 100;

// Sets the query's plan and parameters, for the planner's statement and query.call_count calls.
// Text is read as the type that the plan needs; a call whose text does not parse is appended to
// query.invalid_calls. The parameters view `columns` and `storage`.
absl::Status PlanWithParameters(StatementPlanner& planner, const RequestColumns& columns,
                                std::vector<Column>& storage, Query& query);

}  // namespace gpuagg::engine
