#include "client/cli/bench/tenants/tenants.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "client/cli/bench/closed_loop.h"
#include "client/cli/bench/measure.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

constexpr size_t kCallers = 1024;

BenchOptions WithManyCallers(BenchOptions options) {
  options.streams = OrDefault(options.streams, std::clamp(CoreCount() / 2, 1, 8));
  options.in_flight = OrDefault(options.in_flight, kCallers / options.streams);
  return options;
}

BenchOptions WithOneCaller(BenchOptions options) {
  options.streams = 1;
  options.in_flight = 1;
  return options;
}

void ReportPanels(const BenchOptions& options, Record& record) {
  record.AddText("panels",
                 options.panels.empty() ? kStandardPanels : absl::StrJoin(options.panels, ","));
}

// Callers who each send any variant of any of the queries.
class QueryLoop : public ClosedLoop {
 public:
  QueryLoop(const ClientOptions& server, const BenchOptions& options, EventTables::Queries queries)
      : ClosedLoop(server, options.streams, options.in_flight, options.seed),
        queries_(std::move(queries)) {}

 private:
  const PanelQuery& Query(uint32_t choice) const { return *queries_[choice % queries_.size()]; }

  void Submit(Client& client, uint32_t choice, Callback callback) const final {
    thread_local std::string sql;
    Query(choice).WriteSql(choice / queries_.size(), sql);
    client.Submit({.sql = sql}, std::move(callback));
  }

  absl::Status Verify(uint32_t choice, const Result& result) const final {
    return Query(choice).Check(result);
  }

  size_t MatchedRows(uint32_t choice) const final { return Query(choice).matched_rows(); }

  const EventTables::Queries queries_;
};

class Tenants final : public QueryLoop {
 public:
  Tenants(const ClientOptions& server, const BenchOptions& options, EventTables& tables,
          EventTables::Queries queries)
      : QueryLoop(server, options, std::move(queries)), options_(options), tables_(tables) {}

  absl::Status Report(Record& record) override {
    RETURN_IF_ERROR(ClosedLoop::Report(record));
    ReportPanels(options_, record);
    RETURN_IF_ERROR(tables_.ReportFirstRuns(FindPanels(options_.panels), record));
    return tables_.ReportTable(record);
  }

 private:
  const BenchOptions options_;
  EventTables& tables_;
};

absl::StatusOr<std::unique_ptr<Workload>> MakeLoop(const ClientOptions& server,
                                                   const BenchOptions& options,
                                                   EventTables& tables) {
  ASSIGN_OR_RETURN(EventTables::Queries queries, tables.Pool(FindPanels(options.panels)));
  return std::make_unique<Tenants>(server, options, tables, std::move(queries));
}

class Fairness final : public Workload {
 public:
  static constexpr double kSmallRows = 1000;
  static constexpr size_t kSmallQueriesPerPanel = 64;

  Fairness(const ClientOptions& server, const BenchOptions& options, EventTables& tables,
           std::vector<PanelQuery> small, std::vector<PanelQuery> costly)
      : options_(options),
        tables_(tables),
        small_queries_(std::move(small)),
        small_caller_(server, WithOneCaller(options), PointersTo(small_queries_)) {
    for (PanelQuery& query : costly) costly_callers_.push_back({std::move(query), Client(server)});
  }

  void Run(TimedRun& run) override {
    std::atomic<bool> done = false;
    std::vector<std::jthread> threads;
    threads.reserve(costly_callers_.size());
    for (CostlyCaller& caller : costly_callers_) {
      threads.emplace_back([&] { run.Check(caller.LoopUntil(done)); });
    }
    small_caller_.Run(run);
    done = true;
    const Clock::time_point end = Clock::now();
    threads.clear();
    run.measured().checking_time += Clock::now() - end;
  }

  absl::Status Report(Record& record) override {
    ASSIGN_OR_RETURN(
        const Measurements alone,
        MeasureForComparison(costly_callers_[0].client, small_caller_, options_.seconds));
    record.AddMeasure("alone_p50_ms", alone.latency.PercentileMs(50), kMsDecimals);
    record.AddMeasure("alone_p99_ms", alone.latency.PercentileMs(99), kMsDecimals);
    Histogram costly;
    for (const CostlyCaller& caller : costly_callers_) costly.Merge(caller.latency);
    record.AddCount("large_queries", costly.count());
    record.AddMeasure("large_query_p50_ms", costly.PercentileMs(50), kMsDecimals);
    record.AddMeasure("large_query_p99_ms", costly.PercentileMs(99), kMsDecimals);
    ReportPanels(options_, record);
    return tables_.ReportTable(record);
  }

