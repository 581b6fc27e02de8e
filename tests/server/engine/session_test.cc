// Drives sessions on a real device, through a front end that has no protocol at all.

#include "server/engine/session.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>
#include <functional>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "server/device/devices.h"

namespace gpuagg::engine {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;
using Numbers = std::vector<int64_t>;

constexpr char kSum[] = "select sum(x)::int8 from t";

RequestColumns ColumnX(const Numbers& numbers = {}) {
  RequestColumns columns(1);
  columns[0].name = "x";
  columns[0].type = static_cast<int>(TypeId::kInt8);
  columns[0].values = {reinterpret_cast<const char*>(numbers.data()), numbers.size() * 8};
  return columns;
}

RequestBatch BatchOf(const Numbers& numbers) { return {true, numbers.size(), ColumnX(numbers)}; }

// Its "bytes" are the index of a function that makes the decoded message.
class MemoryTransport final : public Transport {
 public:
  std::string EncodeRequest(uint64_t id, const char* sql, const Numbers& rows, uint32_t calls = 1) {
    return Encode<Request>(requests_, [=] {
      return Request{.id = id, .sql = sql, .batch = BatchOf(rows), .call_count = calls};
    });
  }
  void SendMany(const std::vector<std::string>& requests, const std::vector<uint64_t>& cancel_ids) {
    inbox_.push_back(Encode<ManyMessage>(manys_, [=] {
      return ManyMessage{{requests.begin(), requests.end()}, cancel_ids};
    }));
  }
  // The SQL is null for a message with no query.
  void SendScan(const char* sql, const Numbers& rows) {
    inbox_.push_back(Encode<ScanMessage>(scans_, [=] {
      ScanMessage message{.batch = BatchOf(rows)};
      if (sql != nullptr) message.query = Request{.sql = sql, .schema = ColumnX()};
      return message;
    }));
  }
  void SendPut(const char* table, const Numbers& rows, bool commits) {
    inbox_.push_back(Encode<PutMessage>(puts_, [=] {
      PutMessage message{.batch = BatchOf(rows), .commits = commits};
      if (table != nullptr) message.header = {.table = table, .schema = {{"x", {TypeId::kInt8}}}};
      return message;
    }));
  }

  void AwaitMessage() override {}
  absl::Status Decode(absl::string_view bytes, Request& request) const override {
    return Make(requests_, bytes, request);
  }
  absl::Status Decode(absl::string_view bytes, ManyMessage& message) const override {
    return Make(manys_, bytes, message);
  }
  absl::Status Decode(absl::string_view bytes, ScanMessage& message) const override {
    return Make(scans_, bytes, message);
  }
  absl::Status Decode(absl::string_view bytes, PutMessage& message) const override {
    return Make(puts_, bytes, message);
  }
  absl::Status Interruption() const override { return absl::OkStatus(); }
  void Abort(const absl::Status& status) override { ADD_FAILURE() << status; }

 private:
  template <typename Message>
  using Makers = std::deque<std::function<Message()>>;

  template <typename Message>
  static std::string Encode(Makers<Message>& makers, std::function<Message()> make) {
    makers.push_back(std::move(make));
    return std::to_string(makers.size() - 1);
  }
  template <typename Message>
  static absl::Status Make(const Makers<Message>& makers, absl::string_view bytes, Message& made) {
    made = makers.at(std::stoul(std::string(bytes)))();
    return absl::OkStatus();
  }

  absl::StatusOr<bool> TakeMessage(std::string& message) override {
    if (inbox_.empty()) return false;
    message = inbox_.front();
    inbox_.pop_front();
    return true;
  }

  std::deque<std::string> inbox_;
  Makers<Request> requests_;
  Makers<ManyMessage> manys_;
  Makers<ScanMessage> scans_;
  Makers<PutMessage> puts_;
};

// Keeps the first column of each answer, and the SQLSTATE of each error.
struct MemorySink final : StreamSink {
  absl::Status AddAnswer(uint64_t id, const Answer& answer, const Plan& /*plan*/,
                         bool /*as_lists*/) override {
    const Column& column = answer.columns.at(0);
    for (size_t row = 0; row < column.rows; ++row) {
      answers[id].push_back(ElementAt<int64_t>(column.values, row));
    }
    requests_in_launch[id] = answer.execution.requests_in_launch;
    return absl::OkStatus();
  }
  absl::Status AddRows(uint64_t id, const Answer& rows, const Plan& plan, bool as_lists) override {
    return AddAnswer(id, rows, plan, as_lists);
  }
  void AddError(uint64_t id, const absl::Status& error) override { errors[id] = SqlStateOf(error); }
  void Flush() override { flushed = answers.size() + errors.size(); }

