#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>

#include "absl/status/statusor.h"
#include "server/compiler/inputs.h"
#include "server/compiler/program.h"
#include "server/plan/plan.h"

namespace gpuagg::engine {

struct PreparedScan {
  ScanInputs inputs;
  Program program;  // for any rows
  // What earlier runs found. They size tables and morsels, and never change an answer.
  mutable std::atomic<uint64_t> expected_groups = 0;
  mutable std::atomic<double> work_per_row = 0;  // nanoseconds, times the device's speed
};

// A plan that is ready to run. Shared between threads.
struct PreparedPlan {
  Plan plan;
  std::deque<PreparedScan> scans;  // as plan.scans()
  // The most rows in a morsel. For a per-row input, the host keeps a value for each of them.
  uint64_t max_step_rows = kMaxRowsPerTable;
  size_t bytes = 0;            // the memory that all of this holds
  size_t nodes_per_group = 0;  // how many expression nodes the host evaluates for each group
};

// Compiles each scan for any rows. Fails as Compile() does.
absl::StatusOr<std::shared_ptr<const PreparedPlan>> Prepare(Plan plan);

// The memory that a plan holds, which can be far more than the length of its SQL suggests.
size_t BytesOf(const Plan& plan);
size_t BytesOf(const PreparedPlan& prepared);

}  // namespace gpuagg::engine
