#include "client/cli/bench/tenants/event_tables.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cmath>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "client/cli/bench/answers.h"
#include "client/cli/bench/parallel.h"
#include "client/cli/bench/workload.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

constexpr size_t kQueriesPerPanel = 2048;

// Reads every column, so that a peer's answer is the same only if its data is.
constexpr char kSampleSql[] =
    "select status, count(*), count(*) filter (where ts < '2025-03-01'), sum(person), "
    "sum(product), sum(length(page)), count(*) filter (where country = 'DE'), sum(amount), "
    "sum(latency_ms), sum(rating), sum(discount) from $0 where tenant = 2 group by 1";

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

}  // namespace

EventTables::EventTables(const ClientOptions& server, DataOptions data, Layout layout)
    : server_(server),
      data_(std::move(data)),
      layout_(layout),
      index_(Events(data_)),
      client_(server) {
  if (layout == Layout::kByTenant) data_.order_by = {"tenant", "ts"};
}

absl::StatusOr<const BenchTable*> EventTables::Table(const Dataset& dataset) {
  if (!tables_.contains(&dataset)) {
    const Clock::time_point start = Clock::now();
    const DataOptions data = &dataset == &kCatalog
                                 ? DataOptions{.row_count = dataset.full_row_count * data_.copies}
                                 : data_;
    auto table = std::make_unique<BenchTable>(server_, dataset, data);
    RETURN_IF_ERROR(table->Load());
    if (&dataset == &kEvents) load_seconds_ = SecondsSince(start);
    // This also connects, which is not to be counted in a panel's first run.
    ASSIGN_OR_RETURN(const Result result,
                     client_.Aggregate({.sql = "select count(*) from " + table->name()}));
    RETURN_IF_ERROR(CheckShape(result, 1, {TypeId::kInt8}));
    RETURN_IF_ERROR(CheckExact(result.column(0), 0, data.row_count));
    tables_[&dataset] = std::move(table);
  }
  return tables_[&dataset].get();
}

absl::StatusOr<std::vector<PanelQuery>> EventTables::Draw(absl::Span<const Panel* const> panels,
                                                          absl::Span<const int32_t> tenants) {
  std::vector<PanelQuery::TableNames> tables;
  for (const Panel* panel : panels) {
    ASSIGN_OR_RETURN(const BenchTable* events,
                     Table(panel->scope == Panel::Scope::kUuidTenant ? kUuidEvents : kEvents));
    tables.push_back({.events = events->name()});
    if (panel->JoinsProducts()) {
      ASSIGN_OR_RETURN(const BenchTable* products, Table(kCatalog));
      tables.back().products = products->name();
    }
  }
  std::vector<PanelQuery> queries(panels.size() * tenants.size());
  // Queries differ a thousandfold in cost, so each thread takes the next one that is left.
  std::atomic<size_t> next = 0;
  InParallel(queries.size(), CoreCount(), [&](size_t /*part*/, size_t /*first*/, size_t /*end*/) {
    for (size_t i = next++; i < queries.size() && CheckNotInterrupted().ok(); i = next++) {
      const size_t panel = i / tenants.size();
      const uint64_t name_hash = std::hash<std::string_view>()(panels[panel]->name);
      std::mt19937_64 random(name_hash + (data_.seed << 32) + i);
      queries[i] =
          PanelQuery(*panels[panel], index_, tables[panel], tenants[i % tenants.size()], random);
    }
  });
  RETURN_IF_ERROR(CheckNotInterrupted());
  return queries;
}

absl::StatusOr<EventTables::PanelPool> EventTables::MakePool(const Panel& panel) {
  // One draw from each equal part of the distribution, so that the pool has its mean.
  std::mt19937_64 random(std::hash<std::string_view>()(panel.name) ^ data_.seed);
  std::vector<int32_t> tenants(kQueriesPerPanel);
  for (size_t i = 0; i < tenants.size(); ++i) {
    const double part = static_cast<double>(i) + static_cast<double>(random() >> 32) * 0x1p-32;
    tenants[i] = Events::TenantAt(part / kQueriesPerPanel);
  }
  PanelPool pool;
  ASSIGN_OR_RETURN(pool.queries, Draw({&panel}, tenants));

  double mean = 0;
  for (const PanelQuery& query : pool.queries) {
    mean += static_cast<double>(query.matched_rows()) / kQueriesPerPanel;
  }
  pool.typical = &*std::ranges::min_element(pool.queries, {}, [&](const PanelQuery& query) {
    return std::abs(static_cast<double>(query.matched_rows()) - mean);
  });
  ASSIGN_OR_RETURN(pool.first_ms, TimeMs(*pool.typical, 0));
  return pool;
}

absl::StatusOr<EventTables::Queries> EventTables::Pool(absl::Span<const Panel* const> panels) {
  Queries queries;
  for (const Panel* panel : panels) {
    if (!pools_.contains(panel)) {
      ASSIGN_OR_RETURN(pools_[panel], MakePool(*panel));
    }
    for (const PanelQuery& query : pools_[panel].queries) queries.push_back(&query);
  }
  return queries;
}

absl::StatusOr<double> EventTables::TimeMs(const PanelQuery& query, uint32_t variant) {
  std::string sql;
  query.WriteSql(variant, sql);
  const Clock::time_point start = Clock::now();
  ASSIGN_OR_RETURN(const Result result, client_.Aggregate({.sql = sql}));
  const double ms = SecondsSince(start) * 1000;
  RETURN_IF_ERROR(query.Check(result));
  return ms;
}

absl::Status EventTables::ReportTable(Record& record) {
  record.AddText("layout", layout_ == Layout::kByTenant ? "tenant" : "time");
  // The uuid panel alone does not load this table.
  if (!tables_.contains(&kEvents)) return absl::OkStatus();
  if (!sample_) {
    const std::string sql = absl::StrReplaceAll(kSampleSql, {{"$0", tables_[&kEvents]->name()}});
    ASSIGN_OR_RETURN(sample_, Sample(client_, {.sql = sql}));
  }
  ASSIGN_OR_RETURN(const size_t run_count, tables_[&kEvents]->RunCount());
  record.AddCount("sorted_runs", run_count);
  record.AddMeasure("load_seconds", load_seconds_, 3);
  record.AddText("sample", *sample_);
  return absl::OkStatus();
}

absl::Status EventTables::ReportFirstRuns(absl::Span<const Panel* const> panels, Record& record) {
  for (const Panel* panel : panels) {
    const PanelPool& pool = pools_.at(panel);
    std::array<double, 3> hot_ms = {};
    for (uint32_t i = 0; i < hot_ms.size(); ++i) {
      ASSIGN_OR_RETURN(hot_ms[i], TimeMs(*pool.typical, i + 1));
    }
    std::ranges::sort(hot_ms);
    const std::string prefix =
        panels.size() > 1 ? absl::StrReplaceAll(panel->name, {{"-", "_"}}) + "_" : "";
    record.AddMeasure(prefix + "first_ms", pool.first_ms, kMsDecimals);
    record.AddMeasure(prefix + "hot_ms", hot_ms[1], kMsDecimals);
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::cli
