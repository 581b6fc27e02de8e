#include <algorithm>
#include <chrono>
#include <memory>

#include "client/cli/bench/workload.h"
#include "client/cli/commands.h"
#include "client/cli/session.h"
#include "client/cli/status_macros.h"

namespace gpuagg::cli {
namespace {

struct NamedWorkload {
  const char* name;
  WorkloadFactory* make;
};

constexpr NamedWorkload kWorkloads[] = {
    {"tiny", MakeTiny},
    {"submit", MakeSubmit},
    {"mixed", MakeMixed},
    {"latency", MakeLatency},
};

// Long enough to connect, to plan and to grow every buffer.
constexpr double kWarmUpSeconds = 0.5;

absl::StatusOr<Tally> RunFor(double seconds, Workload& workload) {
  Trial trial(seconds);
  workload.Run(trial);
  return trial.Total();
}

absl::Status Measure(const ClientOptions& server, const BenchOptions& options, Format format) {
  const NamedWorkload* named =
      std::ranges::find(kWorkloads, options.workload, &NamedWorkload::name);
  Client client(server);
  RETURN_IF_ERROR(client.GetStatus().status());
  ASSIGN_OR_RETURN(const std::unique_ptr<Workload> workload, named->make(server, options));
  RETURN_IF_ERROR(RunFor(std::min(kWarmUpSeconds, options.seconds), *workload).status());

  ASSIGN_OR_RETURN(const ServerStatus before, client.GetStatus());
  const Clock::time_point start = Clock::now();
  ASSIGN_OR_RETURN(const Tally tally, RunFor(options.seconds, *workload));
  const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
  ASSIGN_OR_RETURN(const ServerStatus after, client.GetStatus());

  const auto per_launch = [&](uint64_t ServerStatus::Counters::*counter) {
    return static_cast<double>(after.counters.*counter - before.counters.*counter) /
           static_cast<double>(after.counters.launches - before.counters.launches);
  };
  const auto mean_ms = [&](std::chrono::duration<double, std::milli> total) {
    return total.count() / static_cast<double>(tally.latency.count());
  };
  Record record;
  record.AddText("workload", options.workload);
  record.AddText("device", tally.device);
  record.AddMeasure("seconds", seconds, 3);
  record.AddCount("calls", tally.calls);
  record.AddMeasure("calls_per_second", static_cast<double>(tally.calls) / seconds, 0);
  record.AddMeasure("p50_ms", tally.latency.PercentileMs(50), kMsDecimals);
  record.AddMeasure("p99_ms", tally.latency.PercentileMs(99), kMsDecimals);
  record.AddMeasure("requests_per_launch", per_launch(&ServerStatus::Counters::requests), 1);
  record.AddMeasure("calls_per_launch", per_launch(&ServerStatus::Counters::calls), 1);
  record.AddMeasure("mean_queue_ms", mean_ms(tally.queue_time), kMsDecimals);
  record.AddMeasure("mean_kernel_ms", mean_ms(tally.kernel_time), kMsDecimals);
  RETURN_IF_ERROR(workload->Report(record));
  return record.Print(format);
}

}  // namespace

std::vector<std::string> WorkloadNames() {
  std::vector<std::string> names;
  for (const NamedWorkload& workload : kWorkloads) names.emplace_back(workload.name);
  return names;
}

absl::Status RunBench(const CommonOptions& common, const BenchOptions& options) {
  return WithServer(common.server, Fallback::kPrivateServer, [&](const ClientOptions& server) {
    return Measure(server, options, common.format);
  });
}

}  // namespace gpuagg::cli
