#pragma once

#include <cstddef>
#include <span>

#include "server/base/limits.h"
#include "server/data/column.h"
#include "server/plan/entries.h"
#include "server/plan/plan.h"

namespace gpuagg::engine {

// Whether each call gives one row straight from one entry: the plan has one scan, without keys,
// its outputs are bare aggregates, and it has no HAVING, ORDER BY, OFFSET or LIMIT.
bool HasPlainCalls(const Plan& plan);

// For such a plan, appends a row for each entry, a column at a time and without allocating per
// row. Returns how many it appended: it stops before an entry whose result is an error or may take
// the columns past `max_result_bytes`. An Accumulator will name the error, if there is one.
size_t FinishPlainCalls(const Plan& plan, const Entries& entries, std::span<Column> columns,
                        size_t max_result_bytes = Limits().max_result_bytes);

}  // namespace gpuagg::engine
