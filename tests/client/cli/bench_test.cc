#include <gtest/gtest.h>

#include <csignal>
#include <sstream>
#include <string>
#include <vector>

#include "client/cli/bench/answers.h"
#include "client/cli/bench/group_query.h"
#include "client/cli/bench/sum_pool.h"
#include "tests/client/cli/command.h"

namespace gpuagg::test {
namespace {

TEST(Bench, EveryWorkloadReportsCallsThatTheServerSaw) {
  for (Words arguments : std::vector<Words>{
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
