#include "client/cli/bench/bench.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <map>
#include <memory>

#include "client/cli/base/connection.h"
#include "client/cli/bench/workload.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

// Exactly one of the two factories is set.
struct NamedWorkload {
  const char* name;
  WorkloadFactory* make;
  TableWorkloadFactory* make_on_table;
  // The table whose size --rows gives. If null, --rows is the size of each call.
  const Dataset* dataset;
};

constexpr NamedWorkload kWorkloads[] = {
    {"tiny", MakeTiny, nullptr, nullptr},
    {"submit", MakeSubmit, nullptr, nullptr},
    {"mixed", MakeMixed, nullptr, nullptr},
    {"latency", MakeLatency, nullptr, nullptr},
    {"load", MakeLoad, nullptr, &kLineitem},
    {"ranges", nullptr, MakeRanges, &kLineitem},
    {"dashboard", nullptr, MakeDashboard, &kLineitem},
    {"q6", nullptr, MakeQ6, &kLineitem},
    {"q1", nullptr, MakeQ1, &kLineitem},
    {"float-sum", nullptr, MakeFloatSum, &kX},
    {"groups-100", nullptr, MakeGroups100, &kX},
    {"groups-1m", nullptr, MakeGroups1m, &kX},
    {"isolation", nullptr, MakeIsolation, &kX},
    {"segments", nullptr, MakeSegments, &kWords},
};

// Long enough to connect, to plan and to grow every buffer.
constexpr double kWarmUpSeconds = 0.5;
constexpr std::chrono::seconds kMaxWarmUp{30};
constexpr int kMaxLoadStreams = 8;

const NamedWorkload& Find(const std::string& name) {
  return *std::ranges::find(kWorkloads, name, &NamedWorkload::name);
}

absl::StatusOr<Measurements> RunFor(double seconds, Workload& workload) {
  TimedRun run(seconds);
  workload.Run(run);
  return run.Total();
}

// Runs the workload untimed, until the server has stopped compiling kernels for it.
absl::Status WarmUp(Client& client, Workload& workload, double round_seconds) {
  const Clock::time_point end = Clock::now() + kMaxWarmUp;
  for (bool is_compiling = true; is_compiling && Clock::now() < end;) {
    RETURN_IF_ERROR(RunFor(round_seconds, workload).status());
    ASSIGN_OR_RETURN(const ServerStatus status, client.GetStatus());
    is_compiling = std::ranges::any_of(status.devices, &ServerStatus::Device::is_compiling);
  }
  return absl::OkStatus();
}

absl::Status Measure(Client& client, Workload& workload, double duration, Record& record) {
  RETURN_IF_ERROR(WarmUp(client, workload, std::min(kWarmUpSeconds, duration)));

  ASSIGN_OR_RETURN(const ServerStatus before, client.GetStatus());
  const Clock::time_point start = Clock::now();
  ASSIGN_OR_RETURN(const Measurements measured, RunFor(duration, workload));
  const double seconds =
      std::chrono::duration<double>(Clock::now() - start - measured.checking_time).count();
  ASSIGN_OR_RETURN(const ServerStatus after, client.GetStatus());

  const auto per_launch = [&](uint64_t ServerStatus::Counters::*counter) {
    return static_cast<double>(after.counters.*counter - before.counters.*counter) /
           static_cast<double>(after.counters.launches - before.counters.launches);
  };
  const auto timings = static_cast<double>(measured.latency.count());
  const auto mean_ms = [&](std::chrono::duration<double, std::milli> total) {
    return total.count() / timings;
  };
  const double rate = static_cast<double>(measured.calls) / seconds;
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
  }
  if (const size_t bytes = workload.BytesPerCall(); bytes > 0) {
    record.AddMeasure("kernel_gb_per_second",
                      GigabytesPerSecond(bytes * measured.calls, measured.kernel_time), 2);
  }
  return workload.Report(record);
}

// Runs workloads in order, and keeps each table for as long as one still needs it.
class Bench {
 public:
  Bench(const ClientOptions& server, const BenchOptions& options)
      : server_(server), options_(options), client_(server) {}

  absl::Status Run(Format format) {
    ASSIGN_OR_RETURN(const ServerStatus status, client_.GetStatus());
    has_gpu_ = std::ranges::count(status.devices, "gpu", &ServerStatus::Device::kind) > 0;
    const std::vector<std::string>& names = options_.workloads;
    for (auto name = names.begin(); name != names.end(); ++name) {
      const NamedWorkload& named = Find(*name);
      Record record;
      record.AddText("workload", *name);
      ASSIGN_OR_RETURN(const std::unique_ptr<Workload> workload, Make(named, record));
      RETURN_IF_ERROR(Measure(client_, *workload, options_.seconds, record));
      if (name != names.begin() && format != Format::kJson) std::puts("");
      RETURN_IF_ERROR(record.Print(format));
      if (std::none_of(name + 1, names.end(), [&](const std::string& later) {
            return Find(later).dataset == named.dataset;
          })) {
        tables_.erase(named.dataset);
      }
    }
    return absl::OkStatus();
  }

 private:
  absl::StatusOr<std::unique_ptr<Workload>> Make(const NamedWorkload& named, Record& record) {
    BenchOptions options = options_;
    if (named.dataset != nullptr) {
      options.rows = OrDefault(options.rows, named.dataset->full_row_count / (has_gpu_ ? 1 : 10));
      record.AddCount("rows", options.rows);
    }
    if (named.make != nullptr) return named.make(server_, options);

    std::unique_ptr<BenchTable>& table = tables_[named.dataset];
    if (table == nullptr) {
      table = std::make_unique<BenchTable>(server_, *named.dataset,
                                           DataOptions{options.rows, options.seed, options.skewed});
      RETURN_IF_ERROR(table->Load(std::min(CoreCount(), kMaxLoadStreams),
                                  [&](size_t chunk) { return table->Generate(chunk); }));
    }
    return named.make_on_table(server_, options, *table);
  }

  const ClientOptions& server_;
  const BenchOptions& options_;
  Client client_;
  bool has_gpu_ = false;
  std::map<const Dataset*, std::unique_ptr<BenchTable>> tables_;
};

}  // namespace

std::vector<std::string> WorkloadNames() {
  std::vector<std::string> names;
  for (const NamedWorkload& workload : kWorkloads) names.emplace_back(workload.name);
  return names;
}

bool SendsRowsWithCalls(const std::string& workload) { return Find(workload).dataset == nullptr; }

absl::Status RunBench(const ServerChoice& choice, Format format, const BenchOptions& options) {
  // The user's server outlives this command, and should not be left with its tables.
  if (!choice.address.empty()) EndRunsOnSignals();
  absl::Status status =
      WithServer(choice, Fallback::kPrivateServer,
                 [&](const ClientOptions& server) { return Bench(server, options).Run(format); });
  DieIfInterrupted();
  return status;
}

}  // namespace gpuagg::cli
