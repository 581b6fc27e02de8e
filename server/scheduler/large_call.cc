#include "server/scheduler/large_call.h"

#include <algorithm>

#include "server/core/status.h"

namespace gpuagg::engine {
namespace {

// A selection under LIMIT goes in growing steps, to stop early and to hold few rows at a time.
constexpr uint64_t kFirstLimitedRows = uint64_t{1} << 16;
constexpr uint64_t kMostLimitedRows = uint64_t{1} << 21;

}  // namespace

LargeCall::LargeCall(Scheduler& scheduler, const Query& query, size_t call,
                     Accumulator& accumulator, Execution& execution)
    : query_(query), call_(call), accumulator_(accumulator) {
  for (size_t scan = 0; scan < query.plan().scans.size(); ++scan) {
    scans_.emplace_back(scheduler, query, call, scan, accumulator, execution);
  }
}

absl::Status LargeCall::AddRows() {
  const Plan& plan = query_.plan();
  const bool is_limited = plan.selects_rows && plan.limit.has_value();
  const RowRange all = query_.RangeOf(call_);
  uint64_t step = is_limited ? kFirstLimitedRows : kMaxRowsPerTable;
  for (uint64_t next = all.first; next < all.end() && !is_settled_;) {
    const RowRange rows{next, std::min(step, all.end() - next)};
    for (LargeScan& scan : scans_)
      RETURN_IF_ERROR(scan.Run(rows, plan.selects_rows || !has_groups_));
    has_groups_ = true;
    next = rows.end();
    if (is_limited) {
      ASSIGN_OR_RETURN(is_settled_, accumulator_.DropRowsPastLimit());
      step = std::min(2 * step, kMostLimitedRows);
    }
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::engine
