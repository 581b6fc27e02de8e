#pragma once

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli/base/output.h"
#include "client/cli/bench/timed_run.h"
#include "client/cli/bench/workload.h"
#include "gpuagg/client.h"

// Warming a workload up and timing it. `client` is used to read the server's status.
namespace gpuagg::cli {

// Times the workload for `duration` seconds, and adds its figures to the record.
absl::Status Measure(Client& client, Workload& workload, double duration, Record& record);

// Like Measure, for a workload that another one is compared with.
absl::StatusOr<Measurements> MeasureForComparison(Client& client, Workload& workload,
                                                  double duration);

}  // namespace gpuagg::cli
