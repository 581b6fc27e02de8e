#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "client/cli/base/connection.h"
#include "client/cli/base/output.h"

// client/cli/bench is `gpuagg bench`, which measures a server and checks every answer.
//
// A Workload makes one kind of call over and over. It runs first to warm up, and then for a
// TimedRun, which gathers the Measurements of each thread. Most workloads are a ClosedLoop, whose
// callers each send a request once their last is answered. A Dataset makes a table's rows from a
// seed, and a BenchTable keeps them on the server while workloads need them.

namespace gpuagg::cli {

// The order of the table `events`: by tenant and then time, or by time alone.
enum class Layout : uint8_t { kByTenant, kByTime };

// A count left 0 takes the workload's own default.
struct BenchOptions {
  std::vector<std::string> workloads;
  double seconds = 3;
  size_t rows = 0;
  int streams = 0;
  size_t in_flight = 0;
  size_t calls_per_request = 0;
  bool ungrouped = false;
  bool skewed = false;
  Layout layout = Layout::kByTenant;
  // Any of PanelNames().
  std::vector<std::string> panels;
  uint64_t seed = 1;
};

absl::Status RunBench(const ServerChoice& choice, Format format, const BenchOptions& options);

std::vector<std::string> WorkloadNames();

// The names of the panels of `tenants`, and of their sets.
std::vector<std::string> PanelNames();

// Whether the workload sends its rows with each call, and so has no resident table.
bool SendsRowsWithCalls(const std::string& workload);

}  // namespace gpuagg::cli
