#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "kernels/abi/layout.h"
#include "server/compiler/indexed_program.h"
#include "server/exec/scan.h"
#include "server/plan/entries.h"

namespace gpuagg::engine {

struct SharedScanQuery;

// A call in a shared scan. Its groups are few and dense enough that every segment can return them
// all, each in a fixed place.
struct SharedScanCall {
  const SharedScanQuery* query = nullptr;
  std::vector<kernels::Cell> cells;        // its constants, for the scan's own program
  std::vector<kernels::Cell> fused_cells;  // and for SharedScanQuery::fused
  // A hash of all but its filters' bounds. It has none if it must not share an IndexedScan.
  std::optional<size_t> shape;

  // The pass sets these.
  absl::Status status;
  bool has_outliers = false;  // so it must run again, in a dedicated scan
  // A row of its IndexedScan failed or was an outlier, which may or may not concern this call. So
  // it must run again, without an index.
  bool shares_fault = false;
  std::vector<uint64_t> table;
  Execution execution;
  size_t devices_left = 0;  // that are still running it

  // Whether one task can serve both calls, with a set of constants each.
  bool CanFuseWith(const SharedScanCall& other) const;
  // Whether the calls differ in nothing but the bounds of `bounded_values`.
  bool CanShareIndexWith(const SharedScanCall& other) const;
  bool HasSameBounds(const SharedScanCall& other, const BoundedValue& value) const;
  // Whether it needs no more rows, since it has failed or must run again.
  bool must_leave() const { return !status.ok() || has_outliers || shares_fault; }
  void RestartWithoutIndex();
  // Adds a segment's table, which has the same layout, to its own.
  void Merge(const uint64_t* words);
  Entries entries() const;
};

// Consecutive calls of one query that read the same rows of a resident table.
struct SharedScanQuery {
  MemoryCharge charge;  // for the programs, and the calls' cells and tables
  Scan scan;
  RowRange rows;
  Program fused;                             // the scan's program for a task with several calls
  std::vector<BoundedValue> bounded_values;  // of the scan's own program
  std::vector<int> other_cells;              // its cells that bound none of those
  std::vector<SharedScanCall> calls;

  // These come in this order, for `count` calls from `first` on.
  absl::Status Compile(size_t first, size_t count);
  absl::Status MakeCalls(size_t first, size_t count);

  // The entries of a call's table, or 0 if its keys are not dense.
  size_t capacity() const {
    return scan.program().layout.key_words == 0 ? 1 : scan.program().key_space;
  }
  size_t table_words() const { return capacity() * scan.program().layout.words; }
};

}  // namespace gpuagg::engine
