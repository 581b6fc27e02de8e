// FindRows() with zones, against the host's evaluation of the filters on every row.

#include "server/data/zones.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "server/scalar/value_text.h"
#include "tests/server/zones/tables.h"
#include "tests/support/data_types.h"

namespace gpuagg::engine {
namespace {

using ::testing::ElementsAre;

constexpr int64_t kDay = 86'400'000'000;
constexpr int64_t kNewYear = 20'089;  // 2025-01-01
constexpr int kValues = 300;

const Schema kSchema = {{"i", kInt4},
                        {"j", kInt2},
                        {"f", kFloat8},
                        {"r", kFloat4},
                        {"price", DataType::Numeric(10, 2)},
                        {"wide", DataType::Numeric(30, 1)},
                        {"d", kDate},
                        {"ts", kTimestamp},
                        {"b", kBool},
                        {"s", kText}};

// Every column ascends with `n`, which is below kValues.
Row RowOf(int64_t n) {
  return {Int128{2 * n - 100},      Int128{n / 10},
          (n - 50) / 4.0,           (n - 50) / 8.0,
          Int128{25 * n - 1000},    Int128{5 * n},
          Int128{kNewYear + 3 * n}, Int128{kNewYear * kDay + n * (kDay + kDay / 3)},
          Int128{n >= 200 ? 1 : 0}, absl::StrCat("s", 1000 + n)};
}

// The rows that pass the filters or fail in them.
std::vector<RowRange> NeededRows(const Call& call, const Repeats& rows) {
  std::vector<RowRange> needed;
  uint64_t first = 0;
  for (const Repeat& repeat : rows) {
    if (call.Needs(repeat.row)) {
      if (needed.empty() || needed.back().end() != first) needed.push_back({first, 0});
      needed.back().count += repeat.count;
    }
    first += repeat.count;
  }
  return needed;
}

// Also checks that they are in order, and that neighbours in a chunk are joined.
std::vector<RowRange> RangesOf(const std::vector<ChunkRows>& found) {
  std::vector<RowRange> ranges;
  for (const ChunkRows& rows : found) {
    const uint64_t first = rows.chunk->first_row + rows.first;
    EXPECT_TRUE(rows.count > 0 && rows.first + rows.count <= rows.chunk->rows);
    EXPECT_TRUE(ranges.empty() || first >= ranges.back().end() + (rows.first > 0 ? 1 : 0));
    if (ranges.empty() || ranges.back().end() != first) ranges.push_back({first, 0});
    ranges.back().count += rows.count;
  }
  return ranges;
}

bool Covers(const std::vector<RowRange>& ranges, RowRange rows) {
  return std::ranges::any_of(ranges, [&](RowRange range) {
    return range.first <= rows.first && rows.end() <= range.end();
  });
}

// Draws tables, and WHERE clauses with their parameters.
class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed) {}

  size_t Below(size_t end) { return random_() % end; }

  // Each column is sorted, reversed, in sorted runs or shuffled, and some have NULLs or extremes.
  Repeats Rows() {
    Repeats rows(kValues);
    for (Repeat& repeat : rows) repeat.count = 1 + Below(Below(4) == 0 ? 2500 : 300);
    for (size_t column = 0; column < kSchema.size(); ++column) {
      const size_t order = Below(5);
      const size_t nulls = Below(3) == 0 ? Below(kValues) : kValues;
      for (size_t i = 0; i < rows.size(); ++i) {
        const size_t places[] = {i, i, kValues - 1 - i, i * 7 % kValues, Below(kValues)};
        const bool is_null = i >= nulls && i < nulls + 20 && Below(8) != 0;
        rows[i].row.push_back(is_null ? Value() : RowOf(places[order])[column]);
      }
      for (size_t count = Below(3) == 0 ? 2 : 0; count > 0; --count) {
        rows[Below(kValues)].row[column] = Extreme(kSchema[column].type);
      }
    }
    return rows;
  }

  std::string Where() {
    parameters_.clear();
    std::string where = Test(2);
    while (Below(2) == 0) absl::StrAppend(&where, " AND ", Test(Below(3)));
    return where;
  }
  const std::vector<std::string>& parameters() const { return parameters_; }

 private:
  std::string Pick(const std::vector<std::string>& choices) {
    return choices[Below(choices.size())];
  }

  Value Extreme(DataType type) {
    if (type.is_text()) return std::string();
    if (type.is_float()) return std::array{-HUGE_VAL, HUGE_VAL, std::nan("")}[Below(3)];
    return Below(2) == 0 ? RangeOfType(type).least : RangeOfType(type).greatest;
  }

