#pragma once

#include <chrono>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/base/output.h"
#include "client/cli/bench/bench.h"
#include "client/cli/bench/bench_table.h"
#include "client/cli/bench/parallel.h"
#include "client/cli/bench/timed_run.h"
#include "gpuagg/client.h"

namespace gpuagg::cli {

inline constexpr int kMsDecimals = 4;

class Workload {
 public:
  virtual ~Workload() = default;

  // Makes calls until the run is over, checks each answer, and returns once all are in.
  virtual void Run(TimedRun& run) = 0;

  // Adds the workload's settings, and any figures of its own.
  virtual absl::Status Report(Record& record) = 0;

  // The bytes that a call reads, or 0 if other calls share its kernel time.
  virtual size_t BytesPerCall() const { return 0; }

  // How many different scans take turns in a run. Each needs its own share of warming up.
  virtual int ScanCount() const { return 1; }
};

// Does all that is not to be timed: making the data and its answers, and anything the server
// must be given first.
using WorkloadFactory = absl::StatusOr<std::unique_ptr<Workload>>(const ClientOptions& server,
                                                                  const BenchOptions& options);

WorkloadFactory MakeTiny;
WorkloadFactory MakeSubmit;
WorkloadFactory MakeMixed;
WorkloadFactory MakeLatency;
WorkloadFactory MakeLoad;

// Like WorkloadFactory, for a workload whose table is on the server already.
using TableWorkloadFactory = absl::StatusOr<std::unique_ptr<Workload>>(const ClientOptions& server,
                                                                       const BenchOptions& options,
                                                                       const BenchTable& table);

TableWorkloadFactory MakeRanges;
TableWorkloadFactory MakeDashboard;
TableWorkloadFactory MakeQ6;
TableWorkloadFactory MakeQ1;
TableWorkloadFactory MakeFloatSum;
TableWorkloadFactory MakeGroups100;
TableWorkloadFactory MakeGroups1m;
TableWorkloadFactory MakeIsolation;
TableWorkloadFactory MakeSegments;

template <typename Count>
Count OrDefault(Count given, std::type_identity_t<Count> fallback) {
  return given != 0 ? given : fallback;
}

inline double GigabytesPerSecond(uint64_t bytes, std::chrono::nanoseconds time) {
  return static_cast<double>(bytes) / static_cast<double>(time.count());
}

}  // namespace gpuagg::cli
