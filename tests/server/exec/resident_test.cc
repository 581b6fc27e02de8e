// Resident tables that are large enough for scans to be shared, chunks to be skipped and kernels to
// be specialized. The same rows, sent with the request, give the answers to expect.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <limits>
#include <map>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tests/server/exec/servers.h"
#include "tests/server/exec/support/ways.h"

namespace gpuagg::test {
namespace {

constexpr size_t kRows = 66'000;
constexpr char kChunkRows[] = "--chunk-rows=1000";

// id and f rise, n widens from one stretch to the next, and t comes in runs. Whole chunks of f and
// n are NULL and of f are NaN, and other chunks have one of those among their values.
Rows ClusteredRows() {
  Rows rows = MakeRows({.rows = kRows, .has_nulls = false});
  for (Row& row : rows) {
    const int stretch = row.id / 2500;
    row.f = (row.id - 30'000) / 3.0;
    row.n = row.n.value() >> (62 - 2 * stretch);
    row.t = "é" + std::to_string(stretch % 7);
    if (stretch == 3 || row.id == 40'500) row.f = std::nan("");
    if (stretch == 5 || row.id == 50'500) row.f = row.n = std::nullopt;
    if (stretch == 8) row.t = std::nullopt;
  }
  rows[60'500].f = -std::numeric_limits<double>::infinity();
  return rows;
}

const Table& Clustered() {
  static const Table table(ClusteredRows());
  return table;
}

// SQL and values for its $1.
struct Family {
  const char* sql;
  std::array<const char*, 4> values;

  std::string WithLiteral(size_t index) const {
    return absl::StrReplaceAll(sql, {{"$1", std::string("'") + values[index] + "'"}});
  }

  absl::StatusOr<Result> AskForAll(Client& client, absl::Span<const ColumnView> sent = {}) const {
    Column parameter("", TypeId::kText);
    for (const char* value : values) parameter.AppendText(value);
    return client.Aggregate(
        {.sql = sql, .columns = sent, .calls = Calls{.parameters = {parameter}}});
  }
};

constexpr std::array kFamilies = {
    Family{"SELECT count(*), sum(m * s), min(ts) FROM t WHERE id >= $1 AND s < 50",
           {"0", "999", "65000", "66000"}},
    Family{"SELECT count(*), max(f), min(id) FROM t WHERE f > $1",
           {"0", "11999", "Infinity", "NaN"}},
    Family{"SELECT u, b, count(n), sum(n), avg(r) FROM t WHERE f <= $1 GROUP BY u, b",
           {"-Infinity", "-9000", "-0", "NaN"}},
    Family{"SELECT count(*), bit_xor(n), sum(f) FROM t WHERE n = $1",
           {"0", "-1", "200", "9223372036854775807"}},
    Family{"SELECT t, sum(CASE WHEN d < $1 THEN m END), bool_or(b) FROM t GROUP BY t",
           {"2022-01-08", "2023-06-01", "infinity", "-infinity"}},
    Family{"SELECT k, var_pop(r), corr(r, id) FROM t WHERE id < $1 GROUP BY k",
           {"1", "1000", "1001", "50000"}},
    Family{"SELECT count(*), min(t), max(u) FROM t WHERE t >= $1", {"", "é3", "é35", "ü"}},
    Family{"SELECT count(*) FILTER (WHERE u LIKE $1), sum(id) FROM t WHERE t IS NULL OR n IS NULL",
           {"b%", "%e%", "", "%"}},
    Family{"SELECT count(DISTINCT s), median(r) FROM t WHERE f = $1",
           {"NaN", "0", "-Infinity", "1e300"}},
    Family{"SELECT id, f, t FROM t WHERE id > $1 AND s = 7", {"-1", "7499", "60000", "70000"}},
};

// For each family, an answer for each value.
const std::vector<Lines>& Expected(size_t family) {
  static std::map<size_t, std::vector<Lines>> answers;
  std::vector<Lines>& lines = answers[family];
  if (!lines.empty()) return lines;
  const Result all = kFamilies[family].AskForAll(Roomy(), Clustered().columns()).value();
  for (size_t i = 0; i < kFamilies[family].values.size(); ++i) {
    lines.push_back(LinesOf(all.call(i).value()));
  }
  return lines;
}

void ExpectCallsOf(Client& client, size_t family) {
  const auto all = kFamilies[family].AskForAll(client);
  for (size_t i = 0; i < Expected(family).size(); ++i) {
    EXPECT_TRUE(Gives(all.ok() ? all->call(i) : all, Expected(family)[i]))
        << kFamilies[family].sql << " with " << kFamilies[family].values[i];
  }
}

// Whether the pool holds the whole table, or only some of it.
class Resident : public ::testing::TestWithParam<bool> {
 protected:
  void SetUp() override {
    static std::map<bool, OwnServer> servers;
    const auto [server, is_new] = servers.try_emplace(
        GetParam(),
        std::vector<std::string>{kChunkRows, "--specialize=never", "--group-buffer-bytes=16M",
                                 GetParam() ? "--pool-bytes=8M" : "--pool-bytes=1M"});
    client_ = &server->second.client;
    address_ = server->second.process.address();
    if (!is_new) return;
    const gpuagg::Table stored = Store(*client_, "t", Clustered().columns());
    ASSERT_GT(stored.device_row_count, 0);
    ASSERT_EQ(stored.device_row_count == kRows, GetParam());
  }

  Client* client_ = nullptr;
  std::string address_;
};

TEST_P(Resident, AnswersEachQueryAloneAndAllOfAFamilyInOneRequest) {
  for (size_t family = 0; family < kFamilies.size(); ++family) {
    for (size_t i = 0; i < Expected(family).size(); ++i) {
      const std::string sql = kFamilies[family].WithLiteral(i);
      EXPECT_TRUE(Gives(client_->Aggregate({.sql = sql}), Expected(family)[i])) << sql;
    }
    ExpectCallsOf(*client_, family);
  }
}

TEST_P(Resident, CountsALoneRequestOnceHoweverManyOfItsMorselsShareALaunch) {
  for (size_t round = 0; round < 20; ++round) {
    const auto result = client_->Aggregate({.sql = kFamilies[0].WithLiteral(0)});
    ASSERT_TRUE(result.ok()) << result.status();
    EXPECT_EQ(result->execution().requests_in_launch, 1);
  }
}

TEST_P(Resident, SharesLaunchesAmongClientsPlansLiteralsAndParameters) {
  Client other({.address = address_});
  std::atomic<int> shared = 0;
  // Whether requests meet is up to the threads that serve them.
  for (int round = 0; round < 100 && shared < 40; ++round) {
    for (size_t family = 0; family < kFamilies.size(); ++family) {
      for (size_t i = 0; i < Expected(family).size(); ++i) {
        const std::string sql = kFamilies[family].WithLiteral(i);
        const auto check = [&, sql, expected = Expected(family)[i]](const auto& result) {
          EXPECT_TRUE(Gives(result, expected)) << sql;
          if (result.ok() && result->execution().requests_in_launch > 1) ++shared;
        };
        client_->Submit({.sql = sql}, check);
        other.Submit({.sql = kFamilies[family].sql,
                      .parameters = {Value::Text(kFamilies[family].values[i])}},
                     check);
      }
    }
    client_->Wait();
    other.Wait();
  }
  EXPECT_GE(shared, 40);
}

TEST_P(Resident, AnswersCallsOverRowRanges) {
  const Rows rows = ClusteredRows();
  std::mt19937_64 random(GTEST_FLAG_GET(random_seed));
  std::vector<uint64_t> starts = {0, 1, 1, kRows, 999, 1000, 999, 464, 463};
  std::vector<uint64_t> counts = {kRows, kRows - 1, kRows - 1, 0, 1, 1000, 1002, 65'536, 65'537};
  while (starts.size() < 300) {
    counts.push_back(random() % (starts.size() % 50 == 0 ? 3000 : 100));
    starts.push_back(random() % (kRows - counts.back()));
  }
  for (const Plain query : {Plain::kTotals, Plain::kCountsByText}) {
    const std::string sql = FreshSql(query);
    const auto all =
        client_->Aggregate({.sql = absl::StrReplaceAll(sql, {{std::string(TableOf(sql)), "t"}}),
                            .calls = Calls{.row_starts = starts, .row_counts = counts}});
    ASSERT_TRUE(all.ok()) << all.status();
    for (size_t i = 0; i < starts.size(); ++i) {
      ASSERT_TRUE(
          Gives(all->call(i), PlainAnswer(query, std::span(rows).subspan(starts[i], counts[i]))))
          << sql << " on " << counts[i] << " rows from " << starts[i];
    }
  }
}

// A table of numbers, x, and of x / 64 as text, s. A put removes some rows, then adds its own.
class Spelled {
 public:
  struct Change {
    int64_t start = 0;
    int64_t end = 0;
    int64_t first = 0;
    int64_t count = 0;
  };
  // One can share a scan, and the other takes two scans.
  static constexpr std::array kQueries = {
      "SELECT count(*), sum(x), sum(s::int) FROM spelled",
      "SELECT count(*), sum(x), sum(s::int) + 0 * count(DISTINCT s) FROM spelled"};

  // Returns the version that it made.
  uint64_t Apply(Client& client, PutMode mode, const Change& change) {
    Column x("x", TypeId::kInt8);
    Column s = Column::DictionaryText("s");
    for (int64_t value = change.first; value < change.first + change.count; ++value) {
      x.AppendInt64(value);
      s.AppendText(std::to_string(value / 64));
    }
    const std::string start = std::to_string(change.start);
    const std::string end = std::to_string(change.end);
    std::optional<ValueRange> range;
    if (mode == PutMode::kReplaceRange) range = {"x", start, end};
    const uint64_t version = Store(client, "spelled", {x, s}, mode, range).version;
    const std::lock_guard lock(mutex_);
    changes_[version] = change;
    return version;
  }

  // The queries' answer at each version.
  std::map<uint64_t, Lines> Replay() const {
    std::map<uint64_t, Lines> answers;
    std::vector<int64_t> rows;
    for (const auto& entry : changes_) {
      const Change& change = entry.second;
      std::erase_if(rows, [&](int64_t x) { return x >= change.start && x < change.end; });
      for (int64_t i = 0; i < change.count; ++i) rows.push_back(change.first + i);
      int64_t sum = 0;
      int64_t spelled_sum = 0;
      for (const int64_t x : rows) {
        sum += x;
        spelled_sum += x / 64;
      }
      answers[entry.first] = {absl::StrCat(rows.size(), "|", sum, "|", spelled_sum)};
    }
    return answers;
  }

 private:
  std::mutex mutex_;
  std::map<uint64_t, Change> changes_;
};

TEST_P(Resident, ShowsEachReaderOneVersionWhileOthersAppendAndReplace) {
  constexpr int64_t kValues = 200'000;
  constexpr int kReads = 60;
  struct Reading {
    uint64_t version_before = 0;
    Lines answer;
  };
  Spelled table;
  std::atomic<uint64_t> last_version = table.Apply(*client_, PutMode::kReplace, {.count = 70'000});
  std::atomic<int> writers = 4;
  std::atomic<int> reads = 0;
  const auto write = [&](PutMode mode, int puts, unsigned seed) {
    std::mt19937 random(seed);
    for (int i = 0; i < puts; ++i) {
      while (reads < i * kReads / puts) std::this_thread::sleep_for(std::chrono::milliseconds(1));
      Spelled::Change change{.first = static_cast<int64_t>(random() % (kValues / 2)),
                             .count = static_cast<int64_t>(1 + random() % 900)};
      if (mode == PutMode::kReplace) change = {0, kValues, change.first, change.count + 70'000};
      if (mode == PutMode::kReplaceRange) {
        change = {change.first - 500, change.first + 1000, change.first, change.count};
      }
      last_version = table.Apply(*client_, mode, change);
    }
    --writers;
  };
  std::array<std::vector<Reading>, 3> readings;
  const auto read = [&](size_t reader) {
    for (; writers > 0; ++reads) {
      const uint64_t before = last_version;
      const Request request{.sql = Spelled::kQueries[reader / 2]};
      const auto result =
          reader == 0 ? client_->AggregateUnary(request) : client_->Aggregate(request);
      EXPECT_TRUE(result.ok()) << result.status();
      if (result.ok()) readings[reader].push_back({before, LinesOf(*result)});
    }
  };
  {
    const std::array threads = {std::jthread(write, PutMode::kAppend, 20, 1),
                                std::jthread(write, PutMode::kAppend, 20, 2),
                                std::jthread(write, PutMode::kReplaceRange, 15, 3),
                                std::jthread(write, PutMode::kReplace, 4, 4),
                                std::jthread(read, 0),
                                std::jthread(read, 1),
                                std::jthread(read, 2)};
  }
  const std::map<uint64_t, Lines> versions = table.Replay();
  ASSERT_EQ(versions.size(), 60);
  std::map<Lines, uint64_t> version_of;
  for (const auto& [version, answer] : versions) version_of[answer] = version;
  ASSERT_EQ(version_of.size(), versions.size()) << "each version has an answer of its own";
  for (const std::vector<Reading>& of_reader : readings) {
    uint64_t seen = 0;
    for (const auto& [version_before, answer] : of_reader) {
      ASSERT_TRUE(version_of.contains(answer)) << answer.at(0);
      EXPECT_GE(version_of[answer], std::max(version_before, seen));
      seen = version_of[answer];
    }
  }
  EXPECT_TRUE(Gives(client_->Aggregate({.sql = Spelled::kQueries[0]}), versions.rbegin()->second));
  EXPECT_TRUE(client_->DropTable("spelled").ok());
}

INSTANTIATE_TEST_SUITE_P(, Resident, ::testing::Bool(),
                         [](const auto& info) { return info.param ? "InThePool" : "PastThePool"; });

// Each query costs a CPU seconds of compiling, so each takes another path and needs one kernel.
class Specialized : public ::testing::TestWithParam<const char*> {};

TEST_P(Specialized, KernelsAgreeWithTheGenericOne) {
  const Table& table = Clustered();
  OwnServer server({"--small", "--quiet", "--specialize=always", kChunkRows,
                    std::string("--tuning=") + GetParam(),
                    "--mask-scratch",      // a staged call is never specialised
                    "--hang-seconds=600",  // each launch waits for its kernel to be compiled
                    // A GPU's compiler takes minutes over the long tiles of a CPU.
                    GetParam() == std::string("cpu") ? "--devices=cpu" : "--devices=auto"});
  Store(server.client, "t", table.columns());
  const auto expect = [&](const char* sql, const Calls& calls) {
    const auto generic =
        Roomy().Aggregate({.sql = sql, .columns = table.columns(), .calls = calls});
    ASSERT_TRUE(generic.ok()) << generic.status();
    ASSERT_GT(generic->row_count(), 0) << sql;
    const auto special = server.client.Aggregate({.sql = sql, .calls = calls});
    EXPECT_TRUE(Gives(special, LinesOf(*generic))) << sql;
  };

  // The chunks before these ends differ in their encodings, and some have NULL or NaN.
  const std::vector<int32_t> ends = {16'000, 15'001, 15'999};
  const std::vector parameters = {ColumnView::Int4("", ends)};
  for (const char* sql : {
           "SELECT count(n), sum(m * s), max(f) FROM t WHERE id < $1",
           "SELECT u, sum(r), bool_or(t LIKE '%3') FROM t WHERE id < $1 GROUP BY u",
           "SELECT k, sum(n) FROM t WHERE id < $1 GROUP BY k",
       }) {
    expect(sql, {.parameters = parameters});
  }

  const std::vector<uint64_t> many_small(400, 37);
  expect("SELECT sum(CASE WHEN b THEN 90 / s END), min(d) FROM t", {.row_counts = many_small});
  const std::vector<uint64_t> one = {15'000};
  expect("SELECT var_pop(r) FROM t", {.row_counts = one});
  expect("SELECT f FROM t WHERE s = 7 AND id > 14000", {.row_counts = one});
  EXPECT_EQ(server.process.Output(), "") << "it says so if a kernel does not compile";
}

INSTANTIATE_TEST_SUITE_P(, Specialized, ::testing::Values("cpu", "gpu"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace gpuagg::test
