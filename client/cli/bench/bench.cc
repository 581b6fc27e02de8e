#include "client/cli/bench/bench.h"

#include <algorithm>
#include <cstdio>
#include <map>
#include <memory>
#include <utility>

#include "client/cli/base/connection.h"
#include "client/cli/bench/measure.h"
#include "client/cli/bench/star/star.h"
#include "client/cli/bench/tenants/tenants.h"
#include "client/cli/bench/workload.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

// Exactly one of the three factories is set.
struct NamedWorkload {
  const char* name;
  WorkloadFactory* make;
  TableWorkloadFactory* make_on_table;
  // The table whose size --rows gives. If null, --rows is the size of each call.
  const Dataset* dataset;
  TenantWorkloadFactory* make_on_events = nullptr;
  // If set, the workload runs once for each panel: of --panels, or else of the set with this name.
  const char* each_panel_of = nullptr;
};

constexpr NamedWorkload kWorkloads[] = {
    {"tenants", nullptr, nullptr, &kEvents, MakeTenants},
    {"tenants-panels", nullptr, nullptr, &kEvents, MakeTenants, kStandardPanels},
    {"tenants-extra", nullptr, nullptr, &kEvents, MakeTenants, kExtraPanels},
    {"tenants-single", nullptr, nullptr, &kEvents, MakeTenantsSingle},
    {"tenants-fairness", nullptr, nullptr, &kEvents, MakeTenantsFairness},
    {"tenants-growth", nullptr, nullptr, &kEvents, MakeTenantsGrowth},
    {"star", MakeStar, nullptr, &kSales},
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

const NamedWorkload& Find(const std::string& name) {
  return *std::ranges::find(kWorkloads, name, &NamedWorkload::name);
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
    bool is_first = true;
    for (auto name = names.begin(); name != names.end(); ++name) {
      const NamedWorkload& named = Find(*name);
      for (const BenchOptions& options : RunsOf(named)) {
        Record record;
        record.AddText("workload", *name);
        ASSIGN_OR_RETURN(const std::unique_ptr<Workload> workload, Make(named, options, record));
        RETURN_IF_ERROR(Measure(client_, *workload, options.seconds, record));
        if (!std::exchange(is_first, false) && format != Format::kJson) std::puts("");
        RETURN_IF_ERROR(record.Print(format));
      }
      if (std::none_of(name + 1, names.end(), [&](const std::string& later) {
            return Find(later).dataset == named.dataset;
          })) {
        tables_.erase(named.dataset);
        if (named.dataset == &kEvents) events_.reset();
      }
    }
    return absl::OkStatus();
  }

 private:
  // Returns the options for each result that the workload prints.
  std::vector<BenchOptions> RunsOf(const NamedWorkload& named) const {
    if (named.each_panel_of == nullptr) return {options_};
    std::vector<BenchOptions> runs;
    for (const Panel* panel : FindPanels(options_.panels, named.each_panel_of)) {
      runs.emplace_back(options_).panels = {panel->name};
    }
    return runs;
  }

  absl::StatusOr<std::unique_ptr<Workload>> Make(const NamedWorkload& named, BenchOptions options,
                                                 Record& record) {
    if (named.dataset != nullptr) {
      options.rows = OrDefault(options.rows, named.dataset->full_row_count / (has_gpu_ ? 1 : 10));
      record.AddCount("rows", options.rows);
    }
    if (named.make != nullptr) return named.make(server_, options);
    if (named.make_on_events != nullptr) {
      if (events_ == nullptr) {
        events_ = std::make_unique<EventTables>(
            server_, DataOptions{.row_count = options.rows, .seed = options.seed}, options.layout);
      }
      return named.make_on_events(server_, options, *events_);
    }

    std::unique_ptr<BenchTable>& table = tables_[named.dataset];
    if (table == nullptr) {
      table = std::make_unique<BenchTable>(server_, *named.dataset,
                                           DataOptions{options.rows, options.seed, options.skewed});
      RETURN_IF_ERROR(table->Load());
    }
    return named.make_on_table(server_, options, *table);
  }

  const ClientOptions& server_;
  const BenchOptions& options_;
  Client client_;
  bool has_gpu_ = false;
  std::map<const Dataset*, std::unique_ptr<BenchTable>> tables_;
  std::unique_ptr<EventTables> events_;
};

}  // namespace

std::vector<std::string> WorkloadNames() {
  std::vector<std::string> names;
  for (const NamedWorkload& workload : kWorkloads) names.emplace_back(workload.name);
  return names;
}

std::vector<std::string> PanelNames() {
  std::vector<std::string> names = {kStandardPanels, kExtraPanels};
  for (const Panel* panel : FindPanels(names)) names.emplace_back(panel->name);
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