  // A value near those of the column, as a literal or a parameter.
  std::string Constant(size_t column, const std::string& type) {
    const Value value = RowOf(static_cast<int64_t>(Below(kValues + 20)) - 10)[column];
    const std::string text = Below(25) == 0 ? "NULL" : FormatValue(value, kSchema[column].type);
    if (Below(2) == 0) return absl::StrCat(text == "NULL" ? text : "'" + text + "'", "::", type);
    parameters_.push_back(text);
    return absl::StrCat("$", parameters_.size(), "::", type);
  }

  std::string Comparison() {
    struct Subject {
      const char* value;
      size_t column;  // whose values are like its own
      const char* type;
    };
    static constexpr Subject kSubjects[] = {{"i", 0, "int4"},
                                            {"i", 0, "int8"},
                                            {"i", 4, "numeric(10,2)"},
                                            {"i", 2, "float8"},
                                            {"i::int2", 0, "int2"},
                                            {"i * -3", 0, "int4"},
                                            {"i / 7", 1, "int4"},
                                            {"i + 2147483200", 0, "int4"},
                                            {"1000 / i", 0, "int4"},
                                            {"abs(i)", 0, "int4"},
                                            {"j", 1, "int2"},
                                            {"j::int8", 1, "int8"},
                                            {"f", 2, "float8"},
                                            {"r", 3, "float4"},
                                            {"r", 2, "float8"},
                                            {"price", 4, "numeric(10,2)"},
                                            {"price", 1, "int4"},
                                            {"round(price)", 1, "int4"},
                                            {"floor(price)", 4, "numeric(10,2)"},
                                            {"trunc(price)", 1, "int4"},
                                            {"wide", 5, "numeric(30,1)"},
                                            {"d", 6, "date"},
                                            {"d", 7, "timestamp"},
                                            {"d + 30", 6, "date"},
                                            {"d - date '2025-01-01'", 0, "int4"},
                                            {"extract(year FROM d) - 2020", 1, "int4"},
                                            {"extract(month FROM d)", 1, "int4"},
                                            {"ts", 7, "timestamp"},
                                            {"ts", 6, "date"},
                                            {"ts::date", 6, "date"},
                                            {"date_trunc('day', ts)", 6, "date"},
                                            {"date_trunc('month', ts)", 7, "timestamp"},
                                            {"date_trunc('week', d)", 7, "timestamp"},
                                            {"(ts + interval '5 hours')::date", 6, "date"},
                                            {"ts + interval '1 month'", 7, "timestamp"},
                                            {"s", 9, "text"},
                                            {"s", 9, "text"},
                                            {"upper(s)", 9, "text"}};
    const auto [value, column, type] = kSubjects[Below(std::size(kSubjects))];
    std::string test = Pick({"@ = #", "@ = #", "@ < #", "@ <= #", "@ > #", "# <= @", "@ <> #",
                             "@ BETWEEN # AND #", "@ NOT BETWEEN # AND #", "@ IN (#, #, #, #)",
                             "@ NOT IN (#, #)", "(@ = # OR @ > # OR @ = #)", "@ IS NULL",
                             "@ IS NOT NULL", "@ IS DISTINCT FROM #", "(@, j) > (#, 9)"});
    for (size_t at = test.find('#'); at != std::string::npos; at = test.find('#')) {
      test.replace(at, 1, Constant(column, type));
    }
    return absl::StrReplaceAll(test, {{"@", value}});
  }

  std::string Test(size_t depth) {
    const size_t choice = Below(depth == 0 ? 10 : 20);
    if (choice == 0) return Pick({"b", "NOT b"});
    if (choice < 10) return Comparison();
    const std::string first = Test(depth - 1);
    if (choice == 10) return absl::StrCat("NOT (", first, ")");
    if (choice == 11) return absl::StrCat("(", first, ") IS ", Pick({"TRUE", "NOT TRUE", "FALSE"}));
    if (choice == 12) {
      parameters_.push_back(Pick({"0", "1", "NULL"}));
      return absl::StrCat("(", first, Pick({" OR ", " AND "}), "1 / $", parameters_.size(),
                          "::int4 = 0)");
    }
    return absl::StrCat("(", first, choice < 17 ? " OR " : " AND ", Test(depth - 1), ")");
  }

  std::mt19937_64 random_;
  std::vector<std::string> parameters_;
};

