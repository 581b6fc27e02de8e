// Numerics of more than one word on many rows, where tables fill and work-groups meet.

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "tests/server/exec/servers.h"
#include "tests/server/exec/support/ways.h"

namespace gpuagg::test {
namespace {

std::string Text(absl::int128 number) { return (std::ostringstream() << number).str(); }

struct WideRows {
  std::vector<int32_t> keys;
  std::vector<absl::int128> values;

  std::vector<ColumnView> Columns() const {
    return {ColumnView::Int4("k", keys), ColumnView::WideNumeric("x", 38, 0, values)};
  }

  // Of SELECT k, min(x), max(x), sum(x), count(DISTINCT x) GROUP BY k.
  Lines Answer() const {
    std::map<int32_t, std::multiset<absl::int128>> groups;
    for (size_t row = 0; row < keys.size(); ++row) groups[keys[row]].insert(values[row]);
    Lines lines;
    for (const auto& [key, members] : groups) {
      absl::int128 sum = 0;
      for (const absl::int128 member : members) sum += member;
      lines.push_back(Text(key) + "|" + Text(*members.begin()) + "|" + Text(*members.rbegin()) +
                      "|" + Text(sum) + "|" +
                      Text(std::set(members.begin(), members.end()).size()));
    }
    return lines;
  }
};

enum class Order : uint8_t { kRandom, kAscending, kNearTheEndsOfAWord };

WideRows MakeWideRows(size_t count, int32_t key_count, Order order) {
  std::mt19937_64 random(count);
  WideRows rows;
  for (size_t row = 0; row < count; ++row) {
    rows.keys.push_back(static_cast<int32_t>(random() % key_count));
    const absl::int128 wide = absl::MakeInt128(static_cast<int64_t>(random()) >> 24, random());
    const absl::int128 end = random() % 2 == 0 ? INT64_MIN : INT64_MAX;
    rows.values.push_back(order == Order::kNearTheEndsOfAWord ? end + random() % 5 - 2
                                                              : wide >> random() % 3 * 45);
  }
  if (order == Order::kAscending) std::ranges::sort(rows.values);
  return rows;
}

void ExpectAnswers(Client& client, const WideRows& rows) {
  const std::string sql = "SELECT k, min(x), max(x), sum(x), count(DISTINCT x) FROM t GROUP BY k";
  EXPECT_TRUE(Gives(client.Aggregate({.sql = sql, .columns = rows.Columns()}), rows.Answer()));
  Store(client, "t", rows.Columns());
  EXPECT_TRUE(Gives(client.Aggregate({.sql = sql}), rows.Answer()));

  // Over 1 it is the same number, with no fixed scale.
  const auto [least, greatest] = std::ranges::minmax(rows.values);
  EXPECT_TRUE(Gives(client.Aggregate({.sql = "SELECT round(min(x / 1)), round(max(x / 1)) FROM t"}),
                    {Text(least) + "|" + Text(greatest)}));
  EXPECT_TRUE(Gives(client.Aggregate({.sql = "SELECT x FROM t ORDER BY x / 1 DESC LIMIT 1"}),
                    {Text(greatest)}));
}

TEST(WideNumerics, HaveTheirExtremesInAnyOrderOfRows) {
  for (const Order order : {Order::kRandom, Order::kAscending, Order::kNearTheEndsOfAWord}) {
    for (const int32_t keys : {1, 300, 40'000}) {
      ExpectAnswers(Roomy(), MakeWideRows(70'000, keys, order));
    }
  }
}

TEST(WideNumerics, OutgrowASmallGroupBuffer) {
  for (const Order order : {Order::kRandom, Order::kAscending}) {
    for (const int32_t keys : {1, 900}) ExpectAnswers(Cramped(), MakeWideRows(1500, keys, order));
  }
}

TEST(WideNumerics, AreRefusedPastTheirPrecision) {
  const std::vector<absl::int128> values = {1, absl::MakeInt128(6, 0)};
  const std::vector columns = {ColumnView::WideNumeric("x", 20, 0, values)};
  const std::vector parameters = {columns[0].Slice(1, 1)};
  const std::vector rows = {columns[0].Slice(0, 1)};
  for (const absl::Status& status :
       {Roomy()
            .Aggregate({.sql = "SELECT floor(x / 1e19) FROM t GROUP BY 1", .columns = columns})
            .status(),
        Roomy()
            .Aggregate({.sql = "SELECT sum(x + $1) FROM t",
     .columns = rows,
     .calls = Calls{.parameters = parameters}})
            .status()}) {
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
    EXPECT_NE(status.message().find("numeric(20,0)"), std::string::npos) << status;
  }
}

}  // namespace
}  // namespace gpuagg::test
