#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "server/compiler/call_index.h"
#include "server/compiler/program.h"
#include "server/exec/scan.h"
#include "server/exec/shared_scan_call.h"

namespace gpuagg::engine {

// Serves calls that differ only in their filters' bounds, at about the cost of one. The kernel adds
// each row to the table of its region (see kernels/abi/call_index.h), and at the end of the pass
// each call gets the sum of its regions' tables. States merge exactly and in any order, so that is
// what it gets alone. Equal calls want the same regions.
class IndexedScan {
 public:
  // Moves the calls for which that is quicker out of `calls`, and into indexed scans.
  static std::vector<std::shared_ptr<const IndexedScan>> Take(std::vector<SharedScanCall*>& calls,
                                                              size_t max_block_bytes);

  // `program` is rewritten for the index, unless that has no levels.
  IndexedScan(std::span<SharedScanCall* const> calls, Program program, CallIndex index);

  // Some of these may have left the pass.
  std::span<SharedScanCall* const> calls() const { return calls_; }
  // Its cells end in the index.
  const Program& program() const { return program_; }
  TableShape table() const { return {regions_ * keys_per_region_, program_.layout.key_words > 0}; }

  // Adds a segment's table to `sum`, which starts empty.
  void Merge(const uint64_t* table, std::vector<uint64_t>& sum) const;
  // Adds to the table of each of `takers` its regions of `sum`.
  void Distribute(std::vector<uint64_t> sum, std::span<SharedScanCall* const> takers) const;

 private:
  void MergeEntries(const uint64_t* from, size_t entries, uint64_t* into) const;
  void MergeIntoCall(const uint64_t* region, SharedScanCall& call) const;

  std::vector<SharedScanCall*> calls_;
  Program program_;
  size_t regions_;
  size_t keys_per_region_;
  std::vector<CallIndex::Run> runs_;
};

}  // namespace gpuagg::engine
