#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/abi/layout.h"
#include "server/device/block.h"
#include "server/exec/indexed_scan.h"
#include "server/exec/scan_task.h"
#include "server/exec/shared_scan_call.h"

namespace gpuagg::engine {

// Calls with the same bytecode, for which one task of a shared pass reads the rows. Many calls that
// differ only in their filters' bounds share an IndexedScan. Otherwise the task runs each tile once
// for each call, with a set of constants each. Every device's part of a pass has its own copy.
struct FusedCalls {
  std::vector<SharedScanCall*> calls;  // those that are still in the pass
  std::shared_ptr<const IndexedScan> indexed;
  std::vector<uint64_t> regions;  // the table that `indexed` has added up so far

  // REQUIRES: there is a call.
  ScanTask Task(bool runs_teams) const;
  std::span<const kernels::Cell> CellsOf(size_t set) const;

  // Takes in a morsel's reports, of which each set of constants has `reports`.
  void Read(const Block& block, const kernels::Task& task, size_t reports);
  // Completes the calls' tables, after the last morsel.
  void Finish();
};

// Puts each call in one task.
std::vector<FusedCalls> Fuse(std::span<SharedScanCall* const> calls, size_t max_block_bytes);

}  // namespace gpuagg::engine