  std::map<uint64_t, Numbers> answers;
  std::map<uint64_t, uint32_t> requests_in_launch;
  std::map<uint64_t, std::string> errors;
  size_t flushed = 0;
};

class SessionTest : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_EQ(engine_.Start(), absl::OkStatus()); }
  void TearDown() override {
    EXPECT_EQ(engine_.sessions.count(), 0);
    EXPECT_TRUE(engine_.sessions.Drain(absl::ZeroDuration()));
    EXPECT_EQ(engine_.queue.held() + engine_.working_memory.held(), 0);
  }

  std::unique_ptr<Session> Open() { return Session::Open(engine_, transport_).value(); }

  Scheduler scheduler_{FindDevices({.specializing = Specializing::kNever}).value(), {}};
  Engine engine_{scheduler_, Limits()};
  MemoryTransport transport_;
  MemorySink sink_;
};

TEST_F(SessionTest, AnswersOneRequest) {
  EXPECT_EQ(Open()->Aggregate(transport_.EncodeRequest(7, kSum, {40, 2}), sink_), absl::OkStatus());
  const std::string bad = transport_.EncodeRequest(8, "select sum(x) from t where x > $1", {1});
  EXPECT_EQ(SqlStateOf(Open()->Aggregate(bad, sink_)), "42P02");
  EXPECT_THAT(sink_.answers, ElementsAre(Pair(7, Numbers{42})));
  EXPECT_EQ(engine_.requests, 2);
  EXPECT_EQ(engine_.failed_requests, 1);
  EXPECT_EQ(engine_.calls, 1);
}

TEST_F(SessionTest, AnswersAStreamWithAnErrorAndACancellation) {
  Numbers many_rows(200'000);
  std::iota(many_rows.begin(), many_rows.end(), 1);
  std::vector<std::string> requests = {
      transport_.EncodeRequest(100, "select count(distinct x) from t", many_rows, 4'000'000),
      transport_.EncodeRequest(101, "select sum(x) from t where x > $1", {1}),
      transport_.EncodeRequest(102, kSum, many_rows)};
  std::map<uint64_t, Numbers> expected = {{102, {20'000'100'000}}};
  for (int id = 0; id < 50; ++id) {
    requests.push_back(transport_.EncodeRequest(id, kSum, {id, 1000}));
    expected[id] = {id + 1000};
  }
  transport_.SendMany(requests, {});
  transport_.SendMany({}, {100});  // it would take hours

  EXPECT_EQ(Open()->AggregateMany(sink_), absl::OkStatus());
  EXPECT_EQ(sink_.answers, expected);
  EXPECT_THAT(sink_.errors, ElementsAre(Pair(100, "57014"), Pair(101, "42P02")));
  EXPECT_GT(sink_.requests_in_launch[25], 1);
  EXPECT_EQ(sink_.flushed, requests.size());
  EXPECT_EQ(engine_.requests, requests.size());
  EXPECT_EQ(engine_.failed_requests, 2);
}

TEST_F(SessionTest, AnswersABatchScan) {
  transport_.SendScan("select count(*) from t group by x order by x", {1, 2, 2});
  transport_.SendScan(nullptr, {3, 2, 1});
  EXPECT_EQ(Open()->AggregateScan(sink_), absl::OkStatus());
  EXPECT_THAT(sink_.answers, ElementsAre(Pair(0, Numbers{2, 3, 1})));

  transport_.SendScan(nullptr, {1});
  EXPECT_EQ(SqlStateOf(Open()->AggregateScan(sink_)), "08P01");
  EXPECT_EQ(engine_.requests, 2);
  EXPECT_EQ(engine_.failed_requests, 1);
}

TEST_F(SessionTest, PutsDescribesListsAndDropsATable) {
  transport_.SendPut("t", {1, 2}, /*commits=*/false);
  transport_.SendPut(nullptr, {3}, /*commits=*/true);
  EXPECT_EQ(Open()->PutTable().value()->source().rows, 3);
  const auto described = Open()->Describe({.sql = "select max(x) as m from t"}, true);
  EXPECT_EQ(described.value()->plan.result_schema.at(0).name, "m");
  EXPECT_EQ(Open()->ListTables("").size(), 1);
  EXPECT_EQ(Open()->DropTable("t"), absl::OkStatus());
  EXPECT_EQ(Open()->ListTables("t").size(), 0);
}

}  // namespace
}  // namespace gpuagg::engine
