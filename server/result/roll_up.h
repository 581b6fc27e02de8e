#pragma once

#include "absl/status/status.h"
#include "server/result/groups.h"

namespace gpuagg::engine::result {

// Adds to each scan's table the groups of the grouping sets that no scan made, and the grand totals
// of no rows. States merge exactly, so these are the groups that the rows would have given.
// REQUIRES: the groups are all in the tables, and nothing more will be added to them.
absl::Status RollUp(Groups& groups);

}  // namespace gpuagg::engine::result