TEST(Zones, NeverLoseARowThatPassesOrFails) {
  uint64_t all_rows = 0;
  uint64_t found_rows = 0;
  for (uint64_t seed = 1; seed <= 6; ++seed) {
    Generator generator(seed);
    // Chunks with no tree, with one of three levels, and so many that the table's has three.
    Tables tables({.chunk_rows = std::array<size_t, 3>{1000, 1500, 100'000}[seed % 3]});
    const Repeats rows = generator.Rows();
    const auto middle = rows.begin() + static_cast<ptrdiff_t>(generator.Below(kValues));
    ASSERT_TRUE(tables.Put(kSchema, {rows.begin(), middle}).ok());
    ASSERT_TRUE(tables.Put(kSchema, {middle, rows.end()}, table::PutMode::kAppend).ok());
    const uint64_t count = tables.Get()->source().rows;
    for (int query = 0; query < 250; ++query) {
      const std::string where = generator.Where();
      SCOPED_TRACE(absl::StrCat("seed ", seed, ": ", where, " with ",
                                absl::StrJoin(generator.parameters(), ", ")));
      Call call(tables.Get(), where, generator.parameters());
      if (generator.Below(3) != 0) call.Fit();
      RowRange within{0, count};
      if (generator.Below(4) == 0) {
        within.first = generator.Below(count);
        within.count = generator.Below(count - within.first + 1);
      }
      const std::vector<ChunkRows> found = call.Find(within);
      const std::vector<RowRange> ranges = RangesOf(found);
      for (const RowRange& range : ranges) ASSERT_TRUE(Covers({within}, range));
      for (const RowRange& needed : NeededRows(call, rows)) {
        const uint64_t first = std::max(needed.first, within.first);
        const uint64_t end = std::min(needed.end(), within.end());
        ASSERT_TRUE(first >= end || Covers(ranges, {first, end - first})) << "rows from " << first;
      }
      all_rows += within.count;
      found_rows += CountOf(found);
    }
  }
  EXPECT_LT(found_rows, all_rows * 3 / 4);
}

class SortedZones : public ::testing::Test {
 protected:
  static constexpr size_t kRepeats = 700;
  static constexpr uint64_t kRows = kValues * kRepeats;

  static const Repeats& Rows() {
    static const Repeats rows = [] {
      Repeats made;
      for (int n = 0; n < kValues; ++n) made.push_back({RowOf(n), kRepeats});
      for (int n = 120; n < 130; ++n) made[n].row[3] = Value();
      return made;
    }();
    return rows;
  }
  static table::VersionPointer Table() {
    static Tables tables({.chunk_rows = 70 * kZoneRows});
    [[maybe_unused]] static const absl::Status status = tables.Put(kSchema, Rows());
    return tables.Get();
  }

  // Expects exactly the zones that have a row which passes.
  static void ExpectTight(const std::string& where, const std::vector<std::string>& values = {}) {
    Call call(Table(), where, values);
    call.Fit();
    std::vector<RowRange> zones;
    for (const RowRange& rows : NeededRows(call, Rows())) {
      const uint64_t first = rows.first / kZoneRows * kZoneRows;
      if (zones.empty() || zones.back().end() < first) zones.push_back({first, 0});
      zones.back().count = std::min(RoundUp(rows.end(), kZoneRows), kRows) - zones.back().first;
    }
    EXPECT_EQ(RangesOf(call.Find()), zones) << where;
  }
};

TEST_F(SortedZones, AreTightForComparisons) {
  for (const char* where :
       {"i = 42", "i > 100 AND i <= 300", "i > 1000", "j = 7 AND i > 46", "j <> 7", "f < 1.3",
        "r >= 20", "price > 1.005 AND price < 7", "wide = 50", "b", "NOT b", "r IS NULL",
        "r IS NOT NULL", "(j, i) > (7, 46)", "(j, i) <= (20, 304)",
        "d >= '2026-01-01 12:00'::timestamp", "false"}) {
    ExpectTight(where);
  }
  ExpectTight("i >= $1 AND i < $2", {"10", "50"});
  ExpectTight("i = $1", {"NULL"});
}

TEST_F(SortedZones, AreTightForListsAndOrs) {
  for (const char* where :
       {"i IN (-100, 0, 2, 250, 498, NULL)", "i < 0 OR i > 400", "j = 3 OR f > 50 OR r IS NULL",
        "(j = 1 AND i > -70) OR (j = 20 AND i < 310)", "i NOT BETWEEN 0 AND 400",
        "NOT (j > 3 AND (f < 40 OR b))", "(j = 4) IS TRUE"}) {
    ExpectTight(where);
  }
  ExpectTight("i IN ($1, $2, $3, 20)", {"400", "NULL", "-8"});
  ExpectTight("price < $1::int4 OR i > $2::numeric(5,1)", {"2", "399.5"});
  ExpectTight("$1::int4 IS NULL OR j = $1", {"5"});
  ExpectTight("$1::int4 IS NULL OR j = $1", {"NULL"});
}

TEST_F(SortedZones, AreTightForEqualTexts) {
  for (const char* where :
       {"s = 's1042'", "s = 'absent'", "s IN ('s1007', 'absent', 's1250')", "s = 's1100' OR i = 0",
        "s IN ('s1007', 'absent')", "s IN ('s1250', 's1007') AND (s = 's1250' OR i = 0)",
        "s = 's1100' AND s LIKE '%0'"}) {
    ExpectTight(where);
  }
  std::string list = "'s1007'";
  for (int i = 0; i < 100; ++i) absl::StrAppend(&list, ", 'absent", i, "'");
  ExpectTight(absl::StrCat("s IN (", list, ")"));
  ExpectTight("s = $1", {"s1200"});
  ExpectTight("s IN ($1, $2)", {"s1200", "s1003"});
}

TEST_F(SortedZones, AreTightBesideOtherUsesOfAText) {
  ExpectTight("s = 's1042' AND s >= $1", {"s"});
  ExpectTight("s IN ('s1042', 's1200') AND coalesce(CASE WHEN b THEN 'x' END, s) <> 'y'");
  ExpectTight("lower(s) <> 'x' AND j IN (1, 2, 3, 4, 5, 6, 7, 8)");
  ExpectTight("upper(s) <> upper($1) AND ts::date = '2025-03-02'", {"x"});
  ExpectTight("extract(month FROM ts) > 0 AND extract(year FROM ts) = 2026");
}

TEST_F(SortedZones, AreTightUnderCastsAndMonotoneFunctions) {
  for (const char* where :
       {"j::int8 = 4", "i::numeric > 400.5", "i::float8 < 2.5", "r::float8 > 25", "i / 50 = 3",
        "i * -2 > 10", "ts::date = '2025-03-02'", "date_trunc('month', ts) = '2025-06-01'",
        "date_trunc('day', ts) IN ('2025-02-02', '2025-09-10')", "extract(year FROM d) = 2026",
        "(ts - interval '8 hours')::date >= '2026-01-01' AND j = 28", "d + 30 < '2025-06-01'"}) {
    ExpectTight(where);
  }
  ExpectTight("d::timestamp < $1::timestamp", {"2025-05-05 10:00"});
  ExpectTight("ts >= $1::timestamp - interval '30 days' AND ts < $1", {"2025-05-05"});
}

TEST_F(SortedZones, HideNoError) {
  const auto rows_read = [](const std::string& where, const std::vector<std::string>& values = {}) {
    Call call(Table(), where, values);
    call.Fit();
    return CountOf(call.Find());
  };
  EXPECT_LE(rows_read("i = 42 AND 10 / j > 1"), 2 * kZoneRows);
  EXPECT_EQ(rows_read("i = 42 OR 10 / j > 1"), kRows);
  EXPECT_LE(rows_read("i + 2147483000 = 2147483042"), 2 * kZoneRows);
  EXPECT_EQ(rows_read("i + 2147483200 = 2147483242"), kRows);
  EXPECT_LE(rows_read("i = 42 / $1", {"1"}), 2 * kZoneRows);
  EXPECT_EQ(rows_read("i = 42 / $1", {"0"}), kRows);
}

TEST(Zones, ThatAreScatteredGiveFewRanges) {
  // Every fourth zone has a 1, and every tenth lacks a 2.
  Repeats rows;
  for (int zone = 0; zone < 1000; ++zone) {
    rows.push_back({{Int128{zone % 4 == 0 ? 1 : 0}, Int128{zone % 10 == 0 ? 0 : 2}}, kZoneRows});
  }
  Tables tables;
  ASSERT_TRUE(tables.Put({{"a", kInt2}, {"b", kInt2}}, rows).ok());
  Call quarter(tables.Get(), "a = 1");
  EXPECT_EQ(CountOf(quarter.Find()), 250 * kZoneRows);
  EXPECT_THAT(quarter.RowsToRead(), ElementsAre(RowRange{0, 997 * kZoneRows}));
  // The search does not pay, and is given up.
  EXPECT_LT(Call(tables.Get(), "b = 2").Find().size(), 20);
}

}  // namespace
}  // namespace gpuagg::engine
