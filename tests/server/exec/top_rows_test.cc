// ORDER BY with LIMIT, on enough rows that the later steps run under a cutoff.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/server/exec/servers.h"
#include "tests/server/exec/support/ways.h"

namespace gpuagg::test {
namespace {

// Three steps, in chunks that are small enough to be skipped.
constexpr int32_t kRows = 210'000;
// More than a range leaves out and a LIMIT takes, together.
constexpr size_t kComparedRows = 4000;

Client& Chunked() {
  static OwnServer server({"--chunk-rows=20000", "--pool-bytes=64M"});
  return server.client;
}

using Rank = std::optional<int32_t>;

// Each sorts as the ranks do.
constexpr std::array kKeys = {"i", "f", "m", "d", "f * 2", "i / 3", "m + 1", "t::int"};
constexpr std::array kTextKeys = {"t", "substring(t, 2)", "(i + 6000000000000)::text"};

class RankedRows {
 public:
  template <typename RankOf>
  explicit RankedRows(RankOf rank_of, Client& client = Chunked()) {
    for (int32_t id = 0; id < kRows; ++id) ranks_.push_back(rank_of(id));
    const Rank greatest = *std::ranges::max_element(ranks_);
    for (int32_t id = 0; id < kRows; ++id) {
      columns_[0].AppendInt32(id);
      if (const Rank rank = ranks_[id]) {
        columns_[1].AppendInt64(*rank * int64_t{1'000'003} - 5'000'000'000);
        columns_[2].AppendDouble(rank == greatest ? std::nan("") : *rank / 3.0 - 100);
        columns_[3].AppendInt64(*rank - 7);
        columns_[4].AppendInt32(rank == greatest ? std::numeric_limits<int32_t>::max() : *rank);
        columns_[5].AppendText(std::to_string(*rank + 1'000'000));
      } else {
        for (size_t column = 1; column < columns_.size(); ++column) columns_[column].AppendNull();
      }
    }
    Store(client, "ranked", std::vector<ColumnView>(columns_.begin(), columns_.end()));
  }

  void ExpectEveryOrder() const {
    // So that each key meets different orders in different tests.
    size_t turn = ranks_[kRows / 2].value_or(0) % kKeys.size();
    for (const bool descending : {false, true}) {
      for (const bool nulls_first : {false, true}) {
        for (const bool last_id_wins : {false, true}) {
          const std::string order =
              absl::StrCat(descending ? " DESC" : "", nulls_first ? " NULLS FIRST" : " NULLS LAST",
                           last_id_wins ? ", id DESC" : "");
          const std::vector<int32_t> ids = FirstIds(descending, nulls_first, last_id_wins);
          ExpectOrder(kKeys[turn % kKeys.size()] + order, ids, 1, 0);
          ExpectOrder(kKeys[(turn + 3) % kKeys.size()] + order, ids, 40, 900);
          ExpectOrder(kTextKeys[turn++ % kTextKeys.size()] + order, ids, 3, 2);
        }
      }
    }
  }

 private:
  std::vector<int32_t> FirstIds(bool descending, bool nulls_first, bool last_id_wins) const {
    // One number for each row sorts many times faster than a tuple in an unoptimised test.
    std::vector<int64_t> keys(kRows);
    for (int32_t id = 0; id < kRows; ++id) {
      const Rank& rank = ranks_[id];
      const int64_t place =
          !rank ? (nulls_first ? 0 : 4 * kRows) : 2 * kRows + (descending ? -*rank : *rank);
      keys[id] = place * kRows + (last_id_wins ? kRows - 1 - id : id);
    }
    std::nth_element(keys.data(), keys.data() + kComparedRows, keys.data() + kRows);
    keys.resize(kComparedRows);
    std::ranges::sort(keys);
    std::vector<int32_t> ids;
    ids.reserve(keys.size());
    for (const int64_t key : keys) {
      ids.push_back(static_cast<int32_t>(last_id_wins ? kRows - 1 - key % kRows : key % kRows));
    }
    return ids;
  }

  void ExpectOrder(const std::string& order, const std::vector<int32_t>& ids, size_t limit,
                   size_t offset) const {
    const std::string sql = absl::StrCat("SELECT id FROM ranked ORDER BY ", order, " LIMIT ", limit,
                                         " OFFSET ", offset);
    const auto expected = [&](int32_t first, int32_t end) {
      Lines lines;
      for (auto id = ids.begin(); lines.size() < offset + limit; ++id) {
        if (*id >= first && *id < end) lines.push_back(std::to_string(*id));
      }
      return Lines(lines.end() - static_cast<ptrdiff_t>(limit), lines.end());
    };
    EXPECT_TRUE(Gives(Chunked().Aggregate({.sql = sql}), expected(0, kRows))) << sql;

    const std::vector<uint64_t> start = {1001};
    const std::vector<uint64_t> count = {kRows - 3003};
    const auto of_range =
        Chunked().Aggregate({.sql = sql, .calls = Calls{.row_starts = start, .row_counts = count}});
    EXPECT_TRUE(Gives(of_range, expected(1001, kRows - 2002))) << sql << ", on a range";
    EXPECT_TRUE(Gives(InBatches(sql), expected(0, kRows))) << sql << ", as a scan";
  }

  absl::StatusOr<Result> InBatches(const std::string& sql) const {
    constexpr size_t kBatchRows = kRows / 3;
    std::vector<Field> schema;
    schema.reserve(columns_.size());
    for (const ColumnView view : columns_)
      schema.push_back({std::string(view.name()), view.type()});
    Scan scan = Chunked().StartScan({.sql = sql, .schema = schema});
    for (size_t first = 0; first < kRows; first += kBatchRows) {
      std::vector<ColumnView> batch(columns_.begin(), columns_.end());
      for (ColumnView& view : batch) view = view.Slice(first, kBatchRows);
      scan.Write(batch).IgnoreError();
    }
    return scan.Finish();
  }

  std::vector<Rank> ranks_;
  std::vector<Column> columns_ = {{"id", TypeId::kInt4},  {"i", TypeId::kInt8},
                                  {"f", TypeId::kFloat8}, {"m", Type::Numeric(12, 2)},
                                  {"d", TypeId::kDate},   {"t", TypeId::kText}};
};

TEST(TopRows, OfRandomValues) {
  std::mt19937 random(1);
  RankedRows([&](int32_t) { return Rank(random() % 100'000); }).ExpectEveryOrder();
}

TEST(TopRows, OfFewValues) {
  std::mt19937 random(2);
  RankedRows([&](int32_t) { return Rank(random() % 3); }).ExpectEveryOrder();
}

// Runs of equal values straddle the steps.
TEST(TopRows, OfSortedValues) {
  for (const int32_t run : {7, 90'000}) {
    RankedRows([&](int32_t id) { return Rank(id / run); }).ExpectEveryOrder();
    RankedRows([&](int32_t id) { return Rank((kRows - id) / run); }).ExpectEveryOrder();
  }
}

TEST(TopRows, AmongNulls) {
  std::mt19937 random(3);
  for (const uint32_t nulls_in_1000 : {1, 300, 999}) {
    RankedRows([&](int32_t id) {
      return random() % 1000 < nulls_in_1000 ? Rank() : Rank(id / 64 + random() % 500);
    }).ExpectEveryOrder();
  }
  RankedRows([](int32_t id) { return id < 100'000 ? Rank() : Rank(id % 99); }).ExpectEveryOrder();
  RankedRows([](int32_t id) { return id > 100'000 ? Rank() : Rank(id % 99); }).ExpectEveryOrder();
}

// The first few strings of the dictionary are cached, and an append brings strings before them.
TEST(TopRows, ByTextFollowAnAppend) {
  OwnServer server({"--chunk-rows=20000", "--pool-bytes=64M", "--mask-scratch"});
  const auto rows_with = [](int32_t first_id, const std::string& last_text) {
    std::vector<Column> columns = {{"id", TypeId::kInt4}, {"t", TypeId::kText}};
    for (int32_t row = 0; row < kRows; ++row) {
      columns[0].AppendInt32(first_id + row);
      columns[1].AppendText(row + 1 < kRows ? absl::StrCat("m", 1000 + row % 1000) : last_text);
    }
    return columns;
  };
  const auto first_ids = [&](const char* order) {
    return server.client.Aggregate(
        {.sql = absl::StrCat("SELECT id FROM texts ORDER BY t ", order, " LIMIT 2")});
  };
  std::vector<Column> rows = rows_with(0, "z");
  Store(server.client, "texts", std::vector<ColumnView>(rows.begin(), rows.end()));
  EXPECT_TRUE(Gives(first_ids("ASC"), {"0", "1000"}));
  EXPECT_TRUE(Gives(first_ids("DESC"), {"209999", "999"}));

  rows = rows_with(kRows, "a");
  Store(server.client, "texts", std::vector<ColumnView>(rows.begin(), rows.end()),
        PutMode::kAppend);
  EXPECT_TRUE(Gives(first_ids("ASC"), {"419999", "0"}));
  EXPECT_TRUE(Gives(first_ids("DESC"), {"209999", "999"}));
}

TEST(TopRows, ARowThatCannotWinStillRaisesItsError) {
  const RankedRows rows([](int32_t id) { return Rank(id); });
  for (const char* sql :
       {"SELECT 1 / (id - 200000) FROM ranked ORDER BY i LIMIT 1",
        "SELECT id FROM ranked ORDER BY i, sqrt(199999 - id) LIMIT 1",
        "SELECT id FROM ranked ORDER BY id + 0 / (id - 200000) LIMIT 1",
        "SELECT id FROM ranked ORDER BY nullif(0, 0 / (id - 200000)) DESC LIMIT 1",
        "SELECT 1 / (t::int - 1200000) FROM ranked ORDER BY t LIMIT 1",
        "SELECT 1 / (id - 200000) FROM ranked WHERE i > 0 ORDER BY i LIMIT 1",
        "SELECT id FROM ranked WHERE i > 0 AND 1 / (id - 200000) < 9 ORDER BY i LIMIT 1",
        "SELECT id FROM ranked WHERE 1 / (id - 200000) < 9 ORDER BY i LIMIT 1"}) {
    const absl::Status status = Chunked().Aggregate({.sql = sql}).status();
    EXPECT_TRUE(absl::IsOutOfRange(status) || absl::IsInvalidArgument(status)) << sql << status;
  }
}

TEST(TopRows, OfASortedColumnComeFromOneEnd) {
  // A staged call has one launch, whatever it sorts by.
  OwnServer server({"--chunk-rows=20000", "--pool-bytes=64M", "--mask-scratch"});
  const RankedRows rows([](int32_t id) { return Rank(id); }, server.client);
  const auto launches = [&](const char* sql) {
    server.client.Aggregate({.sql = sql}).IgnoreError();  // which learns the table's size
    return server.client.Aggregate({.sql = sql}).value().execution().launches;
  };
  const auto of_every_step = launches("SELECT id FROM ranked ORDER BY abs(id) LIMIT 3");
  EXPECT_LT(2 * launches("SELECT id FROM ranked ORDER BY i LIMIT 3"), of_every_step);
  EXPECT_LT(2 * launches("SELECT id FROM ranked ORDER BY i DESC LIMIT 3"), of_every_step);
}

}  // namespace
}  // namespace gpuagg::test
