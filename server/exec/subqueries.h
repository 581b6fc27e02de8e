#pragma once

#include <cstddef>

#include "absl/status/statusor.h"
#include "server/exec/executor.h"
#include "server/exec/query.h"
#include "server/result/parts.h"

// A statement with subqueries is several queries, which run in turn by the usual strategies, and so
// share launches with other requests. A subquery's result is a batch for those that read it.

namespace gpuagg::engine {

// Answers one call of a query that awaits its subqueries, and blocks. If there is a `sink`, it may
// be given the first of the rows. The launches are added to `execution`.
absl::StatusOr<ResultPart> RunWithSubqueries(Executor& executor, const Query& query, size_t call,
                                             const PartSink* sink, Execution& execution);

}  // namespace gpuagg::engine
