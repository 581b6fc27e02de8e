#include <gtest/gtest.h>
#include <poll.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <future>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "tests/client/cpp/async_helpers.h"
#include "tests/client/cpp/results.h"

namespace gpuagg::test {
namespace {

constexpr char kSum[] = "select sum(x) from t";
// Retries for however long a loaded machine takes to start a server.
constexpr RetryOptions kPatient = {.max_attempts = 100'000,
                                   .max_backoff = std::chrono::milliseconds(100)};
// A pause that would outlast the test's time limit.
constexpr RetryOptions kEndless = {.first_backoff = std::chrono::hours(9),
                                   .max_backoff = std::chrono::hours(9)};

std::vector<Field> Schema() { return {{"x", TypeId::kInt8}}; }

TEST(Retry, ReadsOutlastARestart) {
  ServerProcess server({"--small"});
  Client client({.address = server.address(), .streams = 2, .retry = kPatient});
  const Statement sum = client.Prepare({.sql = kSum, .schema = Schema()}).value();

  Freeze(server);
  std::vector<std::string> answers(6000);
  for (size_t i = 0; i < answers.size(); ++i) {
    const std::vector<int64_t> values(100, static_cast<int64_t>(i));
    const ColumnView x = ColumnView::Int8("x", values);
    if (i % 3 == 0) {
      sum.Submit({x}, {}, Into(answers[i]));
    } else {
      client.Submit({.sql = kSum, .columns = {x}}, Into(answers[i]));
    }
  }
  auto unary = std::async([&] {
    return Text(client.AggregateUnary({.sql = kSum, .columns = {ColumnView::Int8("x", {5})}}));
  });
  auto scan = std::async([&] {
    return Text(client.RunScan({.sql = kSum, .schema = Schema()}, [](Scan& open) {
      return open.Write({ColumnView::Int8("x", {6, 7})});
    }));
  });
  server.Stop(SIGKILL);
  server.Restart();

  client.Wait();
  for (size_t i = 0; i < answers.size(); ++i) ASSERT_EQ(answers[i], std::to_string(100 * i));
  EXPECT_EQ(unary.get(), "5");
  EXPECT_EQ(scan.get(), "13");
}

TEST(Retry, AServerThatWasNeverReachedIsNotWaitedFor) {
  ServerProcess server({"--small"});
  server.Stop();
  Client client({.address = server.address(), .retry = kEndless});
  EXPECT_TRUE(absl::IsUnavailable(client.Aggregate({.sql = kSum}).status()));
  EXPECT_TRUE(absl::IsUnavailable(client.ListTables().status()));
}

TEST(Retry, ABadRequestIsNotRepeated) {
  Client client({.address = ServerProcess::Shared().address(), .retry = kEndless});
  EXPECT_TRUE(absl::IsInvalidArgument(client.Aggregate({.sql = "selec 1"}).status()));
  EXPECT_TRUE(absl::IsInvalidArgument(client.AggregateUnary({.sql = "selec"}).status()));
}

TEST(Retry, DestroyingTheClientEndsAPause) {
  ServerProcess server({"--small"});
  std::string answer;
  {
    Client client({.address = server.address(), .retry = kEndless});
    ASSERT_TRUE(client.ListTables().ok());
    server.Stop(SIGKILL);
    client.Submit({.sql = kSum}, Into(answer));
    Client other({.address = server.address()});
    ASSERT_FALSE(other.Aggregate({.sql = kSum}).ok());  // by now `client` has failed too
  }
  EXPECT_TRUE(answer.starts_with("CANCELLED")) << answer;
}

TEST(Retry, AnAppendWhoseReplyIsLostLandsOnce) {
  Client client = SharedClient();
  ASSERT_TRUE(client.StartPut({.table = "once", .schema = Schema()}).Commit().ok());
  int attempts = 0;
  const auto write = [&](Put& put) {
    absl::Status written = put.Write({ColumnView::Int8("x", {1, 2})});
    if (++attempts == 3) return written;
    EXPECT_EQ(put.Commit().value().row_count, 2);
    return absl::UnavailableError("the reply was lost");
  };
  const std::vector<Field> schema = Schema();
  const PutRequest append = {.table = "once", .mode = PutMode::kAppend, .schema = schema};
  EXPECT_EQ(client.RunPut(append, write).value().row_count, 2);
  EXPECT_EQ(attempts, 3);

  attempts = 2;
  EXPECT_EQ(client.RunPut(append, write).value().row_count, 4);
  EXPECT_TRUE(client.DropTable("once").ok());
}

TEST(Retry, ADropWhoseReplyIsLostIsNotRepeated) {
  ServerProcess first({"--small"});
  ServerProcess second({"--small"});
  Client witness({.address = second.address()});
  ASSERT_TRUE(witness.StartPut({.table = "t", .schema = Schema()}).Commit().ok());

  // While the drop waits for the first server, the second takes over its address.
  const auto socket_of = [](const ServerProcess& server) {
    return server.address().substr(sizeof "unix:" - 1);
  };
  int polls_left = 0;
  Client client({.address = first.address(), .is_interrupted = [&] {
                   if (--polls_left != 0) return false;
                   std::filesystem::remove(socket_of(first));
                   std::filesystem::create_symlink(socket_of(second), socket_of(first));
                   first.Stop(SIGKILL);
                   return false;
                 }});
  ASSERT_TRUE(client.ListTables().ok());
  Freeze(first);
  polls_left = 25;
  EXPECT_EQ(client.DropTable("t").code(), absl::StatusCode::kUnavailable);
  EXPECT_EQ(witness.ListTables().value().size(), 1);
}

TEST(Retry, ABusyServerIsAskedAgain) {
  ServerProcess server({"--small", "--max-working-bytes=12M"});
  Client impatient({.address = server.address(), .retry = {.max_attempts = 1}});
  std::vector<int64_t> values(100'000);
  std::iota(values.begin(), values.end(), 0);
  const std::vector columns = {ColumnView::Int8("x", values)};
  // Without a limit, every group comes to the host.
  const Request request = {.sql = "select x + 1 from t group by x order by x offset 99999",
                           .columns = columns};
  ASSERT_EQ(Text(impatient.Aggregate(request)), "100000");

  // Unfinished scans hold their groups.
  std::vector<Scan> scans;
  absl::Status refusal;
  while (refusal.ok()) {
    const uint64_t held = impatient.GetStatus().value().counters.working_bytes;
    scans.push_back(impatient.StartScan({.sql = request.sql, .schema = Schema()}));
    ASSERT_TRUE(scans.back().Write(columns).ok());
    while (impatient.GetStatus().value().counters.working_bytes == held) continue;
    while (impatient.GetStatus().value().counters.queued_bytes > 0) continue;
    refusal = impatient.Aggregate(request).status();
  }
  EXPECT_TRUE(absl::IsResourceExhausted(refusal) && IsRetryable(refusal)) << refusal;
  EXPECT_EQ(SqlState(refusal), "53000");

  Client patient({.address = server.address(), .retry = kPatient});
  const uint64_t failures = impatient.GetStatus().value().counters.failed_requests;
  std::string answer;
  patient.Submit(request, Into(answer));
  while (impatient.GetStatus().value().counters.failed_requests < failures + 2) continue;
  EXPECT_EQ(Text(patient.Aggregate({.sql = kSum, .columns = columns})), "4999950000");
  scans.clear();
  patient.Wait();
  EXPECT_EQ(answer, "100000");
}

TEST(Interruption, EndsEveryKindOfWait) {
  ServerProcess server({"--small"});
  int polls = 0;
  const auto caller = std::this_thread::get_id();
  Client client({.address = server.address(), .retry = kEndless, .is_interrupted = [&] {
                   EXPECT_EQ(std::this_thread::get_id(), caller);
                   return polls > 0 && ++polls % 3 == 0;
                 }});
  ASSERT_TRUE(client.ListTables().ok());
  Freeze(server);
  polls = 1;
  const absl::Status interrupted = absl::CancelledError("the call was interrupted");
  EXPECT_EQ(client.Aggregate({.sql = kSum}).status(), interrupted);
  EXPECT_EQ(client.Describe({.sql = kSum}).status(), interrupted);
  EXPECT_EQ(client.StartScan({.sql = kSum}).Finish().status(), interrupted);
  EXPECT_EQ(client.StartPut({.table = "t"}).Commit().status(), interrupted);
  server.Stop(SIGKILL);
  EXPECT_EQ(client.ListTables().status(), interrupted);  // in its pause
}

TEST(Retry, ALongWaitIsSpentInTheCallersFunction) {
  ServerProcess server({"--small"});
  bool interrupts = false;
  int waits = 0;
  const auto caller = std::this_thread::get_id();
  Client client({.address = server.address(), .wait = [&](int fd) {
                   EXPECT_EQ(std::this_thread::get_id(), caller);
                   ++waits;
                   if (interrupts) return true;
                   kill(server.pid(), SIGCONT);
                   pollfd event{.fd = fd, .events = POLLIN};
                   EXPECT_EQ(poll(&event, 1, /*timeout=*/60'000), 1);
                   return false;
                 }});
  const std::function<absl::Status()> calls[] = {
      [&] { return client.ListTables().status(); },
      [&] { return client.Aggregate({.sql = "select count(*) from t", .row_count = 1}).status(); },
      [&] { return client.StartScan({.sql = kSum, .schema = Schema()}).Finish().status(); },
  };
  for (const auto& call : calls) {
    Freeze(server);
    interrupts = true;
    EXPECT_EQ(call(), absl::CancelledError("the call was interrupted"));
    interrupts = false;
    waits = 0;
    EXPECT_EQ(call(), absl::OkStatus());
    EXPECT_GT(waits, 0);
  }
}

}  // namespace
}  // namespace gpuagg::test
