// Long segments with few groups, whose floats a CPU sums in kernels/operators/float_cache.cl. Short
// batches never use that cache, so they give the sums to expect. Partial states show every bit.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "tests/server/exec/servers.h"
#include "tests/server/exec/support/answers.h"

namespace gpuagg::test {
namespace {

constexpr size_t kRows = 40'000;
constexpr size_t kShortBatchRows = 1000;

struct Spread {
  int exponent = 0;  // of the first rows' greatest
  int exponents = 1;
  int drift = 0;  // of those, from the first row to the last
  bool has_rare_values = false;
};

Column RandomFloats(const char* name, const Spread& spread, std::mt19937_64& random) {
  using Limits = std::numeric_limits<double>;
  const std::vector rare = {Limits::denorm_min(), 1e-200, -1e30, Limits::infinity(), std::nan("")};
  Column column(name, TypeId::kFloat8);
  for (size_t row = 0; row < kRows; ++row) {
    const int exponent = spread.exponent - static_cast<int>(random() % spread.exponents) +
                         spread.drift * static_cast<int>(row) / static_cast<int>(kRows);
    const double value =
        std::ldexp(static_cast<double>(static_cast<int64_t>(random() | 1ULL << 62)), exponent - 63);
    if (spread.has_rare_values && random() % 10 == 0) {
      random() % 2 == 0 ? column.AppendNull() : column.AppendDouble(0);
    } else {
      const bool is_rare = spread.has_rare_values && random() % 2000 == 0;
      column.AppendDouble(is_rare ? rare[random() % rare.size()] : value);
    }
  }
  return column;
}

Result InBatches(const char* sql, const std::vector<ColumnView>& columns, size_t batch_rows,
                 bool partial_states) {
  const std::vector<Field> schema = {
      {"k", TypeId::kInt4}, {"x", TypeId::kFloat8}, {"y", TypeId::kFloat8}};
  Scan scan = Roomy().StartScan({.sql = sql, .schema = schema, .partial_states = partial_states});
  for (size_t first = 0; first < kRows; first += batch_rows) {
    std::vector<ColumnView> batch = columns;
    for (ColumnView& column : batch) column = column.Slice(first, batch_rows);
    EXPECT_TRUE(scan.Write(batch).ok());
  }
  return scan.Finish().value();
}

// The order of the groups may vary, so this sorts the bytes of their states.
std::string StatesOf(const char* sql, const std::vector<ColumnView>& columns, size_t batch_rows) {
  std::string states =
      InBatches(sql, columns, batch_rows, /*partial_states=*/true).partial_states().at(0);
  states.resize(states.size() - sizeof(uint64_t));  // the checksum
  std::ranges::sort(states);
  return states;
}

TEST(FloatCache, KeepsEveryBit) {
  std::mt19937_64 random(1);
  std::vector<int32_t> keys(kRows);
  for (int32_t& key : keys) key = static_cast<int32_t>(random() % 3);
  for (const Spread spread : {Spread{5, 4}, Spread{-9, 18, 0, true}, Spread{30, 41},
                              Spread{-20, 3, 60, true}, Spread{40, 3, -70}, Spread{-560, 5}}) {
    const Column x = RandomFloats("x", spread, random);
    const Column y = RandomFloats("y", spread, random);
    const std::vector<ColumnView> columns = {ColumnView::Int4("k", keys), x, y};
    for (const char* sql : {"SELECT corr(x, y) FROM t", "SELECT corr(x, y) FROM t GROUP BY k"}) {
      EXPECT_TRUE(StatesOf(sql, columns, kRows) == StatesOf(sql, columns, kShortBatchRows))
          << sql << ", from exponent " << spread.exponent;
    }
  }
}

// A table is sized by the plan's last run, so the second run's is small enough to be cached.
TEST(FloatCache, LeavesOutGroupsThatOverflowTheTable) {
  std::mt19937_64 random(1);
  const char* const sql = "SELECT k, sum(x), corr(y, x) FROM t GROUP BY k ORDER BY k";
  const Column x = RandomFloats("x", {5, 4}, random);
  const Column y = RandomFloats("y", {5, 4}, random);
  std::vector<int32_t> keys(kRows);
  for (int32_t& key : keys) key = static_cast<int32_t>(random() % 3) << 29;
  const std::vector<ColumnView> columns = {ColumnView::Int4("k", keys), x, y};
  const auto answer = [&](size_t batch_rows) {
    return LinesOf(InBatches(sql, columns, batch_rows, /*partial_states=*/false));
  };
  ASSERT_EQ(answer(kRows).size(), 3);
  for (size_t row = kRows / 8; row < kRows; row += 4) keys[row] = static_cast<int32_t>(random());
  const Lines of_one_batch = answer(kRows);
  EXPECT_GT(of_one_batch.size(), kRows / 5);
  EXPECT_TRUE(of_one_batch == answer(kShortBatchRows));
}

}  // namespace
}  // namespace gpuagg::test
