#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/compiler/inputs.h"
#include "server/compiler/scan_stats.h"
#include "server/data/value.h"
#include "server/plan/expression.h"
#include "server/plan/plan.h"

// Once a selection under ORDER BY and LIMIT has enough rows, the last of them is its *cutoff*, and
// the device drops the rows that sort after it.

namespace gpuagg::engine {

struct Cutoff {
  Value value;  // that row's first sort key
  // Whether the rows still to be read come after it in the input, and so lose a tie with it.
  bool rows_come_later = false;
  // If it is known, a list with every string of the key's column that sorts before or with the
  // value. A row's code is then looked for in the list, which is cheaper than reading its string.
  std::optional<std::vector<std::string>> leading_texts;
};

// What the rows of a selection are sorted by first; null if the plan can have no cutoff.
const Expr* CutoffKey(const Plan& plan);

// The filters to run after the scan's own. They hide no row's error. There are none if they would
// drop no row. REQUIRES: `inputs` were found with the key as their sort key.
std::vector<Expr> CutoffFilters(const Plan& plan, const ScanInputs& inputs, const ScanStats& stats,
                                const Cutoff& cutoff);

}  // namespace gpuagg::engine
