// A server in this process, with one slot, seen from the OpenCL API.

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "gpuagg/client.h"
#include "server/device/devices.h"
#include "server/rpc/server.h"
#include "tests/engine/launches/opencl_shim.h"
#include "tests/engine/support/ways.h"
#include "tests/support/run_program.h"

namespace gpuagg::test {
namespace {

using engine::MemoryMode;

// CTest's time limit ends a wait that would never end.
void Await(const std::function<bool()>& condition) {
  while (!condition()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

class Launches : public ::testing::Test {
 protected:
  void Start(MemoryMode memory, const engine::Limits& limits = {}) {
    auto devices = engine::OpenDevices({.memory = memory,
                                        .slots = 1,
                                        .group_buffer_bytes = 64 * engine::kMiB,
                                        .pool_bytes = engine::kMiB});
    if (memory == MemoryMode::kSvm && absl::IsInvalidArgument(devices.status())) {
      GTEST_SKIP() << devices.status();
    }
    ASSERT_TRUE(devices.ok()) << devices.status();
    devices->resize(1);
    scheduler_.emplace(*std::move(devices), /*coalesce=*/true);
    engine_.emplace(*scheduler_, limits);
    server_ = engine::Server::Start(Address(), *engine_).value();
  }

  std::string Address() const { return "unix:" + (folder_.path() / "socket").string(); }
  Client Connect() const { return Client({.address = Address()}); }
  engine::Engine& Engine() { return engine_.value(); }

  void SubmitPlain(Client& client, Plain query, const Rows& rows) {
    client.Submit({.sql = FreshSql(query), .columns = Table(rows).columns()},
                  [this, expected = PlainAnswer(query, rows)](const auto& result) {
                    EXPECT_TRUE(Gives(result, expected));
                    ++answers_;
                  });
  }

  std::atomic<size_t> answers_ = 0;

 private:
  TemporaryFolder folder_;
  std::optional<engine::Scheduler> scheduler_;
  std::optional<engine::Engine> engine_;
  std::unique_ptr<engine::Server> server_;
};

class InEachMemoryMode : public Launches, public ::testing::WithParamInterface<MemoryMode> {
 protected:
  void SetUp() override {
    TakeOpenClCalls();
    Start(GetParam());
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

INSTANTIATE_TEST_SUITE_P(, InEachMemoryMode,
                         ::testing::Values(MemoryMode::kSvm, MemoryMode::kMapped,
                                           MemoryMode::kStaged),
                         [](const auto& info) {
                           if (info.param == MemoryMode::kSvm) return "Svm";
                           return info.param == MemoryMode::kMapped ? "Mapped" : "Staged";
                         });

TEST_F(Launches, AFullQueueRefusesUnaryCallsAndHoldsStreamsBack) {
  constexpr size_t kLimit = 100'000;
  ASSERT_NO_FATAL_FAILURE(Start(MemoryMode::kAuto, {.max_queued_bytes = kLimit}));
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

    const absl::Status refusal = second.AggregateUnary(request).status();
    EXPECT_TRUE(absl::IsResourceExhausted(refusal)) << refusal;
    EXPECT_NE(refusal.message().find("queue is full"), std::string::npos);

    for (int i = 0; i < 20; ++i) second.Submit(request, check);
    // There is room for nothing only once a stream waits for room.
    Await([&] { return !Engine().queue.TryTake(0); });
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
  ASSERT_NO_FATAL_FAILURE(Start(MemoryMode::kAuto));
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

}  // namespace
}  // namespace gpuagg::test
