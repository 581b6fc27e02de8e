// Resident tables through a real server, in the messages of the wire.

#include <grpcpp/grpcpp.h>
#include <gtest/gtest.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "gpuagg/v1/aggregator.grpc.pb.h"
#include "tests/support/server_process.h"

namespace gpuagg {
namespace {

using Numbers = std::vector<int64_t>;
using Strings = std::vector<std::string>;

// The table has one column of numbers, x, and one that spells them out, s.
v1::PutTableRequest Header(v1::PutMode mode, const std::string& table = "t") {
  v1::PutTableRequest message;
  message.mutable_header()->set_table(table);
  message.mutable_header()->set_mode(mode);
  for (const auto& [name, type] : {std::pair("x", v1::INT8), std::pair("s", v1::TEXT)}) {
    v1::Field& field = *message.mutable_header()->add_schema();
    field.set_name(name);
    field.set_type(type);
  }
  return message;
}

v1::PutTableRequest RangeHeader(int64_t start, int64_t end) {
  v1::PutTableRequest message = Header(v1::PUT_MODE_REPLACE_RANGE);
  v1::ValueRange& range = *message.mutable_header()->mutable_range();
  range.set_column("x");
  range.set_start(std::to_string(start));
  range.set_end(std::to_string(end));
  return message;
}

v1::PutTableRequest Rows(int64_t first, int64_t count) {
  v1::PutTableRequest message;
  v1::Column& s = *message.mutable_batch()->add_columns();
  v1::Column& x = *message.mutable_batch()->add_columns();
  message.mutable_batch()->set_row_count(count);
  s.set_name("s");
  s.set_type(v1::TEXT);
  x.set_name("x");
  x.set_type(v1::INT8);
  for (int64_t value = first; value < first + count; ++value) {
    s.mutable_list()->add_texts(std::to_string(value));
    x.mutable_values()->append(reinterpret_cast<const char*>(&value), sizeof value);
  }
  return message;
}

v1::PutTableRequest Commit() {
  v1::PutTableRequest message;
  message.set_commit(true);
  return message;
}

v1::AggregateRequest Request(const std::string& sql) {
  v1::AggregateRequest request;
  request.set_sql(sql);
  request.set_result_form(v1::RESULT_FORM_LISTS);
  return request;
}

std::string Text(const grpc::Status& status) {
  return std::to_string(status.error_code()) + " " + status.error_message();
}

// Every value, column by column.
Numbers NumbersOf(const v1::AggregateReply& reply) {
  Numbers numbers;
  for (const v1::Column& column : reply.result().columns()) {
    numbers.insert(numbers.end(), column.list().ints().begin(), column.list().ints().end());
    for (const std::string& text : column.list().texts()) {
      numbers.push_back(text.empty() ? 0 : std::stoll(text));
    }
  }
  return numbers;
}

class Connection {
 public:
  explicit Connection(const std::string& address)
      : stub_(v1::Aggregator::NewStub(
            grpc::CreateChannel(address, grpc::InsecureChannelCredentials()))) {}

  v1::Aggregator::Stub& stub() { return *stub_; }

  template <typename Request, typename Reply>
  grpc::Status Call(grpc::Status (v1::Aggregator::Stub::*method)(grpc::ClientContext*,
                                                                 const Request&, Reply*),
                    const Request& request, Reply& reply) {
    grpc::ClientContext context;
    return (stub().*method)(&context, request, &reply);
  }

  grpc::Status Put(const std::vector<v1::PutTableRequest>& messages, v1::Table* table = nullptr) {
    grpc::ClientContext context;
    v1::Table ignored;
    const auto writer = stub_->PutTable(&context, table != nullptr ? table : &ignored);
    for (const v1::PutTableRequest& message : messages) writer->Write(message);
    writer->WritesDone();
    return writer->Finish();
  }

  grpc::Status Drop(const std::string& table) {
    v1::DropTableRequest request;
    request.set_table(table);
    v1::DropTableReply reply;
    return Call(&v1::Aggregator::Stub::DropTable, request, reply);
  }

