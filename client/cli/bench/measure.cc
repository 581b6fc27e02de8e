#include "client/cli/bench/measure.h"

#include <algorithm>
#include <chrono>

#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

// Long enough to connect, to plan and to grow every buffer.
constexpr double kWarmUpSeconds = 0.5;
constexpr std::chrono::seconds kMaxWarmUp{30};

absl::StatusOr<Measurements> RunFor(double seconds, Workload& workload) {
  TimedRun run(seconds);
  workload.Run(run);
  return run.Total();
}

// Runs the workload untimed, until the server has stopped compiling kernels for it.
absl::Status WarmUp(Client& client, Workload& workload, double duration) {
  const double round_seconds = std::min(kWarmUpSeconds, duration);
  const Clock::time_point end = Clock::now() + kMaxWarmUp * workload.ScanCount();
  for (int idle_rounds = 0; idle_rounds < workload.ScanCount() && Clock::now() < end;) {
    RETURN_IF_ERROR(RunFor(round_seconds, workload).status());
    ASSIGN_OR_RETURN(const ServerStatus status, client.GetStatus());
    const bool is_compiling =
        std::ranges::any_of(status.devices, &ServerStatus::Device::is_compiling);
    idle_rounds = is_compiling ? 0 : idle_rounds + 1;
  }
  return absl::OkStatus();
}

double KernelSeconds(const ServerStatus& status) {
  std::chrono::duration<double> total{0};
  for (const ServerStatus::Device& device : status.devices) total += device.kernel_time;
  return total.count();
}

}  // namespace

absl::Status Measure(Client& client, Workload& workload, double duration, Record& record) {
  RETURN_IF_ERROR(WarmUp(client, workload, duration));

  ASSIGN_OR_RETURN(const ServerStatus before, client.GetStatus());
  ASSIGN_OR_RETURN(const Measurements measured, RunFor(duration, workload));
  ASSIGN_OR_RETURN(const ServerStatus after, client.GetStatus());

  const auto per_launch = [&](uint64_t ServerStatus::Counters::*counter) {
    return static_cast<double>(after.counters.*counter - before.counters.*counter) /
           static_cast<double>(after.counters.launches - before.counters.launches);
  };
  const auto timings = static_cast<double>(measured.latency.count());
  const auto mean_ms = [&](std::chrono::duration<double, std::milli> total) {
    return total.count() / timings;
  };
  const double seconds = measured.seconds;
  const double rate = measured.calls_per_second();
  record.AddText("device", measured.device);
  record.AddMeasure("seconds", seconds, 3);
  record.AddCount("calls", measured.calls);
  record.AddMeasure("calls_per_second", rate, rate < 1000 ? 3 : 0);
  record.AddMeasure("p50_ms", measured.latency.PercentileMs(50), kMsDecimals);
  record.AddMeasure("p99_ms", measured.latency.PercentileMs(99), kMsDecimals);
  if (measured.launches > 0) {
    record.AddMeasure("requests_per_launch", per_launch(&ServerStatus::Counters::requests), 2);
    record.AddMeasure("calls_per_launch", per_launch(&ServerStatus::Counters::calls), 2);
    record.AddMeasure("mean_launches", static_cast<double>(measured.launches) / timings, 2);
    record.AddMeasure("mean_queue_ms", mean_ms(measured.queue_time), kMsDecimals);
    record.AddMeasure("mean_kernel_ms", mean_ms(measured.kernel_time), kMsDecimals);
    record.AddMeasure("kernel_share", (KernelSeconds(after) - KernelSeconds(before)) / seconds, 3);
  }
  if (const auto rows = static_cast<double>(measured.matched_rows); rows > 0) {
    record.AddMeasure("mean_matched_rows", rows / timings, 0);
    record.AddMeasure("matched_rows_per_second", rows / seconds, 0);
    record.AddMeasure("ns_per_matched_row", seconds * 1e9 / rows, 4);
    record.AddCount("plans_made", after.counters.plans_made - before.counters.plans_made);
  }
  if (const size_t bytes = workload.BytesPerCall(); bytes > 0) {
    record.AddMeasure("kernel_gb_per_second",
                      GigabytesPerSecond(bytes * measured.calls, measured.kernel_time), 2);
  }
  return workload.Report(record);
}

absl::StatusOr<Measurements> MeasureForComparison(Client& client, Workload& workload,
                                                  double duration) {
  RETURN_IF_ERROR(WarmUp(client, workload, duration));
  return RunFor(duration, workload);
}

}  // namespace gpuagg::cli
