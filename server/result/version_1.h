#pragma once

#include <vector>

#include "server/plan/plan.h"
#include "server/result/exact.h"

// Migrates partial states of version 1. The plans that made them held at most 18 digits in a row,
// and held as a float8 every numeric that had no fixed scale, with all that was computed from it.

namespace gpuagg::engine::result {

// The keys and states of the plan's scans, with the types and operators of version 1. It had no
// Aggregate::scale_state, so each of those becomes the constant scale that its terms were padded
// to.
std::vector<Stage> Version1Scans(const Plan& plan);

// A stored sum of values, or with `factors` 2 of their products, in the units that it has today.
Total MigratedSum(const Exact& sum, DataType stored, DataType type, int factors,
                  Workspace& workspace);

}  // namespace gpuagg::engine::result
