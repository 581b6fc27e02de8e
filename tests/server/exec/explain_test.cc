// EXPLAIN and EXPLAIN ANALYZE, through a real server. The counts are checked against the rows' own
// arithmetic.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/server/exec/servers.h"
#include "tests/server/exec/support/ways.h"

namespace gpuagg::test {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using ::testing::MatchesRegex;
using ::testing::Not;
using ::testing::StartsWith;

constexpr int32_t kRows = 200'000;

// Row i has id i, shop i % 10, item i % 5000, price i % 100 and note "n" and i % 3.
const std::vector<ColumnView>& Sales() {
  static const std::vector<Column> columns = [] {
    std::vector<Column> made = {{"id", TypeId::kInt4},
                                {"shop", TypeId::kInt4},
                                {"item", TypeId::kInt4},
                                {"price", TypeId::kFloat8},
                                {"note", TypeId::kText}};
    for (int32_t i = 0; i < kRows; ++i) {
      made[0].AppendInt32(i);
      made[1].AppendInt32(i % 10);
      made[2].AppendInt32(i % 5000);
      made[3].AppendDouble(i % 100);
      made[4].AppendText(absl::StrCat("n", i % 3));
    }
    return made;
  }();
  static const std::vector<ColumnView> views(columns.begin(), columns.end());
  return views;
}

Client& Stocked() {
  static OwnServer server({"--chunk-rows=20000", "--pool-bytes=128M"});
  [[maybe_unused]] static const gpuagg::Table table = Store(server.client, "sales", Sales());
  return server.client;
}

// Adds the table `history`: the sales, over and over, in more rows than a staged call may read.
void StockHistory() {
  [[maybe_unused]] static const bool is_stocked = [] {
    for (int copy = 0; copy < 21; ++copy) {
      Store(Stocked(), "history", Sales(), copy == 0 ? PutMode::kCreate : PutMode::kAppend);
    }
    return true;
  }();
}

Lines PlanIn(const absl::StatusOr<Result>& result) {
  if (!result.ok()) return {result.status().ToString()};
  Lines lines;
  for (size_t row = 0; row < result->row_count(); ++row) {
    lines.emplace_back(result->column(0).GetText(row));
  }
  return lines;
}

Lines PlanOf(const std::string& sql) { return PlanIn(Stocked().Aggregate({.sql = sql})); }

Lines Starting(Lines lines, const char* start) {
  std::erase_if(lines, [&](const std::string& line) { return !absl::StartsWith(line, start); });
  return lines;
}

TEST(Explain, ShowsEachStageAndLaunchesNothing) {
  const absl::StatusOr<Result> result = Stocked().Aggregate(
      {.sql = "EXPLAIN SELECT shop, sum(item) FROM sales WHERE id >= 50000 GROUP BY 1 "
              "HAVING count(*) > 1 ORDER BY 2 DESC LIMIT 3"});
  ASSERT_TRUE(result.ok()) << result.status();
  EXPECT_EQ(result->execution().launches, 0);
  ASSERT_EQ(result->column_count(), 1);
  EXPECT_EQ(result->column(0).name(), "QUERY PLAN");
  EXPECT_THAT(
      PlanIn(result),
      ElementsAre("Strategy: shared scan", "  Not a small call: it reads more than 65,536 rows",
                  "  Not a staged call: it reads most of its table, into few groups",
                  HasSubstr("few and dense"), "Stage 1, on the device: sales -> Aggregate",
                  "  Filter: (id >= 50000)", "  Keys: shop",
                  "  States: count(item), sum(item), count(*)", "  Rows to read: 150784 of 200000",
                  StartsWith("  Cost of a row: "),
                  StartsWith("  Group table: indexed by key, 10 entries"),
                  "Stage 2, on the host: stage 1 -> Top-N", "  Filter: (count(*) > 1)",
                  "  Output: shop, sum(item)", "  Order: sum(item) DESC", "  Limit: 3"));
}

TEST(Explain, ShowsWhatAStagedCallDoesOnTheDevice) {
  EXPECT_THAT(PlanOf("EXPLAIN SELECT shop, sum(item) FROM sales WHERE id >= 150000 GROUP BY 1 "
                     "HAVING count(*) > 1 ORDER BY 2 DESC LIMIT 3"),
              IsSupersetOf({"Strategy: staged call", "Stage 1, on the device: sales -> Aggregate",
                            "  Rows to read: 50784 of 200000",
                            "Stage 2, on the device and then the host: stage 1 -> Top-N"}));
}

TEST(Explain, SaysWhyEachStrategyWasChosen) {
  StockHistory();
  EXPECT_THAT(PlanOf("EXPLAIN SELECT id FROM history"),
              Contains("  Not a staged call: it reads more than 4,194,304 rows"));
  const auto why = [](const char* sql) {
    return Starting(PlanOf(absl::StrCat("EXPLAIN ", sql)), "  Not a shared scan");
  };
  EXPECT_THAT(why("SELECT id % 77777, count(*) FROM history GROUP BY 1"),
              ElementsAre(HasSubstr("too many values")));
  EXPECT_THAT(why("SELECT id FROM history"), ElementsAre(HasSubstr("selects rows")));
  EXPECT_THAT(why("SELECT median(price) FROM history"),
              ElementsAre(HasSubstr("more than one scan")));
  const std::string sql = "EXPLAIN SELECT count(*) FROM sales";
  EXPECT_THAT(PlanIn(Stocked().Aggregate({.sql = sql, .columns = Sales()})),
              IsSupersetOf({"Strategy: dedicated scan",
                            "  Not a shared scan: its rows are not in a resident table"}));
  const std::vector<uint64_t> count = {100};
  EXPECT_THAT(PlanIn(Stocked().Aggregate({.sql = sql, .calls = Calls{.row_counts = count}})),
              IsSupersetOf({"Strategy: small call", "  Rows to read: 100 of 100"}));
}

TEST(ExplainAnalyze, CountsRowsAndGroupsAtEachStage) {
  // Only the host counts the distinct values of so wide a type.
  const absl::StatusOr<Result> result = Stocked().Aggregate(
      {.sql = "EXPLAIN ANALYZE SELECT shop, count(DISTINCT item::numeric(30)), median(price) "
              "FROM sales WHERE id < 30000 AND shop < 4 GROUP BY 1 HAVING shop + count(*) > 3000 "
              "LIMIT 2"});
  const Lines lines = PlanIn(result);
  EXPECT_THAT(Starting(lines, "Stage"),
              ElementsAre(HasSubstr("sales -> Aggregate"), HasSubstr("sales -> Aggregate"),
                          HasSubstr("sales -> Aggregate"), HasSubstr("stage 2 -> Aggregate"),
                          HasSubstr("stage 3 -> Quantiles"), HasSubstr("stage 1 -> Rows")));
  EXPECT_THAT(Starting(lines, "  Actual"),
              ElementsAre("  Actual: 30240 rows read, 12000 passed, 4 groups",
                          "  Actual: 30240 rows read, 12000 passed, 2000 groups",
                          "  Actual: 30240 rows read, 12000 passed, 40 groups",
                          "  Actual: 2000 rows read, 4 groups", "  Actual: 40 rows read, 4 groups",
                          "  Actual: 4 rows read, 3 passed, 2 returned"));
  ASSERT_TRUE(result.ok());
  EXPECT_THAT(lines, Contains(absl::StrCat("Launches: ", result->execution().launches, ", on ",
                                           result->execution().device)));
  EXPECT_THAT(
      lines, IsSupersetOf({MatchesRegex("Retries: 0"), MatchesRegex("Bytes read back: [1-9][0-9]+"),
                           MatchesRegex("Device time: [0-9.]+ ms"),
                           MatchesRegex("Host time: [0-9.]+ ms, of which .*")}));
}

TEST(ExplainAnalyze, CountsWhatAStagedCallSendsToTheHost) {
  const Lines lines = PlanOf(
      "EXPLAIN ANALYZE SELECT shop, count(DISTINCT item), median(price) FROM sales "
      "WHERE id < 30000 AND shop < 4 GROUP BY 1 HAVING shop + count(*) > 3000 LIMIT 2");
  EXPECT_THAT(lines, Contains("Stage 2, within stage 1: sales -> Aggregate"));
  EXPECT_THAT(
      Starting(lines, "  Actual"),
      ElementsAre(
          "  Actual: 30240 rows read, 12000 passed, 4 groups",
          MatchesRegex("  Actual: 4 rows read, [34] sent to the host, 3 passed, 2 returned")));
}

TEST(ExplainAnalyze, CountsTheSameUnderEveryStrategy) {
  const std::string sql =
      "EXPLAIN ANALYZE SELECT note, max(price) FROM sales WHERE id % 4 = $1 AND id < 600 GROUP BY "
      "1";
  const std::vector<Value> one = {Value::Int4(1)};
  const auto actual = [](const absl::StatusOr<Result>& result) {
    return Starting(PlanIn(result), "  Actual");
  };
  const auto counts = [](const char* read) {
    return ElementsAre(absl::StrCat("  Actual: ", read, " rows read, 150 passed, 3 groups"),
                       "  Actual: 3 rows read, 3 passed, 3 returned");
  };
  EXPECT_THAT(actual(Stocked().Aggregate({.sql = sql, .parameters = one})), counts("1024"));

  const auto slice = [](size_t first, size_t rows) {
    std::vector<ColumnView> views;
    for (const ColumnView& column : Sales()) views.push_back(column.Slice(first, rows));
    return views;
  };
  const std::vector<ColumnView> few = slice(0, 800);
  EXPECT_THAT(actual(Stocked().Aggregate({.sql = sql, .columns = few, .parameters = one})),
              counts("800"));
  std::vector<Field> schema;
  schema.reserve(few.size());
  for (const ColumnView& column : few) {
    schema.push_back({std::string(column.name()), column.type()});
  }
  Scan scan = Stocked().StartScan({.sql = sql, .schema = schema, .parameters = one});
  ASSERT_TRUE(scan.Write(slice(0, 400)).ok());
  ASSERT_TRUE(scan.Write(slice(400, 600)).ok());
  EXPECT_THAT(actual(scan.Finish()), counts("1000"));
}

TEST(ExplainAnalyze, ShowsThatAFirstRunSizesItsTableFromTheKeysRange) {
  StockHistory();
  EXPECT_THAT(PlanOf("EXPLAIN ANALYZE SELECT item, count(*) FROM history GROUP BY 1"),
              IsSupersetOf(
                  {MatchesRegex("  Group table: indexed by key, .*"), MatchesRegex("Retries: 0")}));
}

TEST(ExplainAnalyze, ShowsThatALimitStopsEarly) {
  StockHistory();
  EXPECT_THAT(PlanOf("EXPLAIN ANALYZE SELECT id, note FROM history WHERE shop = 3 LIMIT 5"),
              IsSupersetOf({MatchesRegex("  Columns: id, note"),
                            MatchesRegex("  Rows to read: 4200000 of 4200000"),
                            MatchesRegex("  Actual: [0-9]+ rows read, 6554 passed"),
                            MatchesRegex("  Actual: 6554 rows read, 6554 passed, 5 returned")}));
}

TEST(Explain, RunsTheQueryOnlyUnderAnalyze) {
  const char* sql = " SELECT sum(1 / (id - 7)) FROM sales";
  EXPECT_THAT(PlanOf(absl::StrCat("EXPLAIN", sql)), Contains(StartsWith("Stage 1")));
  EXPECT_THAT(PlanOf(absl::StrCat("EXPLAIN (ANALYZE off)", sql)), Contains(StartsWith("Stage 1")));
  EXPECT_THAT(PlanOf(absl::StrCat("EXPLAIN ANALYZE", sql)),
              ElementsAre(HasSubstr("division by zero")));
}

TEST(Explain, KeepsUsersTextOnItsLineAndCutsLongLines) {
  std::string list = "0";
  for (int i = 1; i < 5000; ++i) absl::StrAppend(&list, ",", 3 * i);
  const Lines lines = PlanOf(absl::StrCat(
      "EXPLAIN SELECT count(*) FROM sales WHERE note <> E'a\\nStage 9\\x1b' AND id IN (", list,
      ")"));
  EXPECT_THAT(lines, Contains(HasSubstr("note <> E'a\\nStage 9\\033'")));
  EXPECT_THAT(lines, Not(Contains(HasSubstr("\n"))));
  for (const std::string& line : lines) EXPECT_LT(line.size(), 1100);
}

TEST(ExplainAnalyze, DescribesUnusualSqlAndCountsItsRows) {
  for (
      const std::string sql : {
          "SELECT 1 FROM sales LIMIT 3",
          "SELECT NULL, 'a', true FROM sales WHERE false",
          "SELECT * FROM sales ORDER BY note DESC NULLS LAST, id LIMIT 2 OFFSET 1",
          "SELECT id FROM sales LIMIT 0",
          "SELECT id FROM sales WHERE id < 9 LIMIT NULL",
          "SELECT DISTINCT shop, upper(note) FROM sales",
          "SELECT DISTINCT avg(id) FROM sales GROUP BY shop",
          "SELECT 1 FROM sales HAVING true",
          "SELECT shop FROM sales GROUP BY 1 HAVING max(note) > 'a'",
          "SELECT count(NULL), count(1), sum(1), min('a'), max(NULL::int) FROM sales",
          "SELECT count(DISTINCT 1), count(DISTINCT note) FILTER (WHERE id > 5) FROM sales",
          "SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY note DESC) FROM sales GROUP BY shop",
          "SELECT percentile_cont(NULL::float8) WITHIN GROUP (ORDER BY price) FROM sales",
          "SELECT corr(id, price), regr_count(id, item), regr_avgx(id, item) FROM sales",
          "SELECT regr_syy(id, item), regr_r2(id, id), stddev(price) FROM sales",
          "SELECT bool_and(id > 0), bit_xor(id), sum(id / 3.0), avg(id * 1e-30) FROM sales",
          "SELECT sum(CASE WHEN id > 5 THEN 1 END), max(CASE shop WHEN 1 THEN note END) FROM sales",
          "SELECT max(coalesce(nullif(id, 1), shop)), round(avg(id), 2) FROM sales",
          "SELECT count(*) FROM sales WHERE note NOT ILIKE 'N!%' ESCAPE '!'",
          "SELECT count(*) FROM sales WHERE note IS DISTINCT FROM NULL",
          "SELECT count(*) FROM sales WHERE id NOT IN (1, NULL) OR id = ANY('{}'::int[])",
          "SELECT max(lower(note)), min(substr(note, 2)) FROM sales",
          "SELECT max(date_trunc('month', DATE '2020-01-01' + shop) + INTERVAL '1 day') FROM sales",
          "SELECT sum(extract(year FROM DATE '2020-01-01' + shop)) FROM sales",
          "SELECT sum(price * 'NaN'::float8) FROM sales",
          "SELECT avg(id) / 3 + 1.5, count(*) ^ 2, -sum(id) % 7 FROM sales",
      }) {
    SCOPED_TRACE(sql);
    const absl::StatusOr<Result> result = Stocked().Aggregate({.sql = sql});
    ASSERT_TRUE(result.ok()) << result.status();
    EXPECT_THAT(PlanOf("EXPLAIN ANALYZE " + sql),
                Contains(HasSubstr(absl::StrCat(" ", result->row_count(), " returned"))));
    EXPECT_THAT(PlanOf("EXPLAIN " + sql), Contains(StartsWith("Stage 2")));
  }
}

TEST(Explain, RefusesWhatItCannotDescribe) {
  const std::string sql = "EXPLAIN SELECT count(*) FROM sales";
  EXPECT_THAT(PlanIn(Stocked().Aggregate({.sql = sql, .calls = Calls{.count = 2}})),
              ElementsAre(HasSubstr("EXPLAIN describes one call")));
  EXPECT_THAT(PlanIn(Stocked().Aggregate({.sql = sql, .partial_states = true})),
              ElementsAre(HasSubstr("EXPLAIN has no partial states")));
  const std::vector<uint64_t> too_many = {kRows + 1};
  EXPECT_THAT(PlanIn(Stocked().Aggregate({.sql = sql, .calls = Calls{.row_counts = too_many}})),
              ElementsAre(HasSubstr("runs past the end")));
}

}  // namespace
}  // namespace gpuagg::test
