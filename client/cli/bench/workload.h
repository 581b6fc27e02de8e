#pragma once

#include <memory>
#include <thread>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/bench/trial.h"
#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "gpuagg/client.h"

namespace gpuagg::cli {

inline constexpr int kMsDecimals = 4;

class Workload {
 public:
  virtual ~Workload() = default;

  // Makes calls until the trial is over, checks each answer, and returns once all are in.
  virtual void Run(Trial& trial) = 0;

  // Adds its settings, and any figures of its own.
  virtual absl::Status Report(Record& record) = 0;
};

// Does all that is not to be timed: making the data and its answers, and anything the server
// must be given first.
using WorkloadFactory = absl::StatusOr<std::unique_ptr<Workload>>(const ClientOptions& server,
                                                                  const BenchOptions& options);

WorkloadFactory MakeTiny;
WorkloadFactory MakeSubmit;
WorkloadFactory MakeMixed;
WorkloadFactory MakeLatency;

template <typename Count>
Count OrDefault(Count given, std::type_identity_t<Count> fallback) {
  return given != 0 ? given : fallback;
}

inline int CoreCount() {
  return std::max(static_cast<int>(std::thread::hardware_concurrency()), 1);
}

}  // namespace gpuagg::cli
