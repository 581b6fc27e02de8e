#pragma once

#include <optional>

#include "server/core/expression.h"
#include "server/core/plan.h"
#include "server/core/program/facts.h"
#include "server/core/program/inputs.h"
#include "server/core/value.h"

// Once a selection under ORDER BY and LIMIT has enough rows, the device drops those that sort after
// the last of them.

namespace gpuagg::engine {

struct Cutoff {
  Value value;  // the last kept row's, of the first sort key
  // If so, the rows to come lose a tie on all the sort keys.
  bool rows_come_later = false;
};

// The kColumn that a selection is sorted by first; null if the plan can have no cutoff.
const Expr* CutoffColumn(const Plan& plan);

// A last filter for scans[0]. There is none if it would drop no row, or could hide a row's error.
std::optional<Expr> CutoffFilter(const Plan& plan, const ScanInputs& inputs, const Facts& facts,
                                 const Cutoff& cutoff);

}  // namespace gpuagg::engine