 private:
  struct CostlyCaller {
    absl::Status LoopUntil(const std::atomic<bool>& done) {
      latency = {};
      std::string sql;
      do {
        query.WriteSql(next_variant++, sql);
        const Clock::time_point start = Clock::now();
        ASSIGN_OR_RETURN(const Result result, client.Aggregate({.sql = sql}));
        latency.Add(Clock::now() - start);
        RETURN_IF_ERROR(query.Check(result));
      } while (!done);
      return absl::OkStatus();
    }

    PanelQuery query;
    Client client;
    uint32_t next_variant = 0;
    Histogram latency;
  };

  static EventTables::Queries PointersTo(const std::vector<PanelQuery>& queries) {
    EventTables::Queries pointers;
    for (const PanelQuery& query : queries) pointers.push_back(&query);
    return pointers;
  }

  const BenchOptions options_;
  EventTables& tables_;
  const std::vector<PanelQuery> small_queries_;
  QueryLoop small_caller_;
  std::vector<CostlyCaller> costly_callers_;
};

// The large table has the small one's events, among nine times as many of other tenants.
class Growth final : public Workload {
 public:
  static constexpr size_t kFactor = 10;

  Growth(const ClientOptions& server, const BenchOptions& options)
      : options_(WithManyCallers(options)),
        client_(server),
        small_tables_(server, Data(1), options.layout),
        large_tables_(server, Data(kFactor), options.layout) {}

  absl::Status Load(const ClientOptions& server) {
    ASSIGN_OR_RETURN(small_, MakeLoop(server, options_, small_tables_));
    ASSIGN_OR_RETURN(large_, MakeLoop(server, options_, large_tables_));
    return absl::OkStatus();
  }

  void Run(TimedRun& run) override {
    large_->Run(run);
    const absl::StatusOr<Measurements> measured = run.Total();
    if (measured.ok()) large_rate_ = measured->calls_per_second();
  }

  absl::Status Report(Record& record) override {
    ASSIGN_OR_RETURN(const Measurements small,
                     MeasureForComparison(client_, *small_, options_.seconds));
    record.AddCount("small_table_rows", small_tables_.row_count());
    record.AddMeasure("small_table_calls_per_second", small.calls_per_second(), 3);
    record.AddMeasure("cost_ratio", small.calls_per_second() / large_rate_, 3);
    return large_->Report(record);
  }

 private:
  DataOptions Data(size_t copies) const {
    return {.row_count = options_.rows / kFactor * copies, .seed = options_.seed, .copies = copies};
  }

  const BenchOptions options_;
  Client client_;
  EventTables small_tables_;
  EventTables large_tables_;
  std::unique_ptr<Workload> small_;
  std::unique_ptr<Workload> large_;
  double large_rate_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Workload>> MakeTenants(const ClientOptions& server,
                                                      const BenchOptions& options,
                                                      EventTables& tables) {
  return MakeLoop(server, WithManyCallers(options), tables);
}

absl::StatusOr<std::unique_ptr<Workload>> MakeTenantsSingle(const ClientOptions& server,
                                                            const BenchOptions& options,
                                                            EventTables& tables) {
  return MakeLoop(server, WithOneCaller(options), tables);
}

absl::StatusOr<std::unique_ptr<Workload>> MakeTenantsFairness(const ClientOptions& server,
                                                              const BenchOptions& options,
                                                              EventTables& tables) {
  // Tenant t has about 1 / (t ln 5000) of the events.
  const double month_rows = static_cast<double>(tables.row_count()) * 30 / 365;
  const auto tenant = static_cast<int32_t>(std::clamp(
      month_rows / Fairness::kSmallRows / std::log(Events::kTenants), 1.0, Events::kTenants - 1.0));
  ASSIGN_OR_RETURN(std::vector<PanelQuery> small,
                   tables.Draw(FindPanels(options.panels),
                               std::vector<int32_t>(Fairness::kSmallQueriesPerPanel, tenant)));
  std::vector<const Panel*> costly_panels;
  for (const Panel& panel : CostlyPanels()) costly_panels.push_back(&panel);
  ASSIGN_OR_RETURN(std::vector<PanelQuery> costly, tables.Draw(costly_panels, {tenant}));
  return std::make_unique<Fairness>(server, options, tables, std::move(small), std::move(costly));
}

absl::StatusOr<std::unique_ptr<Workload>> MakeTenantsGrowth(const ClientOptions& server,
                                                            const BenchOptions& options,
                                                            EventTables& /*tables*/) {
  if (options.rows % Growth::kFactor != 0) {
    return absl::InvalidArgumentError(
        absl::StrCat("tenants-growth needs --rows to be a multiple of ", Growth::kFactor));
  }
  auto growth = std::make_unique<Growth>(server, options);
  RETURN_IF_ERROR(growth->Load(server));
  return growth;
}

}  // namespace gpuagg::cli
