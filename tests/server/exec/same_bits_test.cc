// However its rows reach the server, and however the server cuts them up, a query has one answer.

#include <gtest/gtest.h>

#include <array>
#include <random>
#include <string>

#include "tests/server/exec/servers.h"
#include "tests/server/exec/support/ways.h"

namespace gpuagg::test {
namespace {

constexpr std::array kAggregates = {
    "count(*), count(f), sum(s), sum(id), sum(n), sum(m), avg(n), avg(m), avg(s)",
    "sum(f), avg(f), sum(r), sum(f * r) FILTER (WHERE b)",
    "min(n), max(f), min(r), max(m), min(d), max(ts), min(t), max(upper(u))",
    "var_pop(f), stddev_samp(f), var_samp(n), stddev_pop(m)",
    "corr(f, r), covar_samp(n, s), regr_slope(f, id), regr_intercept(m, s), regr_count(f, n)",
    "bool_and(b), bool_or(s > 95), bit_and(n), bit_or(s), bit_xor(n)",
    "count(DISTINCT t), count(DISTINCT s) FILTER (WHERE b), median(r), "
    "percentile_disc(0.3) WITHIN GROUP (ORDER BY t DESC)",
    "sum(CASE WHEN t LIKE '%1%' THEN m ELSE s END), sum(length(t)), count(*) FILTER (WHERE t < u)",
    "max(s::text), min((m + s)::text), count(*) FILTER (WHERE d::text < t OR f::text LIKE '%5'), "
    "sum(r::numeric)",
    "sum(ln(abs(s) + 0.5::float8)), max(exp(s / 9::float8)), sum(sqrt(id) ^ 0.3), "
    "sum(greatest(s, n) & 255), count(DISTINCT u || s % 11)",
};
constexpr std::array kKeys = {
    "k", "k", "t", "b, u", "k, t, s % 3", "date_trunc('month', d)", "f", "k || u || s % 3"};
constexpr std::array kFilters = {"", " WHERE s > -50", " WHERE u IN ('red', 'blue') OR n < 0"};
constexpr std::array kSelections = {
    "SELECT * FROM t WHERE s % 7 = 0",
    "SELECT id, lower(t), f + 1 FROM t WHERE b LIMIT 40 OFFSET 3",
    "SELECT id, t FROM t ORDER BY s DESC, u LIMIT 25",
};

struct Data {
  const char* name;
  Shape shape;
};

constexpr std::array kData = {
    Data{"Empty", {.rows = 0}},
    Data{"Few", {.rows = 37}},
    Data{"NoNulls", {.rows = 900, .keys = 40, .has_nulls = false}},
    Data{"HotKey", {.rows = 5000, .keys = 200, .has_hot_key = true}},
    Data{"AllDistinct", {.rows = 1500, .keys = 1500, .texts = 1500}},
    Data{"RareOutliers", {.rows = 3000, .keys = 12, .floats = Floats::kRareOutliers}},
    Data{"WideFloats", {.rows = 500, .keys = 30, .floats = Floats::kWide}},
    Data{"NonFinite", {.rows = 1000, .keys = 9, .floats = Floats::kNonFinite}},
};

// --gtest_random_seed tries other data, queries and cuts.
class SameBits : public ::testing::TestWithParam<Data> {
 protected:
  Rows RandomRows() {
    Shape shape = GetParam().shape;
    shape.seed = random_();
    return MakeRows(shape);
  }

  template <typename Choices>
  std::string AnyOf(const Choices& choices) {
    return choices[random_() % choices.size()];
  }

  void ExpectEveryWay(const std::string& sql, bool aggregates, const Lines& expected) {
    for (const Way& way : AllWays()) {
      if (way.needs_aggregates && !aggregates) continue;
      for (Client* client : {&Roomy(), &Cramped()}) {
        EXPECT_TRUE(Gives(way.ask(*client, {sql, rows_, table_}, random_), expected))
            << sql << "\n"
            << way.name << (client == &Cramped() ? ", on the cramped server" : "");
      }
    }
  }

  void ExpectAgreement(const std::string& sql, bool aggregates) {
    const auto first = Roomy().Aggregate({.sql = sql, .columns = table_.columns()});
    ASSERT_TRUE(first.ok()) << sql << "\n" << first.status();
    ASSERT_TRUE(first->row_count() > 0 || rows_.empty()) << sql;
    ExpectEveryWay(sql, aggregates, LinesOf(*first));
  }

  std::mt19937_64 random_{GetParam().shape.rows + GTEST_FLAG_GET(random_seed)};
  const Rows rows_ = RandomRows();
  const Table table_{rows_};
};

TEST_P(SameBits, AsAPlainComputation) {
  for (const Plain query :
       {Plain::kTotals, Plain::kTotalsByKey, Plain::kCountsByText, Plain::kSelection}) {
    ExpectEveryWay(FreshSql(query), query != Plain::kSelection, PlainAnswer(query, rows_));
  }
}

TEST_P(SameBits, WithoutKeys) {
  for (const std::string aggregates : kAggregates) {
    ExpectAgreement("SELECT " + aggregates + " FROM t" + AnyOf(kFilters), true);
  }
}

TEST_P(SameBits, WithKeys) {
  for (const std::string aggregates : kAggregates) {
    const std::string keys = AnyOf(kKeys);
    ExpectAgreement(
        "SELECT " + keys + ", " + aggregates + " FROM t" + AnyOf(kFilters) + " GROUP BY " + keys,
        true);
  }
  ExpectAgreement("SELECT DISTINCT u, b FROM t", true);
  ExpectAgreement("SELECT k % 12 || '' || s % 12, sum(f), median(s) FROM t GROUP BY 1", true);
  ExpectAgreement("SELECT k FROM t GROUP BY k HAVING max(s) > 0 ORDER BY count(*) LIMIT 5", true);
}

TEST_P(SameBits, InSelections) {
  for (const char* sql : kSelections) ExpectAgreement(sql, false);
}

INSTANTIATE_TEST_SUITE_P(Of, SameBits, ::testing::ValuesIn(kData),
                         [](const auto& info) { return info.param.name; });

TEST(SameBitsOfManyRows, AsAPlainComputation) {
  std::mt19937_64 random(GTEST_FLAG_GET(random_seed));
  const Rows rows = MakeRows(
      {.rows = 150'000, .keys = 3000, .has_hot_key = true, .floats = Floats::kRareOutliers});
  const Table table(rows);
  for (const Plain query : {Plain::kTotals, Plain::kTotalsByKey}) {
    const Lines expected = PlainAnswer(query, rows);
    for (const Way& way : AllWays()) {
      EXPECT_TRUE(Gives(way.ask(Roomy(), {FreshSql(query), rows, table}, random), expected))
          << way.name;
    }
  }
}

}  // namespace
}  // namespace gpuagg::test