  grpc::Status Try(const v1::AggregateRequest& request) {
    v1::AggregateReply reply;
    return Call(&v1::Aggregator::Stub::Aggregate, request, reply);
  }

  Numbers Query(const std::string& sql) {
    v1::AggregateReply reply;
    EXPECT_EQ(Text(Call(&v1::Aggregator::Stub::Aggregate, Request(sql), reply)), "0 ") << sql;
    return NumbersOf(reply);
  }

  v1::GetStatusReply Status() {
    v1::GetStatusReply reply;
    EXPECT_TRUE(Call(&v1::Aggregator::Stub::GetStatus, {}, reply).ok());
    return reply;
  }

  template <typename Condition>
  bool CountersComeTo(const Condition& condition) {
    for (int attempt = 0; attempt < 6000; ++attempt) {
      if (condition(Status().counters())) return true;
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    return false;
  }

 private:
  std::unique_ptr<v1::Aggregator::Stub> stub_;
};

constexpr int kChunkRows = 100;
constexpr int kPoolBytes = 16 << 10;
constexpr int kMaxTableBytes = 8 << 20;
constexpr const char* kSummary = "SELECT count(*), sum(x), count(DISTINCT s) FROM t";

class Tables : public testing::Test, protected Connection {
 protected:
  Tables() : Connection(Server().address()) {}

  static test::ServerProcess& Server() {
    static test::ServerProcess server({"--small", "--chunk-rows", std::to_string(kChunkRows),
                                       "--pool-bytes", std::to_string(kPoolBytes),
                                       "--max-table-bytes", std::to_string(kMaxTableBytes)});
    return server;
  }

  void SetUp() override {
    ASSERT_EQ(Text(Put({Header(v1::PUT_MODE_CREATE), Rows(0, 10), Commit()})), "0 ");
  }

