#include <gtest/gtest.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <future>
#include <optional>
#include <thread>

#include "tests/client/cpp/async_helpers.h"
#include "tests/client/cpp/results.h"

namespace {

thread_local size_t allocations = 0;

}  // namespace

void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(size);
}
void* operator new(size_t size) {
  void* memory = operator new(size, std::nothrow);
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }

namespace gpuagg::test {
namespace {

constexpr char kSum[] = "select sum(x) from t";

Statement PrepareSum(Client& client) {
  return client.Prepare({.sql = kSum, .schema = {{"x", TypeId::kInt8}}}).value();
}

TEST(Statement, WaitingCallsTravelAsOneRequestWithoutAllocating) {
  constexpr int64_t kCalls = 2000;
  Client client = SharedClient();
  const Statement sum = PrepareSum(client);
  std::vector<absl::StatusOr<Result>> answers(kCalls);
  {
    const StreamBlocker blocker(client);
    allocations = 0;
    for (int64_t i = 0; i < kCalls; ++i) {
      sum.Submit({ColumnView::Int8("", {i, i, 1})}, {}, Keep(answers[i]));
    }
    EXPECT_LT(allocations, 60) << "only the doubling of a few buffers should allocate";
  }
  client.Wait();
  EXPECT_TRUE(SharedARequest(answers.front(), answers.back()));
  for (int64_t i = 0; i < kCalls; ++i) ASSERT_EQ(Text(answers[i]), std::to_string(2 * i + 1));
}

TEST(Statement, ABadCallFailsAlone) {
  Client client = SharedClient();
  const Statement statement =
      client
          .Prepare({.sql = "select k, sum(x / $1) from t group by k order by k",
                    .schema = {{"k", TypeId::kText}, {"x", TypeId::kInt4}},
                    .parameters = {TypeId::kText}})
          .value();
  std::vector<std::string> answers(40);
  {
    const StreamBlocker blocker(client);
    for (int32_t i = 0; i < 40; ++i) {
      const char* divisor = i == 5 ? "0" : i == 17 ? "seven" : "1";
      statement.Submit({ColumnView::DictionaryText("", {1, 0}, {0, 1, 2}, i == 30 ? "a\xff" : "ab"),
                        i == 33 ? ColumnView::Int2("", {1, 2}) : ColumnView::Int4("", {i, -1})},
                       {Value::Text(divisor)}, Into(answers[i]));
    }
  }
  client.Wait();
  const std::map<int, const char*> causes = {
      {5, "division by zero"}, {17, "seven"}, {30, "UTF"}, {33, "prepared for int4"}};
  for (int i = 0; i < 40; ++i) {
    if (causes.contains(i)) {
      EXPECT_NE(answers[i].find(causes.at(i)), std::string::npos) << answers[i];
    } else {
      EXPECT_EQ(answers[i], "a -1; b " + std::to_string(i));
    }
  }
}

TEST(Statement, ACallsDecimalPlacesAreItsOwn) {
  Client client = SharedClient();
  const Statement statement = client
                                  .Prepare({.sql = "select sum(x * $1::numeric) from t",
                                            .schema = {{"x", TypeId::kInt4}},
                                            .parameters = {TypeId::kText}})
                                  .value();
  std::string coarse;
  std::string fine;
  {
    const StreamBlocker blocker(client);
    statement.Submit({ColumnView::Int4("", {1'000'000})}, {Value::Text("1.5")}, Into(coarse));
    statement.Submit({ColumnView::Int4("", {1})}, {Value::Text("0.000000000000001")}, Into(fine));
  }
  client.Wait();
  EXPECT_EQ(coarse, "1500000.0");
  EXPECT_EQ(fine, "0.000000000000001");
}

TEST(Client, ServesManyThreadsOverSeveralStreams) {
  constexpr int64_t kThreads = 6;
  constexpr int64_t kCalls = 3000;
  Client client(
      {.address = ServerProcess::Shared().address(), .streams = 3, .max_pending_bytes = 400'000});
  const Statement sum = PrepareSum(client);
  std::vector<std::string> answers(kThreads * kCalls);
  const auto row_count = [](int64_t call) { return call % 997 == 0 ? 150'000 : 1 + call % 50; };
  {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (int64_t thread = 0; thread < kThreads; ++thread) {
      threads.emplace_back([&, thread] {
        for (int64_t i = thread * kCalls; i < (thread + 1) * kCalls; ++i) {
          const std::vector<int64_t> values(row_count(i), i);
          const ColumnView x = ColumnView::Int8("x", values);
          if (i % 100 == 0) {
            answers[i] = Text(client.Aggregate({.sql = kSum, .columns = {x}}));
          } else if (i % 2 == 0) {
            client.Submit({.sql = kSum, .columns = {x}}, Into(answers[i]));
          } else {
            sum.Submit({x}, {}, Into(answers[i]));
          }
        }
      });
    }
  }
  client.Wait();
  for (int64_t i = 0; i < kThreads * kCalls; ++i) {
    ASSERT_EQ(answers[i], std::to_string(i * row_count(i))) << i;
  }
}

TEST(Client, PushesBackOnACallerThatIsAhead) {
  const std::vector<int64_t> kilobyte(128, 1);
  Client client({.address = ServerProcess::Shared().address(), .max_pending_bytes = 20 << 10});
  const Statement sum = PrepareSum(client);
  std::atomic<int> answered = 0;
  for (int submitted = 1; submitted <= 2000; ++submitted) {
    sum.Submit({ColumnView::Int8("", kilobyte)}, {},
               [&](const auto& result) { answered += Text(result) == "128" ? 1 : 0; });
    ASSERT_LE(submitted - answered, 21);
  }
  client.Wait();
  EXPECT_EQ(answered, 2000);
}

TEST(Client, ACallTooLargeForAMessageFailsAlone) {
  Client client = SharedClient();
  const Statement sum = PrepareSum(client);
  const std::vector<int64_t> values((64 << 20) / sizeof(int64_t), 1);
  const ColumnView x = ColumnView::Int8("x", values);
  std::array<std::string, 3> answers;
  sum.Submit({x.Slice(0, 3)}, {}, Into(answers[0]));
  sum.Submit({x}, {}, Into(answers[1]));
  sum.Submit({x.Slice(0, values.size() - 32)}, {}, Into(answers[2]));
  client.Wait();
  EXPECT_EQ(answers[0], "3");
  EXPECT_TRUE(answers[1].starts_with("RESOURCE_EXHAUSTED")) << answers[1];
  EXPECT_EQ(answers[2], std::to_string(values.size() - 32));
}

TEST(Client, CallbacksMayCallAndKeepResults) {
  Client client({.address = ServerProcess::Shared().address(), .max_pending_bytes = 1});
  std::optional<absl::StatusOr<Result>> kept;
  std::string blocking;
  std::string chained;
  client.Submit({.sql = kSum, .columns = {ColumnView::Int8("x", {1})}}, [&](const auto& result) {
    kept = result;
    blocking = Text(client.Aggregate({.sql = kSum, .columns = {ColumnView::Int8("x", {2})}}));
    client.Submit({.sql = kSum, .columns = {ColumnView::Int8("x", {3})}}, Into(chained));
  });
  client.Wait();
  EXPECT_EQ(Text(kept.value_or(absl::UnknownError("no callback"))) + blocking + chained, "123");
}

void ExpectEachFailedOnce(const std::vector<std::string>& answers, const std::string& code) {
  for (const std::string& answer : answers) {
    ASSERT_TRUE(answer.starts_with(code)) << answer;
    // gRPC's own account, which the message quotes, may name the code as well.
    ASSERT_EQ(answer.find(answer.substr(0, code.size() + 8), 1), std::string::npos) << answer;
  }
}

TEST(Client, CompletesEveryCallWhenTheServerDiesAndReconnectsLater) {
  ServerProcess server({"--small"});
  Client client({.address = server.address(), .retry = {.max_attempts = 3}});
  const Statement sum = PrepareSum(client);
  const std::vector<int64_t> values(1000, 1);
  const ColumnView x = ColumnView::Int8("x", values);
  ASSERT_EQ(Text(client.Aggregate({.sql = kSum, .columns = {x}})), "1000");
  Scan scan = client.StartScan({.sql = kSum, .schema = {{"x", TypeId::kInt8}}});

  Freeze(server);
  std::vector<std::string> answers(2000);
  for (size_t i = 0; i < answers.size(); i += 2) {
    sum.Submit({x}, {}, Into(answers[i]));
    client.Submit({.sql = kSum, .columns = {x}}, Into(answers[i + 1]));
  }
  server.Stop(SIGKILL);
  client.Wait();
  ExpectEachFailedOnce(answers, "UNAVAILABLE");
  EXPECT_TRUE(absl::IsUnavailable(scan.Finish().status()));
  EXPECT_TRUE(absl::IsUnavailable(client.Aggregate({.sql = kSum, .columns = {x}}).status()));

  server.Restart();
  std::string answer;
  sum.Submit({x}, {}, Into(answer));
  client.Wait();
  EXPECT_EQ(answer, "1000");
  EXPECT_TRUE(client.CheckHealth().ok());
}

TEST(Client, CancelsItsCallsWhenDestroyed) {
  ServerProcess server({"--small"});
  auto client = std::make_unique<Client>(ClientOptions{.address = server.address()});
  const Statement sum = PrepareSum(*client);
  const std::vector<int64_t> values(1000, 1);
  Freeze(server);
  std::vector<std::string> answers(2000);
  for (size_t i = 0; i < answers.size(); ++i) {
    if (i + 1 == answers.size()) client.reset();
    sum.Submit({ColumnView::Int8("", values)}, {}, Into(answers[i]));
  }
  ExpectEachFailedOnce(answers, "CANCELLED");
  server.Stop(SIGKILL);
}

}  // namespace
}  // namespace gpuagg::test
