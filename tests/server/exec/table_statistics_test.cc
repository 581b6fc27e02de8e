// Answers that come from a resident table's statistics. The same rows, sent with the SQL, are
// scanned, and give the answers to expect.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "tests/server/exec/servers.h"
#include "tests/server/exec/support/ways.h"

namespace gpuagg::test {
namespace {

using ::testing::IsSupersetOf;

constexpr uint64_t kChunkRows = 35'003;

class TableStatistics : public ::testing::Test {
 protected:
  static Client& Stored() {
    static OwnServer server({"--chunk-rows=" + std::to_string(kChunkRows)});
    return server.client;
  }

  static const Table& Rows() {
    static const Table table(MakeRows({.rows = 3 * kChunkRows, .floats = Floats::kNonFinite}));
    return table;
  }

  // Checks the answer and the strategy that EXPLAIN names, and returns whether it took a launch.
  static bool Scans(const std::string& sql, const std::vector<ColumnView>& columns,
                    const std::optional<Calls>& calls = {}) {
    const auto sent = Stored().Aggregate({.sql = sql, .columns = columns, .calls = calls});
    const auto resident = Stored().Aggregate({.sql = sql, .calls = calls});
    EXPECT_GT(sent.value().execution().launches, 0) << sql;
    EXPECT_TRUE(Gives(resident, LinesOf(*sent))) << sql;
    const bool scans = resident.value().execution().launches > 0;
    const auto explained = Stored().Aggregate({.sql = "EXPLAIN " + sql, .calls = calls});
    EXPECT_EQ(LinesOf(explained.value())[0] != "Strategy: statistics", scans) << sql;
    return scans;
  }
};

TEST_F(TableStatistics, HoldCountsAndExtremesAndNoMore) {
  Store(Stored(), "t", Rows().columns());
  for (const std::string outputs :
       {"count(*)", "count(b), count(t), count(n), count(id)", "min(k), max(k), min(f), max(f)",
        "min(s), max(r), min(m), max(d), min(ts), max(ts) > min(ts), count(*) - count(f)"}) {
    EXPECT_FALSE(Scans("SELECT " + outputs + " FROM t", Rows().columns()));
  }
  EXPECT_FALSE(Scans("SELECT max(s) FROM t HAVING count(*) < 5", Rows().columns()));
  for (const char* sql : {"SELECT min(t) FROM t", "SELECT count(*), sum(s) FROM t",
                          "SELECT max(s + 1) FROM t", "SELECT count(*) FILTER (WHERE b) FROM t",
                          "SELECT count(*) FROM t WHERE b", "SELECT count(DISTINCT s) FROM t"}) {
    EXPECT_TRUE(Scans(sql, Rows().columns()));
  }
  EXPECT_THAT(LinesOf(Stored().Aggregate({.sql = "EXPLAIN ANALYZE SELECT max(s) FROM t"}).value()),
              IsSupersetOf({"Strategy: statistics", "  Rows to read: 0 of 105009",
                            "  Actual: 0 rows read, 105009 passed, 1 groups", "Launches: 0"}));
}

TEST_F(TableStatistics, ServeRangesOfWholeChunks) {
  Store(Stored(), "t", Rows().columns());
  const auto scans = [](const char* sql, uint64_t first, uint64_t count) {
    const std::vector starts = {first};
    const std::vector counts = {count};
    return Scans(sql, Rows().columns(), Calls{.row_starts = starts, .row_counts = counts});
  };
  EXPECT_FALSE(scans("SELECT min(id), count(n) FROM t", kChunkRows, 2 * kChunkRows));
  EXPECT_FALSE(scans("SELECT count(*), count(id) FROM t", 5, 2 * kChunkRows));
  EXPECT_TRUE(scans("SELECT min(id) FROM t", 5, 2 * kChunkRows));
  EXPECT_TRUE(scans("SELECT count(n) FROM t", 0, 2 * kChunkRows + 1));
}

TEST_F(TableStatistics, FollowAppendsAndReplacedRanges) {
  Store(Stored(), "t", Rows().Slice(0, 70'000));
  Store(Stored(), "t", Rows().Slice(70'000, 100), PutMode::kAppend);
  const std::string sql = "SELECT count(*), count(n), min(id), max(id), min(n) FROM t";
  EXPECT_FALSE(Scans(sql, Rows().Slice(0, 70'100)));
  Store(Stored(), "t", Rows().Slice(0, 0), PutMode::kReplaceRange,
        ValueRange{.column = "id", .end = "77"});
  EXPECT_FALSE(Scans(sql, Rows().Slice(77, 70'023)));
}

TEST_F(TableStatistics, LeaveNumericsOfTwoWordsToAScan) {
  std::vector<absl::int128> values(70'000, 5);
  values.back() = absl::MakeInt128(1, 0);
  Column nulls("y", TypeId::kInt4);
  for (size_t row = 0; row < values.size(); ++row) nulls.AppendNull();
  const std::vector<ColumnView> columns = {ColumnView::WideNumeric("x", 38, 2, values), nulls};
  Store(Stored(), "t", columns);
  EXPECT_FALSE(Scans("SELECT min(x), count(y), min(y), max(y) FROM t", columns));
  EXPECT_TRUE(Scans("SELECT max(x) FROM t", columns));
}

}  // namespace
}  // namespace gpuagg::test