  // Whatever a test did, nothing may outlast the table.
  void TearDown() override {
    EXPECT_TRUE(Drop("t").ok());
    EXPECT_TRUE(CountersComeTo([](const v1::Counters& now) {
      return now.table_bytes() + now.pool_bytes() + now.queued_bytes() == 0;
    }));
  }
};

TEST_F(Tables, ChangeInEachMode) {
  EXPECT_EQ(Query(kSummary), (Numbers{10, 45, 10}));
  EXPECT_TRUE(Put({Header(v1::PUT_MODE_APPEND), Rows(5, 100), Rows(105, 100), Commit()}).ok());
  EXPECT_EQ(Query(kSummary), (Numbers{210, 20945, 205}));
  for (int time = 0; time < 2; ++time) {
    EXPECT_TRUE(Put({RangeHeader(2, 203), Rows(50, 1), Commit()}).ok());
    EXPECT_EQ(Query("SELECT s FROM t"), (Numbers{0, 1, 203, 204, 50}));
  }
  EXPECT_TRUE(Put({Header(v1::PUT_MODE_REPLACE), Commit()}).ok());
  EXPECT_EQ(Query("SELECT count(*), count(DISTINCT s) FROM t WHERE s <> 'a'"), (Numbers{0, 0}));
}

TEST_F(Tables, AreListedAndDescribed) {
  const std::string name = "A \"b\"; --";
  v1::Table put;
  ASSERT_TRUE(Put({Header(v1::PUT_MODE_REPLACE, name), Rows(0, 3), Commit()}, &put).ok());
  EXPECT_EQ(Query(R"(SELECT count(*) FROM "A ""b""; --")"), Numbers{3});
  v1::ListTablesReply list;
  ASSERT_TRUE(Call(&v1::Aggregator::Stub::ListTables, {}, list).ok());
  ASSERT_EQ(list.tables_size(), 2);
  EXPECT_EQ(list.tables(0).DebugString(), put.DebugString());
  EXPECT_EQ(put.row_count(), 3);
  EXPECT_EQ(put.schema(1).type(), v1::TEXT);
  EXPECT_GT(put.version(), list.tables(1).version());
  const v1::GetStatusReply status = Status();
  EXPECT_EQ(status.counters().table_bytes(), put.host_bytes() + list.tables(1).host_bytes());
  // In lines of 64 bytes: each table has two columns, its strings and their places. The ten strings
  // of t, and their places, take two lines.
  EXPECT_EQ(status.counters().pool_bytes(), (4 + 6) * 64);
  EXPECT_EQ(status.devices(0).pool_bytes(), kPoolBytes);
  EXPECT_EQ(status.limits().max_table_bytes(), kMaxTableBytes);
  EXPECT_TRUE(Drop(name).ok());

  v1::DescribeRequest request;
  request.set_sql("SELECT max(s) FROM t");
  request.set_resident(true);
  v1::DescribeReply reply;
  ASSERT_TRUE(Call(&v1::Aggregator::Stub::Describe, request, reply).ok());
  EXPECT_EQ(reply.used_columns(0), 1);
  EXPECT_EQ(reply.results(0).type(), v1::TEXT);
}

TEST_F(Tables, AreNamedWhenMissing) {
  EXPECT_EQ(Text(Try(Request("SELECT count(*) FROM Nowhere"))),
            "5 table \"nowhere\" does not exist");
  EXPECT_EQ(Text(Drop("nowhere")), "5 table \"nowhere\" does not exist");
  EXPECT_EQ(Text(Try(Request("SELECT sum(y) FROM t"))), "3 column \"y\" does not exist");
  EXPECT_EQ(Text(Try(Request("SELECT 1 FROM t, u"))), "5 table \"u\" does not exist");
}

TEST_F(Tables, AnswerCallsOverRowRanges) {
  ASSERT_TRUE(Put({Header(v1::PUT_MODE_APPEND), Rows(10, 290), Commit()}).ok());
  v1::AggregateRequest request = Request("SELECT sum(x) FROM t");
  for (const auto& [start, count] : {std::pair(3, 2), {0, 300}, {299, 2}, {9, 200}}) {
    request.mutable_calls()->add_row_starts(start);
    request.mutable_calls()->add_row_counts(count);
  }
  v1::AggregateReply reply;
  ASSERT_TRUE(Call(&v1::Aggregator::Stub::Aggregate, request, reply).ok());
  EXPECT_EQ(NumbersOf(reply), (Numbers{7, 44850, 21700}));
  ASSERT_EQ(reply.call_errors_size(), 1);
  EXPECT_EQ(reply.call_errors(0).call_index(), 2);
}

TEST_F(Tables, AnswerWhenLargerThanThePool) {
  v1::Table table;
  // Large enough for one message to be stored while the next is read.
  ASSERT_TRUE(
      Put({Header(v1::PUT_MODE_REPLACE), Rows(0, 20'000), Rows(20'000, 20'000), Commit()}, &table)
          .ok());
  EXPECT_GT(table.device_row_count(), 0);
  EXPECT_LT(table.device_row_count(), table.row_count());
  EXPECT_EQ(Query(kSummary), (Numbers{40'000, 799'980'000, 40'000}));
}

TEST_F(Tables, StopAQueryAtItsTimeout) {
  ASSERT_TRUE(Put({Header(v1::PUT_MODE_REPLACE), Rows(0, 20'000), Commit()}).ok());
  v1::AggregateRequest request = Request(kSummary);
  request.mutable_calls()->set_count(1'000'000);
  request.set_timeout_milliseconds(1);
  EXPECT_EQ(Text(Try(request)), "4 the request ran past its timeout of 1 ms");
}

TEST_F(Tables, AreUntouchedByAPutThatFails) {
  const v1::PutTableRequest header = Header(v1::PUT_MODE_REPLACE);
  std::vector<v1::PutTableRequest> bad(5, Rows(0, 2));
  bad[0].mutable_batch()->mutable_columns()->RemoveLast();
  bad[1].mutable_batch()->add_columns()->set_name("x");
  bad[2].mutable_batch()->add_columns()->set_name("y");
  bad[3].mutable_batch()->mutable_columns(1)->set_type(v1::FLOAT8);
  bad[4].mutable_batch()->mutable_columns(0)->set_name("\xff");
  v1::PutTableRequest large = Rows(0, 20'000);
  large.mutable_batch()->mutable_columns(1)->mutable_values()->pop_back();
  const std::pair<std::vector<v1::PutTableRequest>, std::string> cases[] = {
      {{}, "a put's first message needs a header"},
      {{Header(v1::PUT_MODE_UNSPECIFIED), Commit()}, "the put's mode is missing or unknown"},
      {{header, Rows(0, 500)}, "the put ended without a commit"},
      {{header, Commit(), Rows(0, 5)}, "a message follows the put's commit"},
      {{header, header, Commit()}, "only a put's first message has a header"},
      {{header, Rows(0, 500), bad[0], Commit()}, "column \"x\": a batch lacks it"},
      {{header, bad[1], Commit()}, "column \"x\": a batch has it twice"},
      {{header, bad[2], Commit()}, "column \"y\": a batch has it, but the put's schema does not"},
      {{header, bad[3], Commit()}, "column \"x\": its type in a batch is not the schema's bigint"},
      {{header, Commit(), bad[4]},
       "a message is not a valid gpuagg.v1.PutTableRequest; are its strings UTF-8?"},
      {{header, large, Commit()},
       "column \"x\": values has 159999 bytes, but 20000 rows need 160000"},
  };
  const uint64_t held = Status().counters().table_bytes();
  for (const auto& [messages, error] : cases) EXPECT_EQ(Text(Put(messages)), "3 " + error);

  const grpc::Status past_limit = Put({header, Rows(0, 150'000), Commit()});
  EXPECT_EQ(past_limit.error_code(), grpc::RESOURCE_EXHAUSTED);
  EXPECT_TRUE(past_limit.error_message().ends_with("limit of 8388608 (--max-table-bytes)"));
  EXPECT_EQ(Status().counters().table_bytes(), held);
  EXPECT_EQ(Query(kSummary), (Numbers{10, 45, 10}));
}

// The process that the next test kills.
TEST(Uploader, DISABLED_Stalls) {
  const char* address = std::getenv("STALLED_PUT_ADDRESS");
  ASSERT_NE(address, nullptr);
  Connection connection(address);
  grpc::ClientContext context;
  v1::Table table;
  const auto writer = connection.stub().PutTable(&context, &table);
  writer->Write(Header(v1::PUT_MODE_REPLACE));
  writer->Write(Rows(0, 20'000));
  std::this_thread::sleep_for(std::chrono::minutes(2));
}

TEST_F(Tables, OutliveAClientThatIsKilled) {
  Strings words{"/proc/self/exe", "--gtest_also_run_disabled_tests", "--gtest_filter=Uploader.*",
                "STALLED_PUT_ADDRESS=" + Server().address()};
  std::array<char*, 4> arguments{words[0].data(), words[1].data(), words[2].data()};
  std::vector<char*> environment{words[3].data()};
  for (char** variable = environ; *variable != nullptr; ++variable)
    environment.push_back(*variable);
  environment.push_back(nullptr);
  pid_t uploader = 0;
  ASSERT_EQ(
      posix_spawn(&uploader, arguments[0], nullptr, nullptr, arguments.data(), environment.data()),
      0);
  EXPECT_TRUE(CountersComeTo([](const v1::Counters& now) { return now.table_bytes() > 1 << 20; }));
  v1::Table table;
  EXPECT_TRUE(Put({Header(v1::PUT_MODE_APPEND), Rows(10, 1), Commit()}, &table).ok());
  kill(uploader, SIGKILL);
  waitpid(uploader, nullptr, 0);
  EXPECT_TRUE(CountersComeTo(
      [&](const v1::Counters& now) { return now.table_bytes() == table.host_bytes(); }));
  EXPECT_EQ(Query(kSummary), (Numbers{11, 55, 11}));
}

}  // namespace
}  // namespace gpuagg
