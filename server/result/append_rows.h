#pragma once

#include <cstddef>
#include <span>

#include "absl/status/status.h"
#include "server/data/column.h"
#include "server/result/group_evaluator.h"
#include "server/result/groups.h"

namespace gpuagg::engine::result {

// Appends the outputs of `rows` to `columns`; for a large result, on several threads.
// A failure may leave some of the rows in `columns`. REQUIRES: `evaluator` has been prepared.
absl::Status AppendRows(Groups& groups, std::span<const GroupId> rows, GroupEvaluator& evaluator,
                        std::span<Column> columns, ResultRoom room);

}  // namespace gpuagg::engine::result
