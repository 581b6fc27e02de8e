// Reaches every path of the kernel with few rows, so that it can run under Oclgrind, whose
// diagnostics come out of the server. CMakeLists.txt gives the device that the sizes are made for.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "tests/server/exec/servers.h"
#include "tests/server/exec/support/ways.h"

namespace gpuagg::test {
namespace {

bool HasFlag(const char* flag) {
  const char* flags = std::getenv("GPUAGG_TEST_SERVER_FLAGS");
  return flags != nullptr && std::strstr(flags, flag) != nullptr;
}

// With a GPU's tuning, a staged call needs 64-bit atomics.
bool CanStage() { return !HasFlag("--mask-int64-atomics"); }

bool Explains(Client& client, const std::string& sql, std::string_view line) {
  return std::ranges::count(LinesOf(client.Aggregate({.sql = "EXPLAIN " + sql}).value()), line) > 0;
}

// The table must be resident. Its rows are also sent with the SQL, which is then not staged.
void ExpectStaged(Client& client, const Table& table, const std::string& sql) {
  const auto sent = client.Aggregate({.sql = sql, .columns = table.columns()});
  ASSERT_TRUE(sent.ok()) << sent.status();
  EXPECT_GT(sent->row_count(), 0) << sql;
  EXPECT_TRUE(Gives(client.Aggregate({.sql = sql}), LinesOf(*sent))) << sql;
  EXPECT_EQ(Explains(client, sql, "Strategy: staged call"), CanStage()) << sql;
}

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

  void ExpectStagedCalls(const Shape& shape, const std::vector<std::string>& queries) {
    const Table table(MakeRows(shape));
    Store(client_, "t", table.columns());
    for (const std::string& sql : queries) ExpectStaged(client_, table, sql);
  }

  Client& client_ = Server().client;

