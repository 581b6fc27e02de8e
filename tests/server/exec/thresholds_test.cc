// Sizes just below, at and just above each point where the engine changes its method. Where a
// client can see the change, the test searches for it, and so follows the tuning.

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <string>
#include <vector>

#include "tests/server/exec/servers.h"
#include "tests/server/exec/support/ways.h"

namespace gpuagg::test {
namespace {

std::vector<uint64_t> Around(const std::vector<uint64_t>& thresholds) {
  std::vector<uint64_t> sizes;
  for (const uint64_t size : thresholds) sizes.insert(sizes.end(), {size - 1, size, size + 1});
  return sizes;
}

// Returns the last size that is not past the threshold, having tried it and both its neighbours.
size_t FindThreshold(size_t below, size_t above, const std::function<bool(size_t)>& is_past) {
  EXPECT_FALSE(is_past(below)) << below;
  EXPECT_TRUE(is_past(above)) << above;
  while (above - below > 1) {
    const size_t middle = std::midpoint(below, above);
    (is_past(middle) ? above : below) = middle;
  }
  EXPECT_FALSE(is_past(below - 1)) << below - 1;
  return below;
}

Rows WithFloats(const std::vector<double>& floats) {
  Rows rows = MakeRows({.rows = floats.size(), .keys = 2});
  for (size_t i = 0; i < rows.size(); ++i) rows[i].f = floats[i];
  return rows;
}

TEST(Thresholds, TilesAndWorkGroupRoundsAndSegments) {
  for (const uint64_t rows : Around({1, 8, 64, 2048, 4096, 8192, 32768})) {
    for (const Plain query : {Plain::kTotals, Plain::kTotalsByKey}) {
      ExpectPlainAnswer(Roomy(), query, MakeRows({.rows = rows, .seed = rows}));
    }
  }
}

TEST(Thresholds, CallsThatStartAnywhereInATile) {
  std::vector<uint64_t> counts;
  for (int shift = 0; shift < 8; ++shift) {
    for (const uint64_t count : Around({1, 8, 64, 128})) counts.push_back(count);
    counts.push_back(6);  // makes each round's total odd
  }
  const Rows rows = MakeRows({.rows = std::reduce(counts.begin(), counts.end())});
  for (const Plain query : {Plain::kTotals, Plain::kTotalsByKey, Plain::kSelection}) {
    ExpectPlainCalls(Roomy(), query, rows, counts);
  }
}

// Calls run solo from 32 of them on, up to 64 rows each and 256 to a work-group.
TEST(Thresholds, SoloAndTeams) {
  for (const uint64_t calls : Around({32, 256, 512})) {
    for (const uint64_t rows_each : calls < 64 ? Around({1, 64}) : std::vector<uint64_t>{3}) {
      for (const Plain query : {Plain::kTotals, Plain::kTotalsByKey}) {
        ExpectPlainCalls(Roomy(), query, MakeRows({.rows = calls * rows_each}),
                         std::vector(calls, rows_each));
      }
    }
  }
}

// On a large GPU, these rows make 32 segments, the last of about 64 rows.
TEST(Thresholds, AShortLastSegmentOfAGroupedScan) {
  for (const uint64_t last : Around({64})) {
    ExpectPlainAnswer(Roomy(), Plain::kCountsByKey,
                      MakeRows({.rows = uint64_t{31} * 6144 + last, .keys = 2, .texts = 1}));
  }
}

TEST(Thresholds, RowsOfASmallCall) {
  const std::vector<int32_t> ones(1 << 20, 1);
  FindThreshold(1000, ones.size(), [&](size_t rows) {
    const auto result =
        Roomy().Aggregate({.sql = "SELECT k, sum(k) FROM t GROUP BY k",
                           .columns = {ColumnView::Int4("k", ones).Slice(0, rows)}});
    EXPECT_TRUE(Gives(result, {"1|" + std::to_string(rows)}));
    return result.value().execution().launches > 1;
  });
}

TEST(Thresholds, TableOfASmallCall) {
  FindThreshold(10, 4000, [](size_t groups) {
    const Rows rows = MakeRows({.rows = groups, .keys = groups});
    return ExpectPlainAnswer(Roomy(), Plain::kTotalsByKey, rows) > 1;
  });
}

TEST(Thresholds, RowsThatFillABlock) {
  const size_t fitting = FindThreshold(10, 4000, [](size_t rows) {
    return ExpectPlainAnswer(Cramped(), Plain::kTotals, MakeRows({.rows = rows})) > 1;
  });
  for (const uint64_t rows : Around({2 * fitting})) {
    ExpectPlainAnswer(Cramped(), Plain::kTotalsByKey, MakeRows({.rows = rows}));
  }
}

TEST(Thresholds, CallsThatFillABlock) {
  // The first fills the output, the second the input.
  for (const uint64_t rows_each : {1, 50}) {
    FindThreshold(2, 600, [&](size_t calls) {
      return ExpectPlainCalls(Cramped(), Plain::kTotals, MakeRows({.rows = calls * rows_each}),
                              std::vector(calls, rows_each)) > 1;
    });
  }
}

// Jobs run two at a time. In either, a call may outgrow its table, or be too large to be small.
TEST(Thresholds, AnOddCallInAnyBlock) {
  constexpr size_t kCalls = 120;
  for (const uint64_t odd_rows : {40, 3000}) {
    for (size_t odd_call = 0; odd_call < kCalls; odd_call += 7) {
      std::vector<uint64_t> counts(kCalls, 8);
      counts[odd_call] = odd_rows;
      const Rows rows = MakeRows({.rows = std::reduce(counts.begin(), counts.end()), .keys = 50});
      EXPECT_GT(ExpectPlainCalls(Cramped(), Plain::kTotalsByKey, rows, counts), 3) << odd_call;
    }
  }
}

TEST(Thresholds, ARequestIsCountedOnceThoughItsJobsShareALaunch) {
  const std::vector<int64_t> ones(16'000, 1);
  const std::vector<uint64_t> counts(1000, 16);
  for (size_t calls = 200; calls <= counts.size(); calls += 2) {
    const auto result = Cramped().Aggregate({.sql = "SELECT sum(n) FROM t",
                                             .columns = {ColumnView::Int8("n", ones)},
                                             .calls = Calls{.row_counts = {counts.data(), calls}}});
    ASSERT_TRUE(Gives(result, Lines(calls, "16")));
    ASSERT_EQ(result->execution().requests_in_launch, 1) << calls;
  }
}

// A small call's table starts at 16 entries and grows fourfold. A large one's has 128 at least.
TEST(Thresholds, GroupTablesGrow) {
  for (const uint64_t groups : Around({16, 64, 128, 256, 1024})) {
    ExpectPlainAnswer(Roomy(), Plain::kTotalsByKey, MakeRows({.rows = 2100, .keys = groups}));
  }
}

TEST(Thresholds, DenseKeys) {
  for (const uint64_t texts : Around({2, 32, 64, 128, 256})) {
    for (const bool has_nulls : {false, true}) {
      ExpectPlainAnswer(Roomy(), Plain::kCountsByText,
                        MakeRows({.rows = 600, .texts = texts, .has_nulls = has_nulls}));
    }
  }
}

// A team's cache has 5120 words, and these entries two each. Its copies halve as it fills.
TEST(Thresholds, KeysInTheLocalCache) {
  for (const uint64_t texts : Around({80, 1280, 2560})) {
    ExpectPlainAnswer(Roomy(), Plain::kCountsByText,
                      MakeRows({.rows = 6000, .texts = texts, .has_nulls = false}));
  }
}

// An entry of 640 float sums, of eight words each, is about as large as the cache.
TEST(Thresholds, OneEntryInTheLocalCache) {
  const std::vector<double> values = {0.5, 1.5, 4};
  for (const uint64_t sums : {636, 638, 639, 640, 641}) {
    std::string sql = "SELECT 0";
    for (uint64_t i = 0; i < sums; ++i) sql += ", sum(f + " + std::to_string(i) + ")";
    const auto result =
        Roomy().Aggregate({.sql = sql + " FROM t", .columns = {ColumnView::Float8("f", values)}});
    ASSERT_TRUE(result.ok()) << result.status();
    for (uint64_t i = 0; i < sums; ++i) ASSERT_EQ(result->column(i + 1).GetFloat(0), 6 + 3 * i);
  }
}

// A table may have 7136 of the group buffer's 8192 words, and these entries three each. It is
// partitioned rather than be more than half full.
TEST(Thresholds, PartitionsWhenTheGroupBufferIsFull) {
  for (const uint64_t groups : Around({1189, 2378, 4756})) {
    ExpectPlainAnswer(Cramped(), Plain::kCountsByKey, MakeRows({.rows = 6000, .keys = groups}));
  }
  for (const uint64_t texts : Around({3568})) {
    ExpectPlainAnswer(Cramped(), Plain::kCountsByText,
                      MakeRows({.rows = 4200, .texts = texts, .has_nulls = false}));
  }
  ExpectPlainAnswer(Cramped(), Plain::kSelection, MakeRows({.rows = 9000}));
}

// A CPU's cores each fill a table, and merge them on the device past 256 KiB in all. While the
// floats are finite, the entries have no word for NaN.
TEST(Thresholds, TablesOfDenseKeysAreFolded) {
  for (const int64_t keys : {300, 5000}) {
    Rows rows = MakeRows({.rows = 66'000});
    for (Row& row : rows) {
      if (row.k) row.k = int64_t{row.id} * row.id % keys;
    }
    const std::string sql = FreshSql(Plain::kTotalsByKey);
    for (const bool has_nan : {false, true}) {
      if (has_nan) rows.back().f = std::nan("");
      Store(Roomy(), TableOf(sql), Table(rows).columns());
      // The first run shows the server that the keys are dense.
      for (int run = 0; run < 2; ++run) {
        EXPECT_TRUE(Gives(Roomy().Aggregate({.sql = sql}), PlainAnswer(Plain::kTotalsByKey, rows)))
            << keys;
      }
    }
    EXPECT_TRUE(Roomy().DropTable(TableOf(sql)).ok());
  }
}

// The table has a cell of 16 bytes for each text, and may take a quarter of a block.
TEST(Thresholds, LookUpTablesThatDoNotFitABlock) {
  for (const uint64_t texts : Around({511, 2048})) {
    ExpectPlainAnswer(Cramped(), Plain::kTotals, MakeRows({.rows = texts + 100, .texts = texts}));
  }
}

TEST(Thresholds, OutliersOfASegment) {
  FindThreshold(1, 100, [](size_t outliers) {
    std::vector<double> floats(100, 1.25);
    for (size_t i = 0; i < outliers; ++i)
      floats[i] = std::ldexp(1.5, 300 + static_cast<int>(i % 9));
    const Rows rows = WithFloats(floats);
    ExpectPlainAnswer(Roomy(), Plain::kTotalsByKey, rows);
    const auto result = ScanWhole(Roomy(), FreshSql(Plain::kTotals), Table(rows));
    EXPECT_TRUE(Gives(result, PlainAnswer(Plain::kTotals, rows)));
    return result.value().execution().launches > 1;
  });
}

// Each is asked alone, since one outlier widens the exponent range for the calls after it.
TEST(Thresholds, EdgesOfTheDefaultExponentRanges) {
  for (int exponent = -84; exponent <= 84; ++exponent) {
    const double ones = std::ldexp(2 - std::numeric_limits<double>::epsilon(), exponent);
    const double power = std::ldexp(1, exponent);
    const std::vector<double> values = {ones, -power, power, -ones};
    const auto result = Roomy().Aggregate(
        {.sql = "SELECT sum(f) FILTER (WHERE f = $1 OR f = -$2), regr_sxx(f, f) FILTER "
                "(WHERE abs(f) = $1) FROM t",
         .columns = {ColumnView::Float8("f", values)},
         .parameters = {Value::Float8(ones), Value::Float8(power)}});
    ASSERT_TRUE(result.ok()) << result.status();
    EXPECT_EQ(result->column(0).GetFloat(0), ones - power) << exponent;
    EXPECT_EQ(result->column(1).GetFloat(0), 2 * ones * ones) << exponent;
  }
}

TEST(Thresholds, EveryFloatExponent) {
  std::vector<double> floats;
  for (int exponent = -1074; exponent <= 1023; ++exponent) {
    floats.push_back(std::ldexp(2 - std::numeric_limits<double>::epsilon(), exponent));
    floats.push_back(-std::ldexp(1, exponent));
  }
  Rows rows = WithFloats(floats);
  ExpectPlainCalls(Roomy(), Plain::kTotals, rows, std::vector<uint64_t>(rows.size() / 2, 2));
  for (Row& row : rows) row.k = row.id / 2;
  ExpectPlainAnswer(Roomy(), Plain::kTotalsByKey, rows);
}

// A CPU sums as vectors the floats from 22 exponents below its tile's first values to 8 above them.
// Stored, these rows get an exponent range that ends with them.
TEST(Thresholds, FloatsAroundTheStartOfATile) {
  for (const int start : {-1040, -1001, -1000, -999, -80, -58, -57, -27, 0, 31, 69, 70, 71, 1011}) {
    std::vector<double> floats(8, std::ldexp(1.25, start));
    for (int step = -24; step <= 11; ++step) {
      const double ones = 2 - std::numeric_limits<double>::epsilon();
      floats.push_back(std::ldexp(step % 3 == 0 ? -ones : ones, start + step));
    }
    const Rows rows = WithFloats(floats);
    for (const Plain query : {Plain::kTotals, Plain::kTotalsByKey}) {
      ExpectPlainAnswer(Roomy(), query, rows);
    }
    const std::string sql = FreshSql(Plain::kTotals);
    Store(Roomy(), TableOf(sql), Table(rows).columns());
    const std::vector<uint64_t> starts(32, 0);
    const std::vector<uint64_t> counts(32, rows.size());
    EXPECT_TRUE(Gives(Roomy().Aggregate({.sql = sql, .calls = Calls{{}, starts, counts}}),
                      Lines(32, PlainAnswer(Plain::kTotals, rows)[0])))
        << start;
    EXPECT_TRUE(Roomy().DropTable(TableOf(sql)).ok());
  }
}

// One exponent in 32 is the last of the range that a stored column gets.
TEST(Thresholds, FullTilesOfAStoredColumnsGreatestFloat) {
  for (int exponent = 0; exponent <= 32; ++exponent) {
    const double power = std::ldexp(1, exponent);
    const double greatest = std::nextafter(2 * power, 0);
    std::vector<double> floats(128, greatest);
    floats.insert(floats.end(), 256, -power);
    const std::string name = "greatest" + std::to_string(exponent);
    Store(Roomy(), name, {ColumnView::Float8("f", floats)});
    const auto result = Roomy().Aggregate({.sql = "SELECT sum(f) FROM " + name});
    ASSERT_TRUE(result.ok()) << result.status();
    EXPECT_EQ(result->column(0).GetFloat(0), 128 * (greatest - 2 * power)) << exponent;
    EXPECT_TRUE(Roomy().DropTable(name).ok());
  }
}

// All but the last bits cancel, so the sum's rounding hides nothing.
TEST(Thresholds, LastBitsOfFloatsAroundTheStartOfATile) {
  for (const int start : {-58, -57, -27, 0, 31, 69, 70}) {
    const double first = std::ldexp(1.25, start);
    std::vector<double> floats;
    std::vector<double> sums;
    for (int step = -26; step <= 11; ++step) {
      for (const double mantissa : {1.0, -1.0, 1.5, -1.5}) {
        const double value = std::ldexp(mantissa, start + step);
        const double next = std::nextafter(value, 0);
        floats.insert(floats.end(), {first, -first, first, -first});
        floats.insert(floats.end(), 30, next);
        floats.insert(floats.end(), 30, -value);
        sums.push_back(30 * (next - value));
      }
    }
    const std::vector<uint64_t> counts(sums.size(), 64);
    const auto result = Roomy().Aggregate({.sql = "SELECT sum(f) FROM t",
                                           .columns = {ColumnView::Float8("f", floats)},
                                           .calls = Calls{{}, {}, counts}});
    ASSERT_TRUE(result.ok()) << result.status();
    for (size_t call = 0; call < sums.size(); ++call) {
      EXPECT_EQ(result->column(0).GetFloat(call), sums[call]) << start << ", call " << call;
    }
  }
}

// Eight wide keys take as many temporaries as keys can, and each CASE holds one more.
TEST(Thresholds, KernelTemporaries) {
  const Table table(MakeRows({.rows = 1}));
  const size_t deepest = FindThreshold(2, 60, [&](size_t depth) {
    std::string value = "id";
    for (size_t i = 0; i < depth; ++i) value = "CASE WHEN id = 0 THEN " + value + " + 1 ELSE 0 END";
    const auto result = Roomy().Aggregate(
        {.sql = "SELECT sum(" + value + ") FROM t GROUP BY k, k + 1, k + 2, k + 3, k + 4, k + 5, " +
                "k + 6, k + 7",
         .columns = table.columns()});
    if (absl::IsResourceExhausted(result.status())) return true;
    EXPECT_TRUE(Gives(result, {std::to_string(depth)}));
    return false;
  });
  EXPECT_GE(deepest, 32) << "the documented limit";
}

TEST(Thresholds, MaxGroupBytesRefusesThatRequestAlone) {
  OwnServer server({"--small", "--max-group-bytes=256K"});
  const Rows few = MakeRows({.rows = 20});
  FindThreshold(10, 30'000, [&](size_t groups) {
    server.client.Submit({.sql = FreshSql(Plain::kTotalsByKey), .columns = Table(few).columns()},
                         [&](const auto& result) {
                           EXPECT_TRUE(Gives(result, PlainAnswer(Plain::kTotalsByKey, few)));
                         });
    const Rows rows = MakeRows({.rows = groups, .keys = groups});
    const auto result = server.client.Aggregate(
        {.sql = FreshSql(Plain::kCountsByKey), .columns = Table(rows).columns()});
    server.client.Wait();
    if (result.ok()) {
      EXPECT_TRUE(Gives(result, PlainAnswer(Plain::kCountsByKey, rows)));
      return false;
    }
    EXPECT_TRUE(absl::IsResourceExhausted(result.status())) << result.status();
    EXPECT_NE(result.status().message().find("262144"), std::string::npos) << result.status();
    return true;
  });
}

// A table of x from 0 on, with too many rows for a small call, and k, which is x % keys.
class ResidentThresholds : public ::testing::Test {
 protected:
  static constexpr int64_t kRows = 66'000;

  static void StoreWithKeys(uint64_t keys) {
    std::vector<int32_t> x(kRows);
    std::iota(x.begin(), x.end(), 0);
    std::vector<int32_t> k = x;
    for (int32_t& key : k) key %= static_cast<int32_t>(keys);
    Store(Roomy(), "counting", {ColumnView::Int4("x", x), ColumnView::Int4("k", k)});
  }

  void TearDown() override { EXPECT_TRUE(Roomy().DropTable("counting").ok()); }
};

// A task serves 32 calls, a pass 256 of one request, and 32 small calls get a program of their own.
TEST_F(ResidentThresholds, CallsOfAScan) {
  StoreWithKeys(1);
  for (const uint64_t calls : Around({2, 32, 64, 256})) {
    for (const uint64_t rows : {int64_t{300}, kRows}) {
      std::vector<int32_t> ends(calls);
      std::iota(ends.begin(), ends.end(), 1);
      Lines expected;
      for (const int32_t end : ends) expected.push_back(std::to_string(end * (end - 1) / 2));
      const auto result = Roomy().Aggregate({.sql = "SELECT sum(x) FROM counting WHERE x < $1",
                                             .calls = Calls{{ColumnView::Int4("", ends)},
                                                            std::vector<uint64_t>(calls, 0),
                                                            std::vector(calls, rows)}});
      EXPECT_TRUE(Gives(result, expected)) << calls << " calls on " << rows << " rows";
    }
  }
}

// The calls of a task have 640 words between them, and past 1024 a call shares no scan. These
// entries have two each.
TEST_F(ResidentThresholds, GroupsOfASharedScan) {
  for (const uint64_t keys : Around({64, 160, 320, 512})) {
    StoreWithKeys(keys);
    Lines expected;
    for (const uint64_t end : {kRows, kRows - 1}) {
      for (uint64_t k = 0; k < keys; ++k) {
        expected.push_back(std::to_string(k) + "|" + std::to_string((end - k + keys - 1) / keys));
      }
    }
    const auto result = Roomy().Aggregate(
        {.sql = "SELECT k, count(*) FROM counting WHERE x < $1 GROUP BY k",
         .calls = Calls{.parameters = {ColumnView::Int8("", {kRows, kRows - 1})}}});
    EXPECT_TRUE(Gives(result, expected)) << keys;
  }
}

// Eight values that need no constant are computed once for all the calls.
TEST_F(ResidentThresholds, ValuesThatCallsShare) {
  StoreWithKeys(2);
  for (const uint64_t values : Around({8})) {
    std::string sql = "SELECT 0";
    std::string value = "x";
    Lines expected = {"0", "0"};
    for (uint64_t i = 1; i <= values; ++i) {
      sql += ", sum(" + (value += " + k") + ") FILTER (WHERE x < $1)";
      expected[0] += "|" + std::to_string(1 + i);
      expected[1] += "|" + std::to_string(6 + 2 * i);
    }
    const auto result =
        Roomy().Aggregate({.sql = sql + " FROM counting",
                           .calls = Calls{.parameters = {ColumnView::Int4("", {2, 4})}}});
    EXPECT_TRUE(Gives(result, expected)) << sql;
  }
}

// Under a LIMIT, a selection reads 65,536 rows before it looks whether it has enough.
TEST_F(ResidentThresholds, RowsBeforeALimitIsChecked) {
  StoreWithKeys(1);
  for (const uint64_t first : Around({65'535})) {
    const std::string sql = "SELECT x FROM counting WHERE x + k >= " + std::to_string(first);
    EXPECT_TRUE(Gives(Roomy().Aggregate({.sql = sql + " LIMIT 2"}),
                      {std::to_string(first), std::to_string(first + 1)}));
  }
}

// The first million keys come again at the end.
TEST(TenMillionGroups, AreEachCountedOnce) {
  constexpr int32_t kGroups = 10'000'000;
  constexpr int32_t kRepeated = 1'000'000;
  std::vector<int32_t> keys(kGroups + kRepeated);
  std::iota(keys.begin(), keys.begin() + kGroups, 0);
  std::iota(keys.begin() + kGroups, keys.end(), 0);
  const auto result = Roomy().Aggregate(
      {.sql = "SELECT k, count(*) FROM t GROUP BY k", .columns = {ColumnView::Int4("k", keys)}});
  ASSERT_TRUE(result.ok()) << result.status();
  ASSERT_EQ(result->row_count(), kGroups);
  const ColumnView key_column = result->column(0);
  const ColumnView counts = result->column(1);
  std::vector<char> is_seen(kGroups);
  size_t wrong = 0;
  for (size_t row = 0; row < kGroups; ++row) {
    const int64_t key = key_column.GetInt(row);
    wrong += is_seen.at(key)++ != 0 || counts.GetInt(row) != (key < kRepeated ? 2 : 1) ? 1 : 0;
  }
  EXPECT_EQ(wrong, 0);
}

}  // namespace
}  // namespace gpuagg::test
