#pragma once

#include <span>
#include <vector>

#include "absl/strings/string_view.h"
#include "server/compiler/inputs.h"
#include "server/compiler/scan_stats.h"
#include "server/data/value.h"
#include "server/plan/expression.h"
#include "server/plan/plan.h"

// Once a selection under ORDER BY and LIMIT has enough rows, the device drops those that sort after
// the last of them.

namespace gpuagg::engine {

struct Cutoff {
  Value value;  // the last kept row's, of the first sort key
  // If so, the rows to come lose a tie on all the sort keys.
  bool rows_come_later = false;
};

// What the rows of a selection are sorted by first; null if the plan can have no cutoff.
const Expr* CutoffKey(const Plan& plan);

// Last filters for the scan, which hide no row's error; none if they would drop no row. `texts` is
// the scan's text domain, which is in order if the key is text.
std::vector<Expr> CutoffFilters(const Plan& plan, const ScanInputs& inputs, const ScanStats& stats,
                                std::span<const absl::string_view> texts, Cutoff cutoff);

}  // namespace gpuagg::engine
