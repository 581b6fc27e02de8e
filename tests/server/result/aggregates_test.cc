// Groups and their states: merging, counts of values, plain calls and the limit on memory.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "server/result/plain_calls.h"
#include "tests/server/result/fake_device.h"
#include "tests/server/result/query.h"

namespace gpuagg::engine::result_test {
namespace {

using enum AggregateKind;

TEST(Aggregates, AKeylessScanHasOneGroupEvenWithoutEntries) {
  Query query;
  query.Output({query.CountRows(), query.Sum(Col(0, kInt4)),
                query.Of(StateKind::kMin, Col(1, kText)), query.CountDistinct(Col(0, kInt4)),
                query.Percentile(kPercentileDisc, Col(1, kText), Const(0.5, kFloat8))});
  EXPECT_EQ(query.Run({}), Lines{"0|NULL|NULL|0|NULL"});
  EXPECT_EQ(query.Run({{kNull, kNull}}), Lines{"1|NULL|NULL|0|NULL"});

  Query stateless;
  stateless.Output({Const(Int(7), kInt4)});
  EXPECT_EQ(stateless.Run({}), Lines{"7"});
}

TEST(Aggregates, OneWordStatesOfEachWidth) {
  Query query;
  for (const Expr& x : {Col(0, kBool), Col(1, kInt2)}) {
    query.Output({query.Of(StateKind::kBitAnd, x), query.Of(StateKind::kBitOr, x)});
  }
  query.Output({query.Of(StateKind::kBitXor, Col(1, kInt2))});
  for (const Expr& x : {Col(2, kFloat4), Col(3, kInt8), Col(4, kText)}) {
    query.Output({query.Of(StateKind::kMin, x), query.Of(StateKind::kMax, x)});
  }
  Accumulator accumulator;
  query.Start(accumulator);
  FakeDevice device(1);
  for (const Row& row : Rows{{Int(1), Int(12), -0.5, Int(INT64_MAX), "é"},
                             {kNull, kNull, kNull, kNull, kNull},
                             {Int(0), Int(-6), std::nan(""), Int(INT64_MAX), ""},
                             {Int(1), Int(10), 2.0, kNull, "z"}}) {
    ASSERT_TRUE(device.Feed(query.plan, {row}, accumulator).ok());
  }
  EXPECT_EQ(Show(query.Finish(accumulator)),
            Lines{"0|1|8|-2|-4|-0.5|nan|9223372036854775807|9223372036854775807||é"});
}

TEST(Aggregates, NoKeyIsReserved) {
  Query query;
  query.Output({query.Key(Col(0, kInt8)), query.Key(Col(1, kText)), query.CountRows()});
  EXPECT_EQ(query.Run({{kNull, ""},
                       {Int(0), kNull},
                       {Int(INT64_MAX), "a"},
                       {Int(0), ""},
                       {kNull, kNull},
                       {Int(INT64_MIN), "a"},
                       {Int(0), kNull}}),
            (Lines{"-9223372036854775808|a|1", "0||1", "0|NULL|2", "9223372036854775807|a|1",
                   "NULL||1", "NULL|NULL|1"}));
}

// The counts straddle a word of NULL bits.
TEST(Aggregates, ManyKeysAndAValue) {
  for (const int keys : {8, 63, 64, 65}) {
    Query query;
    for (int i = 0; i < keys; ++i) query.Key(Col(i, kInt4));
    query.Output({query.CountDistinct(Col(keys, kText))});
    Rows rows(3, Row(keys + 1, Int(0)));
    rows[0].back() = rows[2].back() = "a";
    rows[1].back() = "b";
    rows[2][keys - 1] = kNull;
    EXPECT_EQ(query.Run(rows), (Lines{"2", "1"})) << keys;
  }
}

// The sizes straddle a batch of keys, a batch of cells and the first growths of the index.
TEST(Aggregates, MorselsMergeLikeAMap) {
  Query query;
  const Expr x = Col(2, kInt4);
  query.Output({query.Key(Col(0, kInt8)), query.Key(Col(1, kText)), query.Sum(x),
                query.Of(StateKind::kMax, x), query.CountDistinct(x)});
  Accumulator accumulator;
  for (const int groups : {1, 10, 11, 21, 22, 63, 64, 65, 127, 128, 129, 700}) {
    std::mt19937_64 random(groups);
    FakeDevice device(groups);
    std::map<Row, std::multiset<int64_t>> model;
    query.Start(accumulator);
    for (int morsel = 0; morsel < 3; ++morsel) {
      Rows rows;
      for (int i = 0; i < groups; ++i) {
        const int group = morsel == 0 ? i : static_cast<int>(random() % (2UL * groups));
        const int64_t value = static_cast<int64_t>(random() % 5) - 2;
        const Row key = {Int(Int128{group / 3} << 40), std::string(group % 3, 'k')};
        model[key].insert(value);
        rows.push_back({key[0], key[1], Int(value)});
      }
      ASSERT_TRUE(device.Feed(query.plan, rows, accumulator, morsel == 0).ok());
    }
    Rows expected;
    for (const auto& [key, values] : model) {
      expected.push_back({key[0], key[1], Int(std::accumulate(values.begin(), values.end(), 0L)),
                          Int(*values.rbegin()),
                          Int(std::set(values.begin(), values.end()).size())});
    }
    EXPECT_EQ(Show(query.Finish(accumulator)), Show(expected)) << groups << " groups";
  }
}

TEST(Aggregates, IntegerSumsCheckTheirRange) {
  const auto finish = [](DataType type, Int128 sum) {
    Query query;
    query.Output({query.Sum(Col(0, type))});
    const EntryLayout layout{{}, {{0}, {1, 3}}, 0, 4};
    const uint64_t words[] = {1, static_cast<uint32_t>(sum), static_cast<uint32_t>(sum >> 32),
                              static_cast<uint64_t>(sum >> 64)};
    Accumulator accumulator;
    query.Start(accumulator);
    EXPECT_TRUE(accumulator.Add(0, {&layout, words, 1, 4}, false).ok());
    return Show(query.Finish(accumulator))[0];
  };
  EXPECT_EQ(finish(kInt4, INT64_MAX), "9223372036854775807");
  EXPECT_EQ(finish(kInt4, INT64_MIN), "-9223372036854775808");
  EXPECT_EQ(finish(kInt4, Int128{INT64_MAX} + 1), "OUT_OF_RANGE: bigint out of range");
  EXPECT_EQ(finish(kInt4, Int128{INT64_MIN} - 1), "OUT_OF_RANGE: bigint out of range");
  EXPECT_EQ(finish(kInt8, PowerOfTen(38) - 1), std::string(38, '9'));
  EXPECT_EQ(finish(kInt8, 1 - PowerOfTen(38)), "-" + std::string(38, '9'));
  EXPECT_EQ(finish(kInt8, PowerOfTen(38)), "OUT_OF_RANGE: numeric field overflow");
  EXPECT_EQ(finish(kInt8, -PowerOfTen(38)), "OUT_OF_RANGE: numeric field overflow");
}

TEST(Aggregates, StatesThatShareWordsShareOutliers) {
  Query query;
  query.Output({query.Sum(Col(0, kFloat8)), query.Sum(Col(1, kFloat8))});
  const EntryLayout layout{{}, {{0}, {1, 1, -4}, {0}, {1, 1, -4}}, 0, 3};
  const uint64_t entry[] = {2, 8, 0};
  const uint64_t outlier[] = {1, static_cast<uint64_t>(ToOrdered(0x1p40)), 0};
  Accumulator accumulator;
  query.Start(accumulator);
  ASSERT_TRUE(accumulator.Add(0, {&layout, entry, 1, 3}, false).ok());
  ASSERT_TRUE(accumulator.AddOutliers({&layout, outlier, 1, 3}).ok());
  EXPECT_EQ(Show(query.Finish(accumulator)), Lines{"1099511627776.5|1099511627776.5"});
}

TEST(Percentiles, MatchASortedList) {
  for (int seed = 0; seed < 200; ++seed) {
    std::mt19937_64 random(seed);
    const bool descending = seed % 2 == 0;
    const double fraction = static_cast<double>(random() % 21) / 20;
    std::vector<double> values(1 + random() % 40);
    Rows rows = {{kNull}};
    for (double& value : values) {
      value = static_cast<double>(random() % 15) / 7 - 1;
      rows.push_back({value});
    }
    std::ranges::sort(values);
    if (descending) std::ranges::reverse(values);
    const auto n = static_cast<double>(values.size());
    double whole = 0;
    const double part = std::modf(fraction * (n - 1), &whole);
    const double* low = &values[static_cast<size_t>(whole)];
    size_t first_past = 0;
    while (static_cast<double>(first_past + 1) < fraction * n) ++first_past;

    Query query;
    for (const AggregateKind kind : {kPercentileCont, kPercentileDisc}) {
      query.Output({query.Percentile(kind, Col(0, kFloat8), Const(fraction, kFloat8), descending)});
    }
    EXPECT_EQ(
        query.Run(rows),
        Show(Rows{{part == 0 ? low[0] : low[0] + part * (low[1] - low[0]), values[first_past]}}))
        << "seed " << seed;
  }
}

// The answers are PostgreSQL 15's.
TEST(Percentiles, OddFractionsAndValues) {
  Query query;
  query.Output({query.Percentile(kPercentileCont, Col(0, kFloat8), Param(0, kFloat8))});
  const auto run = [&](const Value& fraction, const Rows& rows) {
    query.parameters = {fraction};
    return query.Run(rows)[0];
  };
  EXPECT_EQ(run(kNull, {{1.0}}), "NULL");
  EXPECT_EQ(run(0.5, {{1e308}, {-1e308}}), "inf");
  EXPECT_EQ(run(0.5, {{HUGE_VAL}, {HUGE_VAL}}), "nan");
  EXPECT_EQ(run(2.0, {}), "OUT_OF_RANGE: percentile value 2 is not between 0 and 1");
  EXPECT_EQ(run(-0.1234567891, {{1.0}}),
            "OUT_OF_RANGE: percentile value -0.123457 is not between 0 and 1");
  EXPECT_EQ(run(std::nan(""), {{1.0}}),
            "OUT_OF_RANGE: percentile value NaN is not between 0 and 1");
}

TEST(Percentiles, OfTextByGroup) {
  Query query;
  query.Output({query.Key(Col(0, kInt4)),
                query.Percentile(kPercentileDisc, Col(1, kText), Const(0.5, kFloat8)),
                query.CountDistinct(Col(1, kText))});
  EXPECT_EQ(query.Run({{Int(1), "z"}, {kNull, "q"}, {Int(1), "a"}, {Int(2), kNull}, {Int(1), "z"}}),
            (Lines{"1|z|2", "2|NULL|0", "NULL|q|1"}));
}

TEST(GroupMemory, TheLimitIsExactAndForgetsEarlierCalls) {
  Query query;
  query.Output({query.Key(Col(0, kInt4)), query.CountRows()});
  const Rows rows = {{Int(1)}, {Int(2)}, {Int(3)}};
  Accumulator accumulator;
  const auto add = [&](size_t limit) {
    query.limits.max_group_bytes = limit;
    query.Start(accumulator);
    return FakeDevice(0).Feed(query.plan, rows, accumulator, true).ToString();
  };
  EXPECT_EQ(add(73), "OK");
  EXPECT_EQ(
      add(71),
      "RESOURCE_EXHAUSTED: the query's groups need more than max_group_bytes, which is 71 bytes");
  EXPECT_EQ(add(72), "OK");
}

TEST(GroupMemory, EveryLimitGivesTheAnswerOrARefusal) {
  Query query;
  const Expr key = query.Key(Col(0, kText));
  query.Output({{Op::kUpper, kText, {key}},
                query.Sum(Col(1, kFloat8)),
                query.Of(StateKind::kMax, Col(0, kText)),
                query.Percentile(kPercentileDisc, Col(1, kFloat8), Const(1.0, kFloat8))});
  query.plan.last_stage().distinct = true;
  const Rows rows = {{"a", 1e300}, {"a", 1e-300}, {"b", 1.0}};
  Lines answer;
  size_t limit = 0;
  do {
    query.limits.max_group_bytes = limit += 8;
    answer = query.Run(rows);
  } while (answer.at(0).starts_with("RESOURCE_EXHAUSTED"));
  EXPECT_GT(limit, 8);
  EXPECT_EQ(answer, (Lines{"A|1e+300|a|1e+300", "B|1|b|1"}));
}

TEST(GroupMemory, ValuesCountButOutliersAndReplacedTextsDoNot) {
  Query query;
  query.limits.max_group_bytes = 32 * kKiB;
  query.Key(Col(0, kInt4));
  query.Output({query.Sum(Col(1, kFloat8)), query.Of(StateKind::kMax, Col(2, kText))});
  Accumulator accumulator;
  query.Start(accumulator);
  FakeDevice device(0);
  Rows rows;
  for (int i = 0; i < 300; ++i) rows.push_back({Int(i), 1.5, kNull});
  ASSERT_TRUE(device.Feed(query.plan, rows, accumulator).ok());
  for (int i = 1; i <= 500; ++i) {
    const Row row = {Int(0), i % 2 == 0 ? 1e300 : 1e-300, std::string(i, 'x')};
    ASSERT_TRUE(device.Feed(query.plan, {row}, accumulator).ok()) << i;
  }

  Query distinct;
  distinct.Output({distinct.CountDistinct(Col(0, kInt4))});
  distinct.limits.max_group_bytes = 4 * kKiB;
  EXPECT_TRUE(distinct.Run(rows)[0].starts_with("RESOURCE_EXHAUSTED"));
}

class PlainCalls : public testing::Test {
 protected:
  PlainCalls() {
    query_.Output({query_.CountRows(), query_.Of(StateKind::kMax, Col(1, kText)),
                   query_.Sum(Col(0, kFloat8))});
  }

