// Reaches every path of the kernel with few rows, so that it can run under Oclgrind, whose
// diagnostics come out of the server. CMakeLists.txt gives the device that the sizes are made for.

#include <gtest/gtest.h>

#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

#include "tests/server/exec/servers.h"
#include "tests/server/exec/support/ways.h"

namespace gpuagg::test {
namespace {

class KernelPaths : public ::testing::Test {
 protected:
  static OwnServer& Server() {
    // Race detection takes dozens of bytes for each byte of a buffer.
    static OwnServer server({"--small", "--quiet", "--arena-bytes=1M", "--group-buffer-bytes=1M",
                             "--pool-bytes=1M", "--chunk-rows=100"});
    return server;
  }

  // The device must be the one that the test is meant for.
  void SetUp() override {
    const ServerStatus::Device device = client_.GetStatus().value().devices.at(0);
    const char* flags = std::getenv("GPUAGG_TEST_SERVER_FLAGS");
    if (const char* memory = flags == nullptr ? nullptr : std::strstr(flags, "--memory=")) {
      ASSERT_TRUE(std::string(memory).starts_with("--memory=" + device.memory_mode))
          << device.memory_mode;
    }
    if (std::getenv("OCLGRIND_DATA_RACES") == nullptr) return;
    ASSERT_EQ(device.platform, "Oclgrind");
  }
  void TearDown() override { EXPECT_EQ(Server().process.Output().substr(written_, 4000), ""); }

  void ExpectScan(Plain query, const Shape& shape) {
    const Rows rows = MakeRows(shape);
    EXPECT_TRUE(Gives(ScanWhole(client_, FreshSql(query), Table(rows)), PlainAnswer(query, rows)));
  }

  void ExpectOneGroup(size_t rows) {
    const std::vector<int32_t> keys(rows, 7);
    Scan scan = client_.StartScan(
        {.sql = "SELECT k, count(*) FROM t GROUP BY k", .schema = {{"k", TypeId::kInt4}}});
    ASSERT_TRUE(scan.Write({ColumnView::Int4("k", keys)}).ok());
    EXPECT_TRUE(Gives(scan.Finish(), {"7|" + std::to_string(rows)}));
  }

  Client& client_ = Server().client;

