#include <gtest/gtest.h>

#include <csignal>
#include <random>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "client/cli/bench/answers.h"
#include "client/cli/bench/group_query.h"
#include "client/cli/bench/star/star_query.h"
#include "client/cli/bench/sum_pool.h"
#include "client/cli/bench/tenants/event_tables.h"
#include "tests/client/cli/command.h"

namespace gpuagg::test {
namespace {

TEST(Bench, EveryWorkloadReportsCallsThatTheServerSaw) {
  for (Words arguments : std::vector<Words>{
           {"tenants", "--rows=1", "--in-flight=8"},
           {"tenants", "--rows=30000", "--in-flight=16", "--panels=extra,latest", "--layout=time"},
           {"tenants-single", "--rows=3000", "--panels=p95"},
           {"tenants-fairness", "--rows=3000", "--panels=totals"},
           {"tenants-growth", "--rows=30000", "--in-flight=8", "--panels=top-pages,uuid"},
           {"star", "--rows=1"},
           {"star", "--rows=140000", "--seed=3"},
           {"tiny"},
           {"tiny", "--rows=3", "--calls-per-request=1"},
           {"submit", "--streams=2"},
           {"mixed", "--in-flight=32"},
           {"mixed", "--in-flight=32", "--rows=2", "--ungrouped"},
           {"latency"},
           {"ranges", "--rows=70000", "--calls-per-request=50"},
           {"ranges", "--rows=5", "--calls-per-request=1"},
           {"dashboard", "--rows=3000"},
           {"q6", "--rows=1"},
           {"q1", "--rows=140000", "--seed=7"},
           {"q1", "--rows=2"},
           {"float-sum", "--rows=3000"},
           {"groups-100", "--rows=150"},
           {"groups-100", "--rows=3000", "--skewed"},
           {"groups-1m", "--rows=140000", "--skewed"},
           {"isolation", "--rows=3000"},
           {"segments", "--rows=3001"},
       }) {
    SCOPED_TRACE(::testing::PrintToString(arguments));
    arguments.insert(arguments.begin(), {"bench", "--seconds=0.1", "--format=table"});
    const ServerStatus before = SharedStatus();
    const auto fields = Fields(OnSharedServer(arguments));
    EXPECT_GT(std::stoull(fields.at("calls")), 0);
    EXPECT_LT(std::stoull(fields.at("calls")),
              SharedStatus().counters.calls - before.counters.calls);
    EXPECT_LE(std::stod(fields.at("p50_ms")), std::stod(fields.at("p99_ms")));
    EXPECT_EQ(fields.at("device"), before.devices.at(0).name);
  }
}

TEST(Bench, NoticesAWrongAnswer) {
  const cli::SumPool pool({}, 2);
  const Result result = Client({.address = ServerProcess::Shared().address()})
                            .Aggregate({.sql = cli::SumPool::kSql, .columns = {pool.Rows(0, 1)}})
                            .value();
  EXPECT_TRUE(pool.Verify(0, 1, result).ok());
  EXPECT_FALSE(pool.Verify(1, 1, result).ok());
  EXPECT_FALSE(pool.Verify(0, 2, result).ok());
}

TEST(Bench, NoticesAWrongGroup) {
  using Kind = cli::GroupQuery::Kind;
  const ClientOptions server = {.address = ServerProcess::Shared().address()};
  cli::BenchTable table(server, cli::kX, {.row_count = 5000, .seed = 1});
  ASSERT_TRUE(table.Load(1, [&](size_t chunk) { return table.Generate(chunk); }).ok());
  for (const Kind kind : {Kind::kFloatSum, Kind::kAveragesById4, Kind::kSumsById6}) {
    const cli::GroupQuery query(kind, table);
    const Result of_all_rows = Client(server).Aggregate({.sql = query.sql()}).value();
    EXPECT_EQ(query.Verify(0, of_all_rows), absl::OkStatus());
    // This call would have left out one row.
    EXPECT_TRUE(absl::IsDataLoss(query.Verify(1, of_all_rows)));
  }
}

TEST(Bench, NoticesAWrongAnswerOfEveryPanel) {
  const ClientOptions server = {.address = ServerProcess::Shared().address()};
  Client client(server);
  cli::EventTables tables(server, {.row_count = 30000, .seed = 1}, cli::Layout::kByTenant);
  std::vector<const cli::Panel*> panels = cli::FindPanels({"standard", "extra"});
  ASSERT_EQ(panels.size(), 19);
  for (const cli::Panel& panel : cli::CostlyPanels()) panels.push_back(&panel);
  for (const cli::Panel* panel : panels) {
    SCOPED_TRACE(panel->name);
    // One that has a filter of its own may match nothing, so each panel has several queries.
    const std::vector<cli::PanelQuery> queries = tables.Draw({panel}, {1, 1, 1}).value();
    int noticed = 0;
    for (const cli::PanelQuery& query : queries) {
      std::string sql;
      query.WriteSql(123456, sql);
      EXPECT_EQ(query.Check(client.Aggregate({.sql = sql}).value()), absl::OkStatus());
      sql = absl::StrReplaceAll(sql, {{" where ", " where amount < 500 and "}});
      if (absl::IsDataLoss(query.Check(client.Aggregate({.sql = sql}).value()))) ++noticed;
    }
    EXPECT_GT(noticed, 0);
  }
}

TEST(Bench, NoticesAWrongAnswerOfEveryStarQuery) {
  const ClientOptions server = {.address = ServerProcess::Shared().address()};
  Client client(server);
  cli::StarTables tables(server, {.row_count = 600'000, .seed = 1});
  ASSERT_EQ(tables.Load(), absl::OkStatus());
  ASSERT_EQ(cli::StarShapes().size(), 13);
  for (const cli::StarShape& shape : cli::StarShapes()) {
    SCOPED_TRACE(shape.name);
    const cli::StarQuery query(shape, tables);
    // Most variants of the most selective queries match no row of so few.
    bool noticed = false;
    for (size_t variant = 0; variant < cli::StarQuery::kVariants && !noticed; ++variant) {
      const std::string& sql = query.sql(variant);
      EXPECT_EQ(query.Check(variant, client.Aggregate({.sql = sql}).value()), absl::OkStatus());
      const std::string other = absl::StrReplaceAll(sql, {{"sum(", "sum(1 + "}});
      noticed = absl::IsDataLoss(query.Check(variant, client.Aggregate({.sql = other}).value()));
    }
    EXPECT_TRUE(noticed);
  }
}

TEST(Bench, AllowsAnyValidTieAndNoOther) {
  using Rows = cli::ExpectedRows;
  const std::vector<Rows::Row> groups = {{"a", int64_t{9}},
                                         {"b", int64_t{5}},
                                         {"c", int64_t{5}},
                                         {"d", int64_t{5}},
                                         {"e", int64_t{1}}};
  Client client({.address = ServerProcess::Shared().address()});
  const auto passes = [&](Rows::Ties ties, std::string_view keys,
                          const std::vector<int64_t>& counts) {
    Column texts("key", TypeId::kText);
    for (size_t i = 0; i < keys.size(); ++i) texts.AppendText(keys.substr(i, 1));
    const Result result = client
                              .Aggregate({.sql = "select key, n from t",
                                          .columns = {texts, ColumnView::Int8("n", counts)}})
                              .value();
    return Rows::Top(groups, 3, ties).Check(result, {TypeId::kText, TypeId::kInt8}).ok();
  };
  for (const char* keys : {"abc", "acb", "adb", "acd"}) {
    EXPECT_TRUE(passes(Rows::Ties::kInAnyOrder, keys, {9, 5, 5})) << keys;
    EXPECT_EQ(passes(Rows::Ties::kByFirstColumn, keys, {9, 5, 5}), keys == std::string("abc"));
  }
  for (const char* keys : {"abb", "add", "aba", "abe", "abz", "bcd"}) {
    EXPECT_FALSE(passes(Rows::Ties::kInAnyOrder, keys, {9, 5, 5})) << keys;
  }
  EXPECT_FALSE(passes(Rows::Ties::kInAnyOrder, "abc", {9, 5, 4}));
  EXPECT_FALSE(passes(Rows::Ties::kInAnyOrder, "abe", {9, 5, 1}));
  EXPECT_FALSE(passes(Rows::Ties::kInAnyOrder, "bac", {5, 9, 5}));
  EXPECT_FALSE(passes(Rows::Ties::kInAnyOrder, "ab", {9, 5}));
  EXPECT_FALSE(passes(Rows::Ties::kInAnyOrder, "abcd", {9, 5, 5, 5}));
}

TEST(Bench, GivesEachCallOfAPanelItsOwnText) {
  const cli::EventIndex index(cli::Events({.row_count = 3000, .seed = 1}));
  std::mt19937_64 random(1);
  const cli::PanelQuery query(*cli::FindPanels({"totals"}).at(0), index, {"events"}, 1, random);
  std::set<std::string> texts;
  for (uint32_t variant = 0; variant < 1000; ++variant) {
    std::string sql;
    query.WriteSql(variant * 997, sql);
    texts.insert(sql);
  }
  EXPECT_EQ(texts.size(), 1000);
}

TEST(Bench, HasTheServerOrderTheEventsOnlyInTheTenantLayout) {
  for (const std::string layout : {"tenant", "time"}) {
    const auto fields =
        Fields(OnSharedServer({"bench", "tenants-single", "--layout", layout, "--panels=totals",
                               "--rows=3000", "--seconds=0.01", "--format=table"}));
    EXPECT_EQ(fields.at("layout"), layout);
    EXPECT_EQ(fields.at("sorted_runs"), layout == "tenant" ? "1" : "0");
  }
}

TEST(Bench, PrintsAResultForEachPanel) {
  const Outcome outcome =
      OnSharedServer({"bench", "--panels=people,nulls", "tenants-panels", "tenants", "--rows=3000",
                      "--seconds=0.01", "--in-flight=2", "--format=json"});
  EXPECT_EQ(outcome.exit_code, 0) << outcome.errors;
  std::istringstream lines(outcome.output);
  std::string line;
  for (const std::string panels : {"people", "nulls", "people,nulls"}) {
    ASSERT_TRUE(std::getline(lines, line));
    EXPECT_NE(line.find("\"panels\": \"" + panels + '"'), std::string::npos) << line;
  }
  EXPECT_FALSE(std::getline(lines, line));
}

TEST(Bench, RoundsItsOwnQuotientsOnce) {
  constexpr uint64_t kFirstGap = uint64_t{1} << 53;
  EXPECT_EQ(cli::RoundedQuotient(0, 7), 0);
  EXPECT_EQ(cli::RoundedQuotient(1, 3), 1.0 / 3);
  EXPECT_EQ(cli::RoundedQuotient(kFirstGap + 1, 1), 0x1p53);
  EXPECT_EQ(cli::RoundedQuotient(kFirstGap + 3, 1), 0x1p53 + 4);
  EXPECT_EQ(cli::RoundedQuotient((absl::uint128(kFirstGap + 1) << 70) + 1, 1), 0x1p123 + 0x1p71);
}

TEST(Bench, RunsSeveralWorkloadsAndLeavesOnlyTheUsersTables) {
  ASSERT_EQ(OnSharedServer({"load", "lineitem", "-"}, "x\n1\n").exit_code, 0);
  const std::string tables = OnSharedServer({"tables"}).output;
  const Words names = {"q6", "float-sum", "load", "q1"};
  Words arguments = {"bench", "--rows=70000", "--seconds=0.01", "--streams=2", "--format=json"};
  arguments.insert(arguments.end(), names.begin(), names.end());
  const Outcome outcome = OnSharedServer(arguments);
  EXPECT_EQ(outcome.exit_code, 0) << outcome.errors;
  std::istringstream lines(outcome.output);
  std::string line;
  for (const std::string& name : names) {
    ASSERT_TRUE(std::getline(lines, line));
    EXPECT_TRUE(line.starts_with("{\"workload\": \"" + name + "\", \"rows\": 70000,")) << line;
  }
  EXPECT_FALSE(std::getline(lines, line));
  EXPECT_EQ(OnSharedServer({"tables"}).output, tables);
}

TEST(Bench, DropsItsTablesWhenInterrupted) {
  const std::string tables = OnSharedServer({"tables"}).output;
  const char* script = R"(
    "$0" bench q6 --rows 1000 --seconds 600 &
    until "$0" tables | grep -q gpuagg_bench; do kill -0 $! || exit; done
    kill $!; wait $!)";
  const Outcome outcome =
      RunProgram({.arguments = {"/bin/sh", "-c", script, ProgramFolder() / "gpuagg"},
                  .environment = {"GPUAGG_SERVER=" + ServerProcess::Shared().address()}});
  EXPECT_EQ(outcome.exit_code, 128 + SIGTERM) << outcome.errors;
  EXPECT_EQ(OnSharedServer({"tables"}).output, tables);
}

}  // namespace
}  // namespace gpuagg::test
