// A server in this process, with one slot, seen from the OpenCL API.

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/ascii.h"
#include "gpuagg/client.h"
#include "tests/server/exec/launches/local_server.h"
#include "tests/server/exec/launches/opencl_shim.h"
#include "tests/server/exec/support/ways.h"

namespace gpuagg::test {
namespace {

using engine::MemoryMode;
using engine::Specializing;
using std::chrono::milliseconds;

constexpr size_t kChunkRows = 2000;

class Launches : public LocalServerTest {
 protected:
  // Compiling in the background sets arguments at a time of its own choosing, so it is left out.
  void Start(engine::DeviceOptions options, const engine::Limits& limits = {}) {
    if (options.specializing == Specializing::kAuto) options.specializing = Specializing::kNever;
    options.slots = 1;
    options.group_buffer_bytes = 64 * engine::kMiB;
    options.pool_bytes = options.pool_bytes.value_or(engine::kMiB);
    // Most GPUs have no fine-grained SVM, but PoCL has.
    if (options.memory == MemoryMode::kSvm) options.selection = "cpu";
    ASSERT_EQ(Serve(options, 1, {.chunk_rows = kChunkRows}, limits), absl::OkStatus());
  }

  void SubmitPlain(Client& client, Plain query, const Rows& rows) {
    client.Submit({.sql = FreshSql(query), .columns = Table(rows).columns()},
                  [this, expected = PlainAnswer(query, rows)](const auto& result) {
                    EXPECT_TRUE(Gives(result, expected));
                    ++answers_;
                  });
  }