 private:
  size_t written_ = Server().process.Output().size();
};

TEST_F(KernelPaths, StartUp) { EXPECT_EQ(Server().process.Output(), ""); }

TEST_F(KernelPaths, TeamsOnSmallCalls) {
  const Rows rows = MakeRows({.rows = 150, .keys = 20, .floats = Floats::kNonFinite});
  for (const Plain query : {Plain::kTotals, Plain::kTotalsByKey, Plain::kSelection}) {
    ExpectPlainCalls(client_, query, rows, std::vector<uint64_t>{139, 0, 11});
  }
}

TEST_F(KernelPaths, SoloWorkItemsBesideATeam) {
  std::vector<uint64_t> counts(34, 3);
  counts[20] = 70;
  for (const Plain query : {Plain::kTotals, Plain::kTotalsByKey}) {
    ExpectPlainCalls(client_, query, MakeRows({.rows = 200}), counts);
  }
}

TEST_F(KernelPaths, LeasedTablesThatOutgrowTheCache) {
  ExpectScan(Plain::kTotalsByKey, {.rows = 600, .keys = 150, .has_hot_key = true});
  ExpectScan(Plain::kCountsByText, {.rows = 600, .texts = 5});
  ExpectScan(Plain::kCountsByText, {.rows = 600, .texts = 250, .has_nulls = false});
}

// With 32 segments the last is short enough to run solo, but shares its table with the teams.
TEST_F(KernelPaths, AShortLastSegmentOnALeasedTable) { ExpectOneGroup(31 * 384 + 10); }

// Without teams, each of these two segments has a table of its own.
TEST_F(KernelPaths, ALeasedTableForEachSegment) { ExpectOneGroup(32768); }

// Wide entries make a table that is counted before it is copied.
TEST_F(KernelPaths, DrainsALargeTable) {
  const Table table(MakeRows({.rows = 300, .keys = 300, .floats = Floats::kWide}));
  const std::string sql = "SELECT k, var_pop(f) FROM t GROUP BY k";
  const Lines expected =
      LinesOf(client_.Aggregate({.sql = sql, .columns = table.columns()}).value());
  EXPECT_EQ(expected.size(), 300);
  EXPECT_TRUE(Gives(ScanWhole(client_, sql, table), expected));
}

TEST_F(KernelPaths, Outliers) {
  for (const Plain query : {Plain::kTotals, Plain::kTotalsByKey}) {
    ExpectScan(query, {.rows = 600, .floats = Floats::kRareOutliers});
    ExpectScan(query, {.rows = 40, .floats = Floats::kWide});
  }
}

TEST_F(KernelPaths, ProductsBitsAndExpressions) {
  const Table table(MakeRows({.rows = 140, .floats = Floats::kRareOutliers}));
  const std::string aggregates =
      "SELECT corr(f, r), var_pop(n), bit_or(n), bit_xor(s), bool_and(b), sum(m * 2 + s), "
      "sum(CASE WHEN s IN (1, 2, 3) OR t LIKE '%1' THEN r * 2 ELSE f END), "
      "max(extract(month FROM d)) FILTER (WHERE b) FROM t WHERE s BETWEEN -90 AND 90";
  for (const std::string& sql : {aggregates, aggregates + " GROUP BY u"}) {
    const auto small = client_.Aggregate({.sql = sql, .columns = table.columns()});
    ASSERT_TRUE(small.ok()) << small.status();
    EXPECT_TRUE(Gives(ScanWhole(client_, sql, table), LinesOf(*small)));
  }
}

TEST_F(KernelPaths, NumericsOfSeveralWords) {
  const Table table(MakeRows({.rows = 90}));
  const std::string aggregates =
      "SELECT sum(m * n), sum(m / 7)::text, stddev(m * n)::text, min(m * n), max(m / 7)::text, "
      "sum(coalesce(n * m, 1)) FILTER (WHERE m * n > s OR m * n IN (0, 1e20)), "
      "max((f::numeric * 3)::float4) FROM t";
  for (const std::string& sql : {aggregates, aggregates + " GROUP BY s % 3 / 7.0"}) {
    const auto small = client_.Aggregate({.sql = sql, .columns = table.columns()});
    ASSERT_TRUE(small.ok()) << small.status();
    EXPECT_TRUE(Gives(ScanWhole(client_, sql, table), LinesOf(*small)));
  }
}

// Only a large table's calls share a scan. Their filter skips all but its first chunks.
TEST_F(KernelPaths, ASharedScanOfThePool) {
  const Table table(MakeRows({.rows = 66'000}));
  Store(client_, "t", table.columns());
  const std::vector<int32_t> ends = {250, 0, 131};
  const std::vector parameters = {ColumnView::Int4("", ends)};
  const std::string totals = "SELECT count(n), sum(n), sum(r), max(d) FROM t WHERE id < $1";
  for (const std::string& sql : {totals, totals + " GROUP BY u"}) {
    const auto shared = client_.Aggregate({.sql = sql, .calls = Calls{.parameters = parameters}});
    const auto sent = client_.Aggregate(
        {.sql = sql, .columns = table.Slice(0, 250), .calls = Calls{.parameters = parameters}});
    ASSERT_TRUE(sent.ok()) << sent.status();
    EXPECT_TRUE(Gives(shared, LinesOf(*sent)));
  }
}

// The host answers for the rows that are sent, and the kernel for the resident ones.
TEST_F(KernelPaths, MatchesOfStringsInThePool) {
  Column pages("s", TypeId::kText);
  for (int row = 0; row < 130; ++row) {
    const std::string page = std::string(row % 45, '/') + "é" + std::to_string(row) + "/Item";
    row % 7 == 0 ? pages.AppendNull() : pages.AppendText(row == 1 ? "" : page);
  }
  Store(client_, "pages", {pages});
  const std::string sql =
      "SELECT count(*) FILTER (WHERE s LIKE '%é1_/%'), count(*) FILTER (WHERE s ILIKE '%2/iTEM'), "
      "count(*) FILTER (WHERE s LIKE '////////_3%'), count(s LIKE $1) FROM pages "
      "WHERE s NOT LIKE '%9%'";
  const std::vector null = {Value::Null(TypeId::kText)};
  const auto sent = client_.Aggregate({.sql = sql, .columns = {pages}, .parameters = null});
  ASSERT_TRUE(sent.ok()) << sent.status();
  EXPECT_TRUE(Gives(client_.Aggregate({.sql = sql, .parameters = null}), LinesOf(*sent)));
  EXPECT_TRUE(MatchesInKernel(client_, {.sql = sql, .parameters = null}));
}

TEST_F(KernelPaths, RowErrors) {
  const Table table(MakeRows({.rows = 140}));
  for (const char* sql : {"SELECT sum(s / (id % 9)) FROM t", "SELECT sum(u::int) FROM t"}) {
    const absl::Status status =
        client_.Aggregate({.sql = sql, .columns = table.columns()}).status();
    EXPECT_TRUE(absl::IsOutOfRange(status) || absl::IsInvalidArgument(status)) << status;
  }
}

}  // namespace
}  // namespace gpuagg::test
