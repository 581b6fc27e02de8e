#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "kernels/layout.h"
#include "server/core/entries.h"
#include "server/core/program/program.h"
#include "server/scheduler/host_values.h"
#include "server/scheduler/query.h"

namespace gpuagg::engine {

// What calls of one query on the same rows of a resident table have in common.
struct RiderPlan {
  const Query* query = nullptr;
  RowRange rows;
  HostValues values;
  MemoryCharge charge;  // for the programs, and the riders' cells and tables
  Program alone;
  Program shared;  // with the work that needs no constants first: see Facts::shares_rows

  const PreparedScan& prepared() const { return query->prepared->scans[0]; }
  size_t capacity() const { return alone.layout.key_words == 0 ? 1 : alone.key_space; }
  size_t table_words() const { return capacity() * alone.layout.words; }

  bool SharesCodeWith(const RiderPlan& other) const;
};

// A call that waits for a shared scan. Its groups are few and dense enough that every segment can
// return them all, each in its fixed place.
struct Rider {
  std::shared_ptr<const RiderPlan> plan;
  std::vector<kernels::Cell> cells_alone;
  std::vector<kernels::Cell> cells_shared;

  // The outcome.
  absl::Status status;
  bool has_outliers = false;  // so it must run again, by itself
  std::vector<uint64_t> table;
  Execution execution;

  // Whether one task can serve both, with a set of constants each.
  bool SharesTaskWith(const Rider& other) const;

  // Takes in a table like its own.
  void Merge(const uint64_t* words);

  Entries entries() const {
    const EntryLayout& layout = plan->alone.layout;
    return {&layout, table.data(), plan->capacity(), static_cast<size_t>(layout.words),
            plan->values.texts()};
  }
};

// Riders for the calls from `first` on, as far as they read the same rows, up to `most`. None if
// the query cannot share a scan.
std::vector<Rider> MakeRiders(const Query& query, size_t first, size_t most,
                              size_t max_block_bytes);

}  // namespace gpuagg::engine
