#pragma once

#include "absl/status/statusor.h"
#include "server/compiler/program.h"
#include "server/plan/row_columns.h"

namespace gpuagg::engine {

// A selection's scan, compiled for the device's Rows sink. Its table is the columns, and an entry
// stands for kTileAlignmentRows rows of them.
struct RowProgram {
  Program program;
  RowLayout layout;
};

// Fails as Compile() does. `writes_positions` is for a device that runs teams.
// REQUIRES: the plan selects rows.
absl::StatusOr<RowProgram> CompileRows(const Plan& plan, const ScanInputs& inputs,
                                       const ScanStats& stats, bool writes_positions);

}  // namespace gpuagg::engine
