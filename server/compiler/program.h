#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "server/compiler/constant.h"
#include "server/compiler/inputs.h"
#include "server/compiler/scan_stats.h"
#include "server/plan/entries.h"
#include "server/plan/plan.h"

namespace gpuagg::engine {

// A filter that keeps a column between two constants, and that no filter before it can fail in.
struct ColumnBounds {
  int column = 0;  // in Plan::columns
  int least = 0;
  int greatest = 0;
};

// A Stage as the kernel runs it.
struct Program {
  // Instructions, the lists that they search, then a kernels::Merge byte for each word of an entry.
  std::vector<uint64_t> code;
  uint32_t merges_word = 0;
  uint64_t row_cost = 1;  // see cost.h

  std::vector<Constant> constants;
  // The constants' cells, where they are the same for every call; `varying` lists the others.
  std::vector<kernels::Cell> cells;
  std::vector<int> varying;
  // Sets that run together must agree in this many of the first cells.
  size_t common_constants = 0;

  std::vector<ColumnBounds> column_bounds;

  EntryLayout layout;
  // Every packed key is below this; 0 if they are too many to say.
  uint64_t key_space = 0;
  // The most entries that one row can add: its group's, and a candidate for each wide min or max.
  uint64_t entries_per_row = 1;
  bool has_exponent_ranges = false;
  bool needs_fp64 = false;
};

// The program is right for any rows that the stats hold for. Fails with RESOURCE_EXHAUSTED if an
// expression needs more registers than the kernel has.
absl::StatusOr<Program> Compile(const Stage& scan, const ScanInputs& inputs,
                                const ScanStats& stats);

}  // namespace gpuagg::engine
