#pragma once

#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "server/plan/plan.h"
#include "server/result/cell.h"
#include "server/result/group_evaluator.h"
#include "server/result/groups.h"

namespace gpuagg::engine::result {

// 64 bits of a sort key. Cells whose prefixes differ are in the order of their prefixes.
uint64_t SortPrefix(const Cell& cell, DataType type, bool descending, bool nulls_first);

// Orders two cells of a sort key: negative, zero or positive. It calls CountComparison().
int CompareSortCells(const Cell& a, const Cell& b, DataType type, bool descending,
                     bool nulls_first);

// Sorts the rows by `order_by`, and then by their group keys. It *normalises* each row's sort keys
// into one string of bits, and sorts those by radix, on several threads.
// REQUIRES: `evaluator` has been prepared, and there are at least kMinRadixRows rows.
absl::Status SortByRadix(Groups& groups, GroupEvaluator& evaluator,
                         std::span<const SortKey> order_by, std::span<GroupId> rows);

inline constexpr size_t kMinRadixRows = 4096;

}  // namespace gpuagg::engine::result