  std::atomic<size_t> answers_ = 0;
};

class InEachMemoryMode : public Launches, public ::testing::WithParamInterface<MemoryMode> {
 protected:
  void SetUp() override {
    TakeOpenClCalls();
    ASSERT_NO_FATAL_FAILURE(Start({.memory = GetParam()}));
    ASSERT_EQ(Connect().GetStatus().value().devices.at(0).memory_mode,
              absl::AsciiStrToLower(NameOfMode({GetParam(), 0})));
  }
};

TEST_P(InEachMemoryMode, AThousandDifferentWaitingRequestsTakeOneLaunch) {
  constexpr size_t kRequests = 1000;
  std::vector<Client> clients(4);
  for (Client& client : clients) client = Connect();
  {
    const LaunchHold hold;
    SubmitPlain(clients[0], Plain::kTotals, MakeRows({.rows = 1}));
    hold.AwaitLaunch();
    for (size_t i = 0; i < kRequests; ++i) {
      Client& client = clients[i % clients.size()];
      const Rows rows = MakeRows({.rows = 1 + i % 97, .seed = i});
      if (i % 3 == 0) {
        SubmitPlain(client, i % 2 == 0 ? Plain::kTotals : Plain::kTotalsByKey, rows);
        continue;
      }
      // Each column has another type.
      const Table table(rows);
      const ColumnView column = table.columns()[i / 3 % table.columns().size()];
      size_t values = 0;
      for (size_t row = 0; row < rows.size(); ++row) values += column.IsNull(row) ? 0 : 1;
      client.Submit({.sql = "SELECT count(x) + " + std::to_string(i) + " FROM t",
                     .columns = {column.WithName("x")}},
                    [this, expected = std::to_string(values + i)](const auto& result) {
                      EXPECT_TRUE(Gives(result, {expected}));
                      ++answers_;
                    });
    }
    // A stream counts a message's requests once it has handed them to the scheduler.
    Await([&] { return Engine().requests == 1 + kRequests; });
    EXPECT_EQ(answers_, 0);
    TakeOpenClCalls();
  }
  for (Client& client : clients) client.Wait();
  EXPECT_EQ(answers_, 1 + kRequests);
  EXPECT_EQ(TakeOpenClCalls().launches, 1);
}

TEST_P(InEachMemoryMode, OnlyStartingMakesBuffersAndSetsArguments) {
  const OpenClCalls starting = TakeOpenClCalls();
  EXPECT_GT(starting.allocations, 0);
  EXPECT_GT(starting.arguments, 0);

  Client client = Connect();
  const Rows small = MakeRows({.rows = 50, .floats = Floats::kWide});
  const Rows large = MakeRows({.rows = 70'000, .keys = 3000});
  for (const Plain query : {Plain::kTotals, Plain::kTotalsByKey}) {
    ExpectPlainAnswer(client, query, small);
    ExpectPlainAnswer(client, query, large);
  }
  ExpectPlainCalls(client, Plain::kSelection, small, std::vector<uint64_t>(50, 1));

  const OpenClCalls warm = TakeOpenClCalls();
  EXPECT_GE(warm.launches, 17);
  EXPECT_EQ(warm.allocations, 0);
  EXPECT_EQ(warm.arguments, 0);
  EXPECT_EQ(warm.transfers, GetParam() == MemoryMode::kStaged ? 2 * warm.launches : 0);
}

TEST_P(InEachMemoryMode, TablesThatFitThePoolComeAndGoWithoutBuffersOrArguments) {
  TakeOpenClCalls();
  Client client = Connect();
  for (const size_t row_count : {500, 70'000}) {
    const Rows rows = MakeRows({.rows = row_count, .keys = 300});
    const Table table(rows);
    for (const Plain query : {Plain::kTotals, Plain::kTotalsByKey}) {
      const std::string sql = FreshSql(query);
      Store(client, TableOf(sql), table.Slice(0, 100));
      const gpuagg::Table stored =
          Store(client, TableOf(sql), table.Slice(100, row_count - 100), PutMode::kAppend);
      EXPECT_GT(stored.device_row_count, 0);
      EXPECT_TRUE(Gives(client.Aggregate({.sql = sql}), PlainAnswer(query, rows)));
      EXPECT_TRUE(client.DropTable(TableOf(sql)).ok());
    }
  }
  const OpenClCalls warm = TakeOpenClCalls();
  EXPECT_GE(warm.launches, 4);
  EXPECT_EQ(warm.allocations, 0);
  EXPECT_EQ(warm.arguments, 0);
}

TEST_P(InEachMemoryMode, StagedCallsMakeNoBuffersAndSetNoArguments) {
  Client client = Connect();
  const Table table(MakeRows({.rows = 3000, .keys = 300}));
  TakeOpenClCalls();
  Store(client, "t", table.columns());
  // Between them, these need every phase.
  for (const std::string sql :
       {"SELECT k, sum(n) FROM t GROUP BY k HAVING count(*) > 9 ORDER BY avg(f) LIMIT 5",
        "SELECT u, count(DISTINCT n), count(DISTINCT s) FROM t GROUP BY u",
        "SELECT k, median(f) FROM t GROUP BY k", "SELECT id, t FROM t ORDER BY f LIMIT 5"}) {
    const Result sent = client.Aggregate({.sql = sql, .columns = table.columns()}).value();
    EXPECT_TRUE(Gives(client.Aggregate({.sql = sql}), LinesOf(sent))) << sql;
    EXPECT_EQ(LinesOf(client.Aggregate({.sql = "EXPLAIN " + sql}).value()).at(0),
              "Strategy: staged call");
  }
  const OpenClCalls warm = TakeOpenClCalls();
  EXPECT_GE(warm.launches, 12);
  EXPECT_EQ(warm.allocations, 0);
  EXPECT_EQ(warm.arguments, 0);
}

INSTANTIATE_TEST_SUITE_P(, InEachMemoryMode, EachMemoryMode(), NameOfMode);

TEST_F(Launches, AFullQueueRefusesUnaryCallsAndHoldsStreamsBack) {
  constexpr size_t kLimit = 100'000;
  ASSERT_NO_FATAL_FAILURE(Start({}, {.max_queued_bytes = kLimit}));
  const std::vector<int32_t> ones(15'000, 1);  // over half the limit
  const std::vector columns = {ColumnView::Int4("x", ones)};
  const Request request{.sql = "SELECT sum(x) FROM t", .columns = columns};
  const auto check = [&](const absl::StatusOr<Result>& result) {
    EXPECT_TRUE(Gives(result, {"15000"}));
    ++answers_;
  };
  Client first = Connect();
  Client second = Connect();
  {
    const LaunchHold hold;
    first.Submit(request, check);
    hold.AwaitLaunch();
    const size_t held = Engine().queue.held();

    Client impatient({.address = Address(), .retry = {.max_attempts = 1}});
    const absl::Status refusal = impatient.AggregateUnary(request).status();
    EXPECT_TRUE(IsRetryable(refusal));
    EXPECT_TRUE(absl::IsResourceExhausted(refusal)) << refusal;
    EXPECT_NE(refusal.message().find("queue is full"), std::string::npos);

    for (int i = 0; i < 20; ++i) second.Submit(request, check);
    Await([&] { return Engine().queue.has_waiters(); });
    EXPECT_EQ(second.GetStatus().value().counters.queued_bytes, held);
    EXPECT_LE(held, kLimit);
    EXPECT_EQ(answers_, 0);
  }
  first.Wait();
  second.Wait();
  check(second.AggregateUnary(request));
  EXPECT_EQ(answers_, 22);
  EXPECT_EQ(Engine().queue.held(), 0);
}

TEST_F(Launches, AClientThatLeavesGivesItsRoomBack) {
  ASSERT_NO_FATAL_FAILURE(Start({}));
  {
    const LaunchHold hold;
    Client leaving = Connect();
    const Table table(MakeRows({.rows = 70'000, .keys = 3000}));
    leaving.Submit({.sql = FreshSql(Plain::kTotalsByKey), .columns = table.columns()},
                   [](const auto& result) { EXPECT_TRUE(absl::IsCancelled(result.status())); });
    hold.AwaitLaunch();
    EXPECT_GT(Engine().queue.held(), 0);
  }
  Await([&] { return Engine().queue.held() == 0; });
  Client client = Connect();
  ExpectPlainAnswer(client, Plain::kTotalsByKey, MakeRows({.rows = 100}));
}

TEST_F(Launches, ASpecializedKernelIsBoundOnce) {
  ASSERT_NO_FATAL_FAILURE(Start({.specializing = Specializing::kAlways}));
  Client client = Connect();
  Store(client, "t", {ColumnView::Int4("x", {1, 2, 3})});
  TakeOpenClCalls();
  EXPECT_TRUE(Gives(client.Aggregate({.sql = "SELECT sum(x) FROM t WHERE x > 1"}), {"5"}));
  const OpenClCalls first = TakeOpenClCalls();
  EXPECT_GT(first.arguments, 0);
  EXPECT_TRUE(Gives(client.Aggregate({.sql = "SELECT sum(x) FROM t WHERE x > 2"}), {"3"}));
  const OpenClCalls second = TakeOpenClCalls();
  EXPECT_EQ(second.arguments, 0);
  EXPECT_EQ(second.allocations, 0);
  // The compiler's thread makes an input and an output for the kernel's test.
  EXPECT_EQ(first.allocations, 2);
}

TEST_F(Launches, OfATableTwiceThePoolSendOnlyTheReadColumnsOfTheRestOfItsRows) {
  constexpr int64_t kRows = 200'000;
  constexpr int64_t kRowBytes = sizeof(int8_t) + sizeof(int32_t) + sizeof(int64_t);
  ASSERT_NO_FATAL_FAILURE(
      Start({.memory = MemoryMode::kStaged, .pool_bytes = kRows * kRowBytes / 2}));
  std::vector<int64_t> bytes(kRows);
  std::vector<int64_t> halves(kRows);
  std::vector<int64_t> words(kRows);
  for (int64_t row = 0; row < kRows; ++row) {
    bytes[row] = row % 2;
    halves[row] = 100'000 + row % 2;
    words[row] = 10'000'000'000 + row % 2;
  }
  Client client = Connect();
  const gpuagg::Table table = Store(
      client, "t",
      {ColumnView::Int8("b", bytes), ColumnView::Int8("h", halves), ColumnView::Int8("w", words)});
  const uint64_t streamed_rows = kRows - table.device_row_count;
  ASSERT_NEAR(streamed_rows, kRows / 2.0, kRows / 20.0);

  const auto expect_bytes_per_row = [&](const char* sql, const char* answer, uint64_t expected) {
    TakeOpenClCalls();
    EXPECT_TRUE(Gives(client.Aggregate({.sql = sql}), {answer})) << sql;
    // The tasks and the padding add less than a byte to a row.
    EXPECT_EQ(TakeOpenClCalls().written_bytes / streamed_rows, expected) << sql;
  };
  expect_bytes_per_row("SELECT sum(b) FROM t", "100000", 1);
  expect_bytes_per_row("SELECT sum(w) FROM t", "2000000000100000", 8);
  expect_bytes_per_row("SELECT sum(h) FROM t GROUP BY b ORDER BY 1 LIMIT 1", "10000000000", 5);
}

// A table of x from 0 on. It has no room in the pool, so each scan of it takes dozens of launches,
// and the bytes that it reads can be seen on their way to the device.
class OfAStreamedTable : public Launches {
 protected:
  static constexpr int64_t kRows = 400'000;
  static constexpr uint64_t kBytes = kRows * sizeof(int32_t);

  void SetUp() override {
    ASSERT_NO_FATAL_FAILURE(
        Start({.memory = MemoryMode::kStaged, .arena_bytes = 64 * engine::kKiB, .pool_bytes = 0}));
    std::vector<int32_t> values(kRows);
    std::iota(values.begin(), values.end(), 0);
    Store(client_, "t", {ColumnView::Int4("x", values)});
    TakeOpenClCalls();
  }

  // The sum of all but one row, which no chunk's range helps to find.
  void SubmitSumWithout(int64_t x) {
    client_.Submit({.sql = "SELECT sum(x) FROM t WHERE x <> " + std::to_string(x)},
                   [this, x](const auto& result) {
                     EXPECT_TRUE(Gives(result, {std::to_string(kRows * (kRows - 1) / 2 - x)}));
                     ++answers_;
                   });
  }

  // Returns once the server has read all that the client sent before.
  void Flush() {
    for (int i = 0; i < 2; ++i) EXPECT_FALSE(client_.Aggregate({.sql = "no SQL"}).ok());
  }

  Client client_ = Connect();
};

TEST_F(OfAStreamedTable, AFilterReadsOnlyTheChunksInItsRange) {
  const char* sql = "SELECT count(*) FROM t WHERE x BETWEEN 199000 AND 200999";
  EXPECT_TRUE(Gives(client_.Aggregate({.sql = sql}), {"2000"}));
  EXPECT_LT(TakeOpenClCalls().written_bytes, 3 * kChunkRows * sizeof(int32_t));
  EXPECT_TRUE(Gives(client_.Aggregate({.sql = "SELECT count(*) FROM t WHERE x < 0"}), {"0"}));
  EXPECT_LT(TakeOpenClCalls().written_bytes, 1024 * sizeof(int32_t));
}

TEST_F(OfAStreamedTable, WaitingQueriesReadItOnceBetweenThem) {
  constexpr uint64_t kQueries = 40;
  {
    const LaunchHold hold;
    for (uint64_t x = 0; x < kQueries; ++x) SubmitSumWithout(static_cast<int64_t>(x));
    Await([&] { return Engine().requests == kQueries; });
  }
  client_.Wait();
  EXPECT_EQ(answers_, kQueries);
  // Two passes, unless some of the queries' threads are slow to join.
  const uint64_t bytes = TakeOpenClCalls().written_bytes;
  EXPECT_GT(bytes, kBytes / 2);
  EXPECT_LT(bytes, kQueries / 4 * kBytes);
}

TEST_F(OfAStreamedTable, ASmallRequestPassesALargeOne) {
  {
    const LaunchHold hold;
    SubmitSumWithout(1);
    hold.AwaitLaunch();
    SubmitPlain(client_, Plain::kTotals, MakeRows({.rows = 10}));
    Flush();
    hold.Allow(2);
    Await([&] { return answers_ == 1; });
    hold.AwaitLaunch();
  }
  client_.Wait();
  EXPECT_EQ(answers_, 2);
}

TEST_F(OfAStreamedTable, AQueryOutlivesItsTable) {
  {
    const LaunchHold hold;
    SubmitSumWithout(1);
    hold.AwaitLaunch();
    EXPECT_TRUE(client_.DropTable("t").ok());
    Store(client_, "t", {ColumnView::Int4("x", std::vector<int32_t>(kRows, -1))});
  }
  client_.Wait();
  EXPECT_EQ(answers_, 1);
}

TEST_F(OfAStreamedTable, ALargeQueryStopsWhenCancelledOrLate) {
  constexpr milliseconds kTimeout{100};
  // The first can share a scan, and the second cannot.
  for (const char* sql : {"SELECT sum(x) FROM t", "SELECT x, count(*) FROM t GROUP BY x"}) {
    for (const bool is_late : {false, true}) {
      std::atomic<absl::StatusCode> code = absl::StatusCode::kUnknown;
      {
        const LaunchHold hold;
        const RequestId id =
            client_.Submit({.sql = sql, .timeout = is_late ? kTimeout : milliseconds(0)},
                           [&](const auto& result) { code = result.status().code(); });
        Await([&] { return hold.HasLaunch() || code != absl::StatusCode::kUnknown; });
        if (!is_late) client_.Cancel(id);
        Flush();
        std::this_thread::sleep_for(kTimeout);
      }
      client_.Wait();
      EXPECT_EQ(code, is_late ? absl::StatusCode::kDeadlineExceeded : absl::StatusCode::kCancelled);
      EXPECT_LE(TakeOpenClCalls().launches, 2) << sql;
    }
  }
}

TEST_F(OfAStreamedTable, QueriesThatLeaveASharedScanDoNotDisturbTheRest) {
  {
    const LaunchHold hold;
    SubmitSumWithout(0);
    hold.AwaitLaunch();
    for (int64_t x = 1; x <= 5; ++x) {
      const RequestId id =
          client_.Submit({.sql = "SELECT sum(x) FROM t WHERE x <> 77"}, [](const auto& result) {
            EXPECT_TRUE(absl::IsCancelled(result.status())) << result.status();
          });
      client_.Submit({.sql = "SELECT sum(9 / (x - 200000)) FROM t"}, [](const auto& result) {
        EXPECT_TRUE(absl::IsOutOfRange(result.status())) << result.status();
      });
      SubmitSumWithout(x);
      Flush();
      client_.Cancel(id);
    }
    Flush();
  }
  client_.Wait();
  EXPECT_EQ(answers_, 6);
}

}  // namespace
}  // namespace gpuagg::test
