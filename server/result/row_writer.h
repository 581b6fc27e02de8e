#pragma once

#include <span>

#include "absl/status/status.h"
#include "server/data/column.h"
#include "server/result/group_evaluator.h"
#include "server/result/groups.h"
#include "server/result/parts.h"

// These finalise the outputs of `rows`. Many rows are written as parts, on several threads.
// REQUIRES: `evaluator` has been prepared.

namespace gpuagg::engine::result {

// A failure may leave some of the rows in `columns`.
absl::Status AppendRows(Groups& groups, std::span<const GroupId> rows, GroupEvaluator& evaluator,
                        std::span<Column> columns, ResultRoom room);

// Each part must fit `room`, but the whole result need not.
absl::Status SendRows(Groups& groups, std::span<const GroupId> rows, GroupEvaluator& evaluator,
                      const PartSink& sink, ResultRoom room);

// About how many rows it takes to give each thread a full part to send.
size_t RowsToFillThreads(const Plan& plan);

}  // namespace gpuagg::engine::result