  // Call i has i % 3 rows, and the sum i / 2.
  Entries MakeEntries(size_t calls) {
    words_.clear();
    expected_.clear();
    for (uint64_t i = 0; i < calls; ++i) {
      const bool empty = i % 3 == 0;
      words_.insert(words_.end(),
                    {i % 3, empty ? 0 : (i % 2) ^ StateMask(StateKind::kMax), 8 * i, 0, 0});
      expected_.push_back({Int(i % 3), empty ? kNull : std::string{texts_[i % 2]},
                           empty ? kNull : static_cast<double>(i) / 2});
    }
    return {&layout_, words_.data(), calls, 5, {&domain_, 1}};
  }

  Query query_;
  EntryLayout layout_{{}, {{0}, {0}, {.word = 1, .domain = 0}, {0}, {2, 1, -4}}, 0, 4};
  const std::vector<absl::string_view> texts_ = {"even", "odd"};
  const Texts domain_{{texts_}};
  std::vector<uint64_t> words_;
  Rows expected_;
};

TEST_F(PlainCalls, NeedBareAggregatesAndNoClauses) {
  EXPECT_TRUE(HasPlainCalls(query_.plan));
  std::vector<Query> others(6, query_);
  others[0].Key(Col(1, kText));
  others[1].CountDistinct(Col(1, kText));
  others[2].Output({Const(Int(1), kInt4)});
  others[3].Limit(1);
  others[4].plan.last_stage().filters = {Const(Int(1), kBool)};
  others[5].OrderBy({{Param(0, kInt4)}});
  for (const Query& other : others) EXPECT_FALSE(HasPlainCalls(other.plan));
}

TEST_F(PlainCalls, GiveARowEach) {
  for (const size_t calls : {0, 1, 127, 128, 129, 300}) {
    std::vector<Column> columns = query_.EmptyColumns();
    EXPECT_EQ(FinishPlainCalls(query_.plan, MakeEntries(calls), columns), calls);
    EXPECT_EQ(Show(RowsOf(columns)), Show(expected_));
  }
}

TEST_F(PlainCalls, StopBeforeAnError) {
  for (const size_t bad : {1, 127, 128, 130}) {
    const Entries entries = MakeEntries(200);
    words_[5 * bad + 2] = INT64_MAX;
    layout_.states.back().low_exponent = 988;
    expected_.resize(bad);
    for (Row& row : expected_) {
      if (auto* sum = std::get_if<double>(&row[2])) *sum *= 0x1p992;
    }
    std::vector<Column> columns = query_.EmptyColumns();
    EXPECT_EQ(FinishPlainCalls(query_.plan, entries, columns), bad);
    EXPECT_EQ(Show(RowsOf(columns)), Show(expected_));
  }
}

TEST_F(PlainCalls, StayWithinTheResultLimit) {
  for (size_t limit = 100; limit < 8000; limit += 97) {
    std::vector<Column> columns = query_.EmptyColumns();
    expected_.resize(FinishPlainCalls(query_.plan, MakeEntries(400), columns, limit));
    EXPECT_EQ(Show(RowsOf(columns)), Show(expected_));
    EXPECT_LE(columns[0].bytes() + columns[1].bytes() + columns[2].bytes(), limit);
  }
}

}  // namespace
}  // namespace gpuagg::engine::result_test
