#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/synchronization/mutex.h"
#include "server/compiler/collections.h"
#include "server/compiler/inputs.h"
#include "server/compiler/program.h"
#include "server/compiler/string_forms.h"
#include "server/plan/plan.h"

namespace gpuagg::engine {

struct StagedProgram;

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
  // A plan with string reads may have other forms. Each of those points back to it.
  std::unique_ptr<const StringForms> string_forms;
  const PreparedPlan* original = nullptr;

  // The arms of each of Plan::subqueries. Only the original has them.
  std::vector<std::vector<std::shared_ptr<const PreparedPlan>>> subqueries;

  // If the plan has several scans: the plan of one that its staged calls run, if there is one.
  std::unique_ptr<const PreparedPlan> folded;
  std::vector<Collection> collections;  // of a folded plan

  // What the plan's staged calls share.
  struct Staging {
    absl::Mutex mutex;
    // The table's version that they last read, and the program for it, which may be null.
    std::weak_ptr<const void> table ABSL_GUARDED_BY(mutex);
    std::string joins ABSL_GUARDED_BY(mutex);  // see JoinedSides::identity()
    std::shared_ptr<const StagedProgram> program ABSL_GUARDED_BY(mutex);
    // The most that a call has had, or 0. They size tables, and never change an answer.
    std::atomic<uint64_t> most_groups = 0;
    std::atomic<uint64_t> most_survivors = 0;
  };
  mutable Staging staging;
};

// Compiles each scan for any rows. Fails as Compile() does.
absl::StatusOr<std::shared_ptr<const PreparedPlan>> Prepare(Plan plan);
// Likewise, for one of the plan's StringForms.
absl::StatusOr<std::shared_ptr<const PreparedPlan>> PrepareToReadStrings(
    const PreparedPlan& original, StringCosts costs);

// The memory that a plan holds, which can be far more than the length of its SQL suggests.
size_t BytesOf(const Plan& plan);
size_t BytesOf(const PreparedPlan& prepared);

}  // namespace gpuagg::engine
