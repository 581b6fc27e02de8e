// HAVING, DISTINCT, ORDER BY, OFFSET and LIMIT, for groups and for plain selections.

#include <gtest/gtest.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <random>
#include <set>

#include "tests/server/result/fake_device.h"
#include "tests/server/result/query.h"

namespace gpuagg::engine::result_test {
namespace {

Expr Greater(const Expr& a, int b) { return {Op::kGreater, kBool, {a, Const(Int(b), kInt8)}}; }

// Texts share their first 8 bytes, and there are few values, so that ties abound.
Rows RandomRows(size_t count, std::mt19937_64& random) {
  const Row texts = {kNull, "", "a", "prefix--", "prefix--a", "prefix--b", "é"};
  const Row numbers = {kNull, Int(INT64_MIN), Int(-1), Int(0), Int(5), Int(INT64_MAX)};
  Rows rows;
  for (size_t i = 0; i < count; ++i) {
    rows.push_back({texts[random() % texts.size()], numbers[random() % numbers.size()],
                    static_cast<double>(random() % 9) - 4.5});
  }
  return rows;
}

// A sort key's column is its output's, as SelectRows() numbers the aggregates.
Rows Model(Rows rows, const Plan& plan, size_t limit, size_t offset) {
  std::set<Row> seen;
  if (plan.last_stage().distinct)
    std::erase_if(rows, [&](const Row& row) { return !seen.insert(row).second; });
  std::stable_sort(rows.begin(), rows.end(), [&](const Row& a, const Row& b) {
    for (const SortKey& key : plan.last_stage().order_by) {
      const Value& left = a[key.expr.index];
      const Value& right = b[key.expr.index];
      if (left == right) continue;
      if (IsNull(left) || IsNull(right)) return IsNull(left) == key.nulls_first;
      return (left < right) != key.descending;
    }
    return false;
  });
  rows.resize(std::min(rows.size(), offset + limit));
  rows.erase(rows.begin(), rows.begin() + static_cast<int>(std::min(rows.size(), offset)));
  return rows;
}

TEST(Clauses, ASelectionMatchesAStableSortWhetherOrNotRowsAreDropped) {
  const size_t sizes[] = {0, 1, 2, 10, 63, 64, 65, 127, 128, 129, 400};
  Accumulator accumulator;
  for (int seed = 0; seed < 150; ++seed) {
    std::mt19937_64 random(seed);
    Query query;
    query.SelectRows({Col(0, kText), Col(1, kInt8), Col(2, kFloat8)});
    query.plan.last_stage().distinct = random() % 3 == 0;
    for (size_t keys = random() % 3; keys > 0; --keys) {
      query.plan.last_stage().order_by.push_back(
          {query.plan.outputs[random() % 3].expr, random() % 2 == 0, random() % 2 == 0});
    }
    const size_t limit = sizes[random() % std::size(sizes)];
    const size_t offset = random() % 3 == 0 ? random() % 70 : 0;
    query.Limit(static_cast<int64_t>(limit), static_cast<int64_t>(offset));

    query.Start(accumulator);
    FakeDevice device(seed);
    Rows all;
    bool settled = false;
    for (int morsel = 0; morsel < 4; ++morsel) {
      const Rows rows = RandomRows(sizes[random() % (std::size(sizes) - 1)], random);
      if (!settled) {
        ASSERT_TRUE(device.Feed(query.plan, rows, accumulator, true, std::ssize(all)).ok());
        if (seed % 2 == 0) settled = accumulator.DropRowsPastLimit().value();
      }
      all.insert(all.end(), rows.begin(), rows.end());
    }
    EXPECT_EQ(Show(query.Finish(accumulator)), Show(Model(all, query.plan, limit, offset)))
        << "seed " << seed;
  }
}

TEST(Clauses, ASelectionWithoutOrderIsSettledByItsLastRow) {
  for (const bool distinct : {false, true}) {
    Query query;
    query.SelectRows({Col(0, kInt4)});
    query.plan.last_stage().distinct = distinct;
    query.Limit(2, 1);
    Accumulator accumulator;
    query.Start(accumulator);
    for (int row = 0; row < 4; ++row) {
      ASSERT_TRUE(FakeDevice(0).Feed(query.plan, {{Int(row)}}, accumulator, true, row).ok());
      EXPECT_EQ(accumulator.DropRowsPastLimit().value(), row >= 2) << distinct << row;
    }
  }
}

TEST(Clauses, ATopFewOfAStreamTakesBoundedMemory) {
  Query query;
  query.SelectRows({Col(0, kText)});
  query.OrderBy({{query.plan.outputs[0].expr, true}});
  query.Limit(2);
  query.limits.max_group_bytes = 4 * kKiB;
  Accumulator accumulator;
  query.Start(accumulator);
  for (int row = 1000; row < 2000; ++row) {
    ASSERT_TRUE(
        FakeDevice(0).Feed(query.plan, {{std::to_string(row)}}, accumulator, true, row).ok());
    ASSERT_FALSE(accumulator.DropRowsPastLimit().value());
  }
  EXPECT_EQ(Show(query.Finish(accumulator)), (Lines{"1999", "1998"}));
}

TEST(Clauses, TiesGoToTheLesserKeyAndSumsSortPast64Bits) {
  Query query;
  query.Output({query.Key(Col(0, kText))});
  query.OrderBy({{query.Sum(Col(1, kInt8)), true, true}});
  Rows rows = {
      {"small", Int(INT64_MAX)}, {"none", kNull}, {"big", Int(2)}, {"big", Int(INT64_MAX)}};
  for (const Value& key : Row{kNull, "b", "a"}) {
    rows.insert(rows.end(), {{key, Int(INT64_MAX)}, {key, Int(1)}});
  }
  EXPECT_EQ(query.Run(rows), (Lines{"none", "big", "a", "b", "NULL", "small"}));
}

TEST(Clauses, NanSortsAboveInfinity) {
  Query query;
  const Expr key = query.Key(Col(0, kFloat8));
  query.Output({key});
  query.OrderBy({{key, true, false}});
  EXPECT_EQ(query.Run({{HUGE_VAL}, {kNull}, {-1.0}, {std::nan("")}, {-2.0}}),
            (Lines{"nan", "inf", "-1", "-2", "NULL"}));
}

TEST(Clauses, DistinctComputedTexts) {
  Query query;
  const Expr lower{Op::kLower, kText, {query.Key(Col(0, kText))}};
  query.Output({lower});
  query.plan.last_stage().distinct = true;
  const Rows rows = {{"a"}, {"B"}, {"b"}, {kNull}};
  EXPECT_EQ(query.Run(rows), (Lines{"b", "a", "NULL"}));
  query.OrderBy({{lower}});
  EXPECT_EQ(query.Run(rows), (Lines{"a", "b", "NULL"}));
}

TEST(Clauses, GroupsThatAreLeftOutRaiseNothingFromTheOutputs) {
  Query query;
  const Expr key = query.Key(Col(0, kInt8));
  query.Output({{Op::kDivide, kInt8, {query.CountRows(), key}}, query.Sum(Col(1, kFloat8))});
  const Rows rows = {{Int(0), DBL_MAX}, {Int(0), DBL_MAX}, {Int(1), 2.0}, {kNull, 3.0}};
  EXPECT_TRUE(query.Run(rows)[0].starts_with("OUT_OF_RANGE"));
  query.plan.last_stage().filters = {Greater(key, 0)};
  EXPECT_EQ(query.Run(rows), Lines{"1|2"});
  query.plan.last_stage().filters.clear();
  query.OrderBy({{key, true}});
  query.Limit(1);
  EXPECT_EQ(query.Run(rows), Lines{"1|2"});
}

TEST(Clauses, TheErrorIsTheSameForAnyOrderOfGroups) {
  Query query;
  const Expr key = query.Key(Col(0, kInt8));
  query.plan.last_stage().filters = {
      Greater({Op::kDivide, kInt8, {Const(Int(INT64_MIN), kInt8), key}}, 0)};
  query.Output({key});
  Accumulator accumulator;
  for (const int first : {0, -1}) {
    query.Start(accumulator);
    for (const int value : {first, -1 - first}) {
      ASSERT_TRUE(FakeDevice(0).Feed(query.plan, {{Int(value)}}, accumulator).ok());
    }
    EXPECT_EQ(Show(query.Finish(accumulator)),
              Lines{"OUT_OF_RANGE: bigint out of range [gpuagg/sql_state='22003']"});
  }
}

TEST(Clauses, OddLimitsAndOffsets) {
  Query query;
  query.SelectRows({Col(0, kInt4)});
  query.plan.last_stage().limit = Param(0, kInt8);
  query.plan.last_stage().offset = Param(1, kInt8);
  const auto run = [&](const Value& limit, const Value& offset) {
    query.parameters = {limit, offset};
    return query.Run({{Int(7)}, {Int(3)}});
  };
  EXPECT_EQ(run(kNull, kNull), (Lines{"7", "3"}));
  EXPECT_EQ(run(Int(INT64_MAX), Int(1)), Lines{"3"});
  EXPECT_EQ(run(Int(INT64_MAX), Int(INT64_MAX)), Lines{});
  EXPECT_EQ(run(Int(-1), kNull),
            Lines{"INVALID_ARGUMENT: LIMIT must not be negative [gpuagg/sql_state='2201W']"});
  EXPECT_EQ(run(Int(-1), Int(-1)),
            Lines{"INVALID_ARGUMENT: OFFSET must not be negative [gpuagg/sql_state='2201X']"});
}

TEST(Clauses, OnlyASmallResultIsSortedUnasked) {
  Query query;
  query.Output({query.Key(Col(0, kInt8))});
  const EntryLayout layout{{{0, 32}}, {}, 1, 1};
  Accumulator accumulator;
  // The last is large enough for its records and index to be mapped, and to move as they grow.
  for (const size_t groups : {65535, 65536, 65537, 400000}) {
    std::vector<uint64_t> words(groups);
    for (size_t i = 0; i < groups; ++i) words[i] = kernels::kKeyWordUsed | (groups - 1 - i);
    query.Start(accumulator);
    ASSERT_TRUE(accumulator.Add(0, {&layout, words.data(), groups / 2, 1}, true).ok());
    ASSERT_TRUE(accumulator.Add(0, {&layout, words.data(), groups, 1}, false).ok());
    std::vector<Column> columns = query.EmptyColumns();
    ASSERT_TRUE(accumulator.Finish(columns).ok());
    ASSERT_EQ(columns[0].rows, groups);
    size_t misplaced = 0;
    for (size_t i = 0; i < groups; ++i) {
      if (ElementAt<uint64_t>(columns[0].values, i) != (groups <= 65536 ? i : groups - 1 - i)) {
        ++misplaced;
      }
    }
    EXPECT_EQ(misplaced, 0) << groups << " groups";
  }
}

TEST(Clauses, ALargeResultHasEveryRowOrElseTheErrorOfAnyColumn) {
  Query query;
  const Expr key = query.Key(Col(0, kInt8));
  const Expr count = query.CountRows();
  query.Output({key, count, key});
  const EntryLayout layout{{{1, 32, -5, 0}}, {{1}}, 1, 2};
  constexpr size_t kEntries = 90000;
  // Every ninth entry is unused, and the first has the NULL key.
  std::vector<uint64_t> words;
  Rows expected;
  for (size_t i = 0; i < kEntries; ++i) {
    const bool is_used = i % 9 != 8;
    words.push_back(is_used ? kernels::kKeyWordUsed | (i == 0 ? 1 : 2 * i) : 0);
    words.push_back(3 * i + 1);
    const Value value = i == 0 ? kNull : Int(Int128{i} - 5);
    if (is_used) expected.push_back({value, Int(3 * i + 1), value});
  }
  Accumulator accumulator;
  const auto run = [&](bool last_keys_are_new) {
    query.Start(accumulator);
    EXPECT_TRUE(accumulator.Add(0, {&layout, words.data(), kEntries / 2, 2}, true).ok());
    EXPECT_TRUE(
        accumulator.Add(0, {&layout, &words[kEntries], kEntries / 2, 2}, last_keys_are_new).ok());
    return query.Finish(accumulator);
  };
  for (const bool keys_are_new : {true, false}) {
    const absl::StatusOr<Rows> rows = run(keys_are_new);
    EXPECT_TRUE(rows.ok() && *rows == expected) << keys_are_new;
  }
  words[2 * 70000 + 1] = UINT64_MAX;
  EXPECT_EQ(run(true).status().code(), absl::StatusCode::kOutOfRange);
}

TEST(Clauses, ALargeResultOfTextKeepsItsOrderAndItsLimit) {
  Query query;
  query.SelectRows({Col(0, kText), Col(1, kInt4)});
  Rows rows;
  for (int i = 0; i < 40000; ++i) rows.push_back({i % 7 == 3 ? kNull : std::to_string(i), Int(i)});
  Accumulator accumulator;
  const auto run = [&](size_t max_result_bytes) {
    query.limits.max_result_bytes = max_result_bytes;
    query.Start(accumulator);
    EXPECT_TRUE(FakeDevice(0).Feed(query.plan, rows, accumulator, true).ok());
    return query.Finish(accumulator);
  };
  EXPECT_TRUE(run(kMiB).value_or(Rows()) == rows);
  // Room for the offsets and the numbers, and for half the text.
  EXPECT_EQ(run(400 * kKiB).status().code(), absl::StatusCode::kResourceExhausted);
}

TEST(Clauses, TheResultLimitCountsEarlierCallsAndAFailureAppendsNothing) {
  Query query;
  query.SelectRows({Col(0, kInt4), Col(1, kText)});
  const Rows rows = {{kNull, "abc"}, {Int(2), kNull}};
  // A call adds 8 + 1 bytes to one column and 8 + 1 + 3 to the other, which starts with 4.
  for (const size_t limit : {45, 46, 47}) {
    query.limits.max_result_bytes = limit;
    Accumulator accumulator;
    query.Start(accumulator);
    ASSERT_TRUE(FakeDevice(0).Feed(query.plan, rows, accumulator).ok());
    std::vector<Column> columns = query.EmptyColumns();
    ASSERT_TRUE(accumulator.Finish(columns).ok());
    const absl::Status second = accumulator.Finish(columns);
    EXPECT_EQ(second.code(),
              limit < 46 ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kOk);
    EXPECT_EQ(Show(RowsOf(columns)),
              Show(limit < 46 ? rows : Rows{rows[0], rows[1], rows[0], rows[1]}));
  }
}

}  // namespace
}  // namespace gpuagg::engine::result_test
