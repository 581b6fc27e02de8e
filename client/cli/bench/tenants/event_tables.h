#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "client/cli/base/output.h"
#include "client/cli/bench/bench.h"
#include "client/cli/bench/bench_table.h"
#include "client/cli/bench/tenants/event_index.h"
#include "client/cli/bench/tenants/panel_query.h"
#include "client/cli/bench/tenants/panels.h"
#include "client/cli/bench/timed_run.h"

namespace gpuagg::cli {

// The tables of one year of events, and the queries that have been drawn for them. Each is made
// when a workload first needs it, and kept for the workloads that follow.
class EventTables {
 public:
  using Queries = std::vector<const PanelQuery*>;

  EventTables(const ClientOptions& server, DataOptions data, Layout layout);

  size_t row_count() const { return data_.row_count; }

  // Returns equally many queries of each panel, whose tenants are drawn as those of events are. The
  // first time that a panel is asked for, one of its queries is run and timed.
  absl::StatusOr<Queries> Pool(absl::Span<const Panel* const> panels);

  // Draws a query of each panel for each of the tenants, on every core.
  absl::StatusOr<std::vector<PanelQuery>> Draw(absl::Span<const Panel* const> panels,
                                               absl::Span<const int32_t> tenants);

  // Adds the layout, the sorted runs, the time that loading took, and a sample of the data.
  absl::Status ReportTable(Record& record);

  // Adds the time of each panel's first run, and that of the same query now.
  // REQUIRES: the panels have been given to Pool().
  absl::Status ReportFirstRuns(absl::Span<const Panel* const> panels, Record& record);

 private:
  struct PanelPool {
    std::vector<PanelQuery> queries;
    // The query that matches nearest to the average number of rows, and is run first.
    const PanelQuery* typical = nullptr;
    double first_ms = 0;
  };

  // Loads the table unless it is there.
  absl::StatusOr<const BenchTable*> Table(const Dataset& dataset);
  absl::StatusOr<PanelPool> MakePool(const Panel& panel);
  // Runs a query alone, and checks its answer.
  absl::StatusOr<double> TimeMs(const PanelQuery& query, uint32_t variant);

  const ClientOptions server_;
  DataOptions data_;
  const Layout layout_;
  const EventIndex index_;
  Client client_;
  std::map<const Dataset*, std::unique_ptr<BenchTable>> tables_;
  double load_seconds_ = 0;
  std::map<const Panel*, PanelPool> pools_;
  std::optional<std::string> sample_;
};

}  // namespace gpuagg::cli