 private:
  size_t written_ = Server().process.Output().size();
};

TEST_F(KernelPaths, StartUp) { EXPECT_EQ(Server().process.Output(), ""); }

// Constants are worked out on the host, so this compares its bits with the device's.
TEST_F(KernelPaths, MathFunctionsAndExtremes) {
  const std::vector<double> values = {0.3, 1.0000001, 2, 417.25};
  const std::string outputs = "sqrt($0), ln($0), log($0), exp($0), $0 ^ 1.7, greatest($0, 1.5)";
  const auto select = [&](const std::string& x, const std::string& rest) {
    const std::string sql = "SELECT " + absl::StrReplaceAll(outputs, {{"$0", x}}) + " FROM t";
    return LinesOf(
        client_.Aggregate({.sql = sql + rest, .columns = {ColumnView::Float8("x", values)}})
            .value());
  };
  Lines on_host;
  for (const double x : values) {
    on_host.push_back(select(absl::StrFormat("%.17g::float8", x), " LIMIT 1").at(0));
  }
  EXPECT_EQ(select("x", ""), on_host);
}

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

// The first scan has so few groups that the second's table is too small. Its other rows go to the
// overflow list, and groups are then spilled and merged into a larger table.
TEST_F(KernelPaths, ALeasedTableThatOverflows) {
  const Rows rows = MakeRows({.rows = 400, .keys = 200});
  const std::string sql = FreshSql(Plain::kTotalsByKey);
  ASSERT_TRUE(ScanWhole(client_, sql, Table(MakeRows({.rows = 3}))).ok());
  const auto outgrown = ScanWhole(client_, sql, Table(rows));
  ASSERT_TRUE(Gives(outgrown, PlainAnswer(Plain::kTotalsByKey, rows)));
  // Three launches would clear, fill and read a table that was large enough.
  EXPECT_GT(outgrown->execution().launches, 3);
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

// A team's rows land in any order.
TEST_F(KernelPaths, CompactsRows) { ExpectScan(Plain::kSelection, {.rows = 600}); }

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
  // It fills the pool, which later tests need.
  EXPECT_TRUE(client_.DropTable("t").ok());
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
  // A device without fp64 has a fallback beside it, which cannot read its strings.
  EXPECT_EQ(MatchesInKernel(client_, {.sql = sql, .parameters = null}), !HasFlag("--mask-fp64"));
}

TEST_F(KernelPaths, LengthsAndOrderOfStringsInThePool) {
  Column k("k", TypeId::kInt4);
  Column a("a", TypeId::kText);
  Column b("b", TypeId::kText);
  for (int row = 0; row < 130; ++row) {
    k.AppendInt32(row % 50 * 1001);
    const std::string start(row * 5 % 19, '/');
    row % 7 == 0 ? a.AppendNull() : a.AppendText(start + "é" + std::to_string(row % 40));
    b.AppendText(row % 3 == 0 ? start : start + std::string(row % 2, '\0') + "é2");
  }
  Store(client_, "pages", {k, a, b});
  for (const char* sql :
       {"SELECT min(a), max(b), sum(length(a)), sum((a < b)::int), sum((a = b)::int) FROM pages",
        "SELECT k, max(a), min(b) FROM pages WHERE '/////////é2' <= a GROUP BY 1 ORDER BY 1",
        "SELECT count(lower(a)), count(*) FILTER (WHERE b ~ '/é') FROM pages",
        "SELECT coalesce(a, '/'), min(b) FROM pages GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT "
        "4"}) {
    const auto sent = client_.Aggregate({.sql = sql, .columns = {k, a, b}});
    ASSERT_TRUE(sent.ok()) << sent.status();
    EXPECT_TRUE(Gives(client_.Aggregate({sql}), LinesOf(*sent))) << sql;
  }
}

TEST_F(KernelPaths, PruningByExactTermsTextsAndBounds) {
  ExpectStagedCalls(
      {.rows = 150, .keys = 60, .texts = 50},
      {"SELECT k FROM t GROUP BY k HAVING sum(s) > -90 ORDER BY count(*), sum(m) DESC LIMIT 9",
       "SELECT t, count(*) FROM t GROUP BY t ORDER BY t DESC LIMIT 3",
       "SELECT k FROM t GROUP BY k HAVING max(f) > 0 OR sum(n) IS NULL "
       "ORDER BY CASE WHEN count(*) > 1 THEN avg(r) ELSE -coalesce(sum(f), 1) * 2 END LIMIT 4",
       "SELECT date_trunc('year', ts), sum(s) FROM t GROUP BY 1 HAVING count(*) > 1"});
}

// The groups of the first slots rule out most of the later ones.
TEST_F(KernelPaths, PruningALargeTable) {
  ExpectStagedCalls({.rows = 2100, .keys = 2100},
                    {"SELECT k FROM t GROUP BY k ORDER BY max(s) LIMIT 3"});
}

// The values of s and u have bitmaps, and those of n and f are hashed in one word or several.
TEST_F(KernelPaths, DistinctValues) {
  ExpectStagedCalls({.rows = 150},
                    {"SELECT count(DISTINCT s), count(DISTINCT ts), count(DISTINCT n) FROM t",
                     "SELECT b, count(DISTINCT u) FILTER (WHERE s > 0) FROM t GROUP BY b",
                     "SELECT k, count(DISTINCT f) FROM t GROUP BY k"});
}

TEST_F(KernelPaths, ModesAndSumsOfDistinctValuesInGroupingSets) {
  ExpectStagedCalls({.rows = 100, .keys = 4},
                    {"SELECT b, u, mode() WITHIN GROUP (ORDER BY s), sum(DISTINCT n), "
                     "count(DISTINCT (d, s)) FROM t GROUP BY GROUPING SETS (b, u)"});
}

// The hot key's values are selected by a work-group, and each other key's by one work-item.
TEST_F(KernelPaths, Percentiles) {
  ExpectStagedCalls(
      {.rows = 150, .keys = 8, .has_hot_key = true},
      {"SELECT median(f) FROM t", "SELECT u, median(s) FROM t GROUP BY u",
       "SELECT k, median(n), percentile_disc(0.9) WITHIN GROUP (ORDER BY n) FROM t GROUP BY k"});
}

// Each key takes a word or two, and all follow from k, so k alone gives the same groups.
TEST_F(KernelPaths, KeysThatCutATileIntoStrips) {
  const Table table(MakeRows({.rows = 75, .keys = 9, .floats = Floats::kRareOutliers}));
  Store(client_, "t", table.columns());
  const std::string by_k = "SELECT k, sum(f), count(DISTINCT b), median(s) FROM t GROUP BY k";
  const Lines expected =
      LinesOf(client_.Aggregate({.sql = by_k, .columns = table.columns()}).value());
  for (const int keys : {20, 140}) {
    std::string sql = by_k;
    for (int key = 2; key <= keys; ++key) sql += ", k / " + std::to_string(key);
    EXPECT_TRUE(Gives(client_.Aggregate({.sql = sql}), expected)) << keys;
    EXPECT_TRUE(Gives(ScanWhole(client_, sql, table), expected)) << keys;
  }
}

TEST_F(KernelPaths, CutoffsOfSelections) {
  ExpectStagedCalls({.rows = 150}, {"SELECT id, t FROM t ORDER BY f DESC LIMIT 30",
                                    "SELECT id FROM t WHERE s > 80 ORDER BY n LIMIT 30",
                                    "SELECT id, f FROM t WHERE b LIMIT 3"});
}

// These rows do not fit so small an arena, so their request has a dedicated scan. The host runs the
// later stages of the same rows in a batch.
TEST_F(KernelPaths, PhasesOnLeasedTables) {
  if (!CanStage()) return;
  OwnServer server(
      {"--small", "--quiet", "--arena-bytes=16K", "--group-buffer-bytes=256K", "--pool-bytes=0"});
  const Table table(MakeRows({.rows = 1100, .keys = 40, .has_hot_key = true, .has_nulls = false}));
  for (const auto& [sql, stage] : std::initializer_list<std::pair<std::string, std::string>>{
           {"SELECT n FROM t GROUP BY n ORDER BY max(k) DESC LIMIT 3",
            "Stage 2, on the device and then the host"},
           {"SELECT k, count(DISTINCT n % 50) FROM t GROUP BY k ORDER BY k",
            "Stage 3, on the device"},
           {"SELECT sum(DISTINCT n % 50), mode() WITHIN GROUP (ORDER BY k) FROM t",
            "Stage 4, on the device"},
           {"SELECT k, median(n) FROM t GROUP BY k ORDER BY k", "Stage 3, on the device"},
           // So many values are first counted in bins, and those of one bin are then copied.
           {"SELECT median(n), max(k) FROM t", "Stage 3, on the device"}}) {
    const auto ask = [&](const std::string& text) {
      return server.client.Aggregate({.sql = text, .columns = table.columns()});
    };
    EXPECT_TRUE(Gives(ask(sql), LinesOf(ScanWhole(server.client, sql, table).value()))) << sql;
    EXPECT_THAT(LinesOf(ask("EXPLAIN " + sql).value()),
                ::testing::IsSupersetOf({::testing::StartsWith("Strategy: dedicated scan"),
                                         ::testing::StartsWith(stage)}));
  }
  EXPECT_EQ(server.process.Output(), "");
}

// The later phases must leave the groups of a scan that has failed alone.
TEST_F(KernelPaths, AFailedStagedCallBesideOthers) {
  const Table table(MakeRows({.rows = 100}));
  Store(client_, "t", table.columns());
  const std::string sql = "SELECT k, median(900 / (id - $1)) FROM t GROUP BY k ORDER BY 2 LIMIT 2";
  std::array<Lines, 3> expected;
  for (int32_t call = 0; call < 3; ++call) {
    const std::vector parameters = {Value::Int4(call * 100 - 50)};
    const auto sent =
        client_.Aggregate({.sql = sql, .columns = table.columns(), .parameters = parameters});
    expected[call] = sent.ok() ? LinesOf(*sent) : Lines{};
  }
  for (int32_t call = 0; call < 3; ++call) {
    client_.Submit({.sql = sql, .parameters = {Value::Int4(call * 100 - 50)}},
                   [&expected, call](const absl::StatusOr<Result>& result) {
                     EXPECT_EQ(SqlState(result.status()), call == 1 ? "22012" : "00000");
                     EXPECT_EQ(result.ok() ? LinesOf(*result) : Lines{}, expected[call]);
                   });
  }
  client_.Wait();
}

// Only a chunk of thousands of rows gets an index, in the background, once calls have asked for it.
TEST_F(KernelPaths, RowsThatAnIndexLists) {
  OwnServer server(
      {"--small", "--quiet", "--arena-bytes=1M", "--group-buffer-bytes=1M", "--pool-bytes=1M"});
  const Table table(MakeRows({.rows = 4200}));
  Store(server.client, "t", table.columns());
  const std::string sql =
      "SELECT u, count(b), sum(n), sum(r), max(f), min(d) FROM t WHERE s = 7 GROUP BY u LIMIT 9";
  // CTest's time limit ends a wait that would never end.
  while (CanStage() &&
         !Explains(server.client, sql, "  An index of a column's values lists its rows")) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  ExpectStaged(server.client, table, sql);
  EXPECT_EQ(server.process.Output(), "");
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
