// Speaks the protocol without the client library, which would refuse much of this before sending.

#include <google/protobuf/text_format.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <gtest/gtest.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "gpuagg/v1/aggregator.grpc.pb.h"
#include "tests/support/run_program.h"
#include "tests/support/server_process.h"

namespace gpuagg::test {
namespace {

using enum grpc::StatusCode;

template <typename Message>
Message Parse(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return message;
}

std::string Repeated(const std::string& text, size_t times) {
  std::string all;
  for (size_t i = 0; i < times; ++i) all += text;
  return all;
}

::testing::AssertionResult Says(const std::string& text, const std::string& part) {
  if (text.find(part) != std::string::npos) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << '"' << text << "\" lacks \"" << part << '"';
}

const char kOneTwoThree[] = "batch { columns { name: 'x' type: INT4 list { ints: [1, 2, 3] } } }";

std::string WithSql(const std::string& sql) { return "sql: '" + sql + "' " + kOneTwoThree; }
std::string WithCalls(const std::string& calls) {
  return WithSql("SELECT sum(x) FROM t") + " calls { " + calls + " }";
}
std::string WithColumn(const std::string& column) {
  return "sql: 'SELECT max(x) FROM t' batch { row_count: 2 columns { name: 'x' " + column + " } }";
}

struct BadRequest {
  std::string text;
  grpc::StatusCode code;
  std::string cause;
};

std::vector<BadRequest> BadRequests() {
  const std::string offsets = R"(type: TEXT offsets: '\0\0\0\0\1\0\0\0\2\0\0\0' )";
  return {
      {WithSql("SELEC 1"), INVALID_ARGUMENT, "syntax error"},
      {WithSql("SELECT sum(y) FROM t"), INVALID_ARGUMENT, "\"y\" does not exist"},
      {WithSql("SELECT sum(x) OVER () FROM t"), UNIMPLEMENTED, "window"},
      {WithSql("SELECT sum(" + Repeated("abs(", 5000) + "x" + Repeated(")", 5001) + " FROM t"),
       RESOURCE_EXHAUSTED, "200"},
      {WithSql("SELECT 1" + Repeated(" ", 300'000)), RESOURCE_EXHAUSTED, "262144"},
      {WithSql("SELECT sum(x + $1) FROM t"), INVALID_ARGUMENT, "$1"},
      {WithSql("SELECT sum(6 / (x - 2)) FROM t"), OUT_OF_RANGE, "division by zero"},
      {WithSql("SELECT x * 1000000000, count(*) FROM t GROUP BY 1"), OUT_OF_RANGE, "out of range"},
      {"sql: 'SELECT count(*) FROM absent'", NOT_FOUND, "table \"absent\" does not exist"},
      {"sql: 'SELECT count(*) FROM t' batch { row_count: 18446744073709551615 }",
       RESOURCE_EXHAUSTED, "rows in a batch"},
      {WithCalls("row_starts: 2 row_counts: 2"), OUT_OF_RANGE, "past the end"},
      {WithCalls("row_starts: 2 row_counts: 18446744073709551615"), OUT_OF_RANGE, "past the end"},
      {WithCalls("row_starts: [0, 1] row_counts: 1"), INVALID_ARGUMENT, "row_starts"},
      {WithCalls("count: 4294967295"), RESOURCE_EXHAUSTED, "calls"},
      {WithCalls("count: 2 parameters { type: INT4 values: 'abcd' }"), INVALID_ARGUMENT, "$1"},
      {WithColumn("type: INT4 values: 'abcdefg'"), INVALID_ARGUMENT, "7 bytes, but 2 rows need 8"},
      {WithColumn("type: INT2 values: 'abcde'"), INVALID_ARGUMENT, "5 bytes, but 2 rows need 4"},
      {WithColumn("type: INT2 values: 'abcd' validity: 'ab'"), INVALID_ARGUMENT, "validity"},
      {WithColumn("values: 'abcd'"), INVALID_ARGUMENT, "type is missing"},
      {WithColumn("type: NUMERIC precision: 39"), INVALID_ARGUMENT, "precision"},
      {WithColumn("type: NUMERIC precision: 3 values: 'abcdefghabcdefgh'"), INVALID_ARGUMENT,
       "numeric"},
      {WithColumn(offsets + "values: 'a'"), INVALID_ARGUMENT, "offset 2"},
      {WithColumn(offsets + R"(values: 'a\377')"), INVALID_ARGUMENT, "UTF-8"},
      {WithColumn("type: TEXT values: 'abcdefgh' dictionary {}"), INVALID_ARGUMENT, "dictionary"},
      {WithColumn("type: INT4 list { ints: 1 }"), INVALID_ARGUMENT, "1 rows, not 2"},
      {WithColumn("type: INT2 list { ints: [1, 40000] }"), INVALID_ARGUMENT, "40000"},
      {WithColumn("type: INT4 list { ints: [1, 2] null_rows: 2 }"), INVALID_ARGUMENT, "null_rows"},
      {WithColumn("type: DATE list { texts: ['2024-01-01', 'soon'] }"), INVALID_ARGUMENT, "soon"},
  };
}

class Wire : public ::testing::Test {
 protected:
  // The parts of each request's reply, by its place in the message.
  std::map<size_t, std::vector<v1::AggregateReply>> SendTogether(
      const std::vector<std::string>& requests) {
    v1::AggregateManyRequest message;
    for (const std::string& text : requests) {
      v1::AggregateRequest& request = *message.add_requests() = Parse<v1::AggregateRequest>(text);
      request.set_id(message.requests_size() - 1);
    }
    grpc::ClientContext context;
    const auto stream = stub_->AggregateMany(&context);
    stream->WriteLast(message, {});
    std::map<size_t, std::vector<v1::AggregateReply>> parts;
    for (v1::AggregateManyReply replies; stream->Read(&replies);) {
      for (const auto& reply : replies.replies()) parts[reply.id()].push_back(reply);
    }
    EXPECT_EQ(stream->Finish().error_message(), "");
    return parts;
  }

  v1::AggregateReply Send(const std::string& request) { return SendTogether({request})[0].at(0); }

  // Streams bytes to any method, and returns all the bytes of its replies.
  grpc::Status SendBytes(const char* method, const std::vector<std::string>& messages,
                         std::string& replies) {
    // The generic stub is asynchronous, so each operation is awaited before the next starts.
    grpc::CompletionQueue queue;
    const auto await = [&queue] {
      void* tag = nullptr;
      bool ok = false;
      return queue.Next(&tag, &ok) && ok;
    };
    grpc::ClientContext context;
    const auto stream = grpc::GenericStub(channel_).PrepareCall(&context, method, &queue);
    stream->StartCall(this);
    await();
    for (const std::string& message : messages) {
      const grpc::Slice slice(message);
      stream->Write({&slice, 1}, this);
      await();
    }
    stream->WritesDone(this);
    await();
    replies.clear();
    for (grpc::ByteBuffer buffer; stream->Read(&buffer, this), await();) {
      grpc::Slice slice;
      EXPECT_TRUE(buffer.DumpToSingleSlice(&slice).ok());
      replies.append(slice.begin(), slice.end());
    }
    grpc::Status status;
    stream->Finish(&status, this);
    await();
    return status;
  }

  uint64_t PlansMade() {
    grpc::ClientContext context;
    v1::GetStatusReply reply;
    EXPECT_TRUE(stub_->GetStatus(&context, {}, &reply).ok());
    return reply.counters().plans_made();
  }

  const std::shared_ptr<grpc::Channel> channel_ =
      grpc::CreateChannel(ServerProcess::Shared().address(), grpc::InsecureChannelCredentials());
  const std::unique_ptr<v1::Aggregator::Stub> stub_ = v1::Aggregator::NewStub(channel_);
};

std::vector<int64_t> IntsOf(const v1::AggregateReply& reply) {
  if (reply.result().columns().empty()) return {};
  const auto& ints = reply.result().columns(0).list().ints();
  return {ints.begin(), ints.end()};
}

TEST_F(Wire, ABadRequestNamesItsCauseAndItsNeighboursAreAnswered) {
  const std::vector<BadRequest> bad = BadRequests();
  std::vector<std::string> requests;
  for (size_t i = 0; i < bad.size(); ++i) {
    requests.push_back(bad[i].text);
    requests.push_back(WithSql("SELECT sum(x + " + std::to_string(i) + ") FROM t"));
  }
  auto replies = SendTogether(requests);
  for (size_t i = 0; i < bad.size(); ++i) {
    SCOPED_TRACE(bad[i].text.substr(0, 200));
    const v1::Error& error = replies[2 * i].at(0).error();
    EXPECT_EQ(error.code(), bad[i].code);
    EXPECT_TRUE(Says(error.message(), bad[i].cause));
    const v1::AggregateReply& neighbour = replies[2 * i + 1].at(0);
    EXPECT_EQ(IntsOf(neighbour), std::vector{static_cast<int64_t>(6 + 3 * i)});
    EXPECT_GT(neighbour.execution().requests_in_launch(), bad.size()) << "those that fail on rows";
  }
}

TEST_F(Wire, ABadUnaryRequestIsAFailedRpc) {
  for (const BadRequest& bad : BadRequests()) {
    grpc::ClientContext context;
    v1::AggregateReply reply;
    const auto status = stub_->Aggregate(&context, Parse<v1::AggregateRequest>(bad.text), &reply);
    EXPECT_EQ(status.error_code(), bad.code) << bad.text.substr(0, 200);
    EXPECT_TRUE(Says(status.error_message(), bad.cause));
    EXPECT_EQ(context.GetServerTrailingMetadata().count("gpuagg-error-bin"), 1);
  }
}

TEST_F(Wire, EachCallFailsAlone) {
  const v1::AggregateReply reply = Send(WithSql("SELECT sum(6 / (x - $1)) FROM t") + R"(calls {
        parameters { type: TEXT list { texts: ['0', '2', 'two', '0', '2', '4'] } }
        row_starts: [0, 0, 0, 3, 2, 0] row_counts: [3, 3, 3, 1, 1, 3] })");
  EXPECT_EQ(IntsOf(reply), (std::vector<int64_t>{11, 6, -11}));
  EXPECT_EQ(std::vector(reply.call_indexes().begin(), reply.call_indexes().end()),
            (std::vector<uint32_t>{0, 4, 5}));
  const std::vector<std::string> causes = {"division by zero", "two", "past the end"};
  ASSERT_EQ(reply.call_errors_size(), causes.size());
  for (int i = 0; i < reply.call_errors_size(); ++i) {
    EXPECT_EQ(reply.call_errors(i).call_index(), i + 1);
    EXPECT_TRUE(Says(reply.call_errors(i).error().message(), causes[i]));
  }
}

TEST_F(Wire, ListsAreAnsweredWithLists) {
  const v1::AggregateReply reply = Send(R"(
      sql: 'SELECT s, bool_or(b) b, sum(m) m, min(d) d, avg(f) f FROM t GROUP BY s'
      batch {
        columns { name: 's' type: TEXT list { texts: ['é', '', 'é'] null_rows: 1 } }
        columns { name: 'b' type: BOOL list { bools: [false, false, true] } }
        columns { name: 'm' type: NUMERIC precision: 4 scale: 2 list { texts: ['1.5', '2', '.25'] } }
        columns { name: 'd' type: DATE list { texts: ['2024-02-29', 'infinity', '2025-01-01'] } }
        columns { name: 'f' type: FLOAT8 list { floats: [1, 9, 2] null_rows: 1 } } })");
  EXPECT_EQ(reply.result().DebugString(), Parse<v1::Batch>(R"(
      row_count: 2
      columns { name: 's' type: TEXT list { texts: ['é', ''] null_rows: 1 } }
      columns { name: 'b' type: BOOL list { bools: [true, false] } }
      columns { name: 'm' type: NUMERIC precision: 38 scale: 2 list { texts: ['1.75', '2.00'] } }
      columns { name: 'd' type: DATE list { texts: ['2024-02-29', 'infinity'] } }
      columns { name: 'f' type: FLOAT8 list { floats: [1.5, 0] null_rows: 1 } })")
                                              .DebugString());
}

// This channel takes gRPC's default of 4 MiB a message.
TEST_F(Wire, ALargeResultComesInParts) {
  const std::string text(1000, 'a');
  constexpr size_t kCalls = 3000;
  const auto parts = SendTogether({WithSql("SELECT x, \\'" + text + "\\' FROM t") +
                                   " calls { count: " + std::to_string(kCalls) + " }"})[0];
  ASSERT_GT(parts.size(), 2);
  size_t row = 0;
  for (const v1::AggregateReply& part : parts) {
    EXPECT_EQ(part.more(), &part != &parts.back());
    for (int i = 0; i < part.call_indexes_size(); ++i, ++row) {
      ASSERT_EQ(part.call_indexes(i), row / 3);
      ASSERT_EQ(part.result().columns(0).list().ints(i), row % 3 + 1);
      ASSERT_EQ(part.result().columns(1).list().texts(i), text);
    }
    EXPECT_EQ(part.rows_to_come(), 3 * kCalls - row);
  }
  EXPECT_EQ(row, 3 * kCalls);
}

TEST_F(Wire, ThePlanCacheKeepsOnlyRecentPlans) {
  const std::string first = WithSql("SELECT sum(x) AS first FROM t");
  Send(first);
  const uint64_t before = PlansMade();
  Send(first);
  EXPECT_EQ(PlansMade(), before);
  constexpr size_t kOthers = 170;
  for (size_t i = 0; i < kOthers; ++i)
    Send(WithSql("SELECT 1 FROM t" + Repeated(" ", 200'000 + i)));
  EXPECT_EQ(IntsOf(Send(first)), std::vector<int64_t>{6});
  EXPECT_EQ(PlansMade(), before + kOthers + 1);
}

TEST_F(Wire, AScanWithABadMessageGivesNoPartialAnswer) {
  const auto bytes = [](const std::string& text) {
    return Parse<v1::AggregateScanRequest>(text).SerializeAsString();
  };
  const std::string query = bytes(
      "query { sql: 'SELECT sum(x) FROM t' schema { name: 'x' type: INT4 } "
      "result_form: RESULT_FORM_LISTS }");
  const std::string batch = bytes(kOneTwoThree);
  const char* method = "/gpuagg.v1.Aggregator/AggregateScan";
  std::string replies;
  ASSERT_TRUE(SendBytes(method, {query, batch, batch}, replies).ok());
  v1::AggregateReply reply;
  ASSERT_TRUE(reply.ParseFromString(replies));
  EXPECT_EQ(IntsOf(reply), std::vector<int64_t>{12});

  for (const BadRequest& bad : std::vector<BadRequest>{
           {batch.substr(0, batch.size() - 1), INVALID_ARGUMENT, "not a valid"},
           {query, INVALID_ARGUMENT, "first message"},
           {bytes("batch { row_count: 1 }"), INVALID_ARGUMENT, "lacks"},
           {bytes("batch { columns { name: 'x' type: INT8 } }"), INVALID_ARGUMENT, "type"},
           {bytes("partial_states: 'junk'"), INVALID_ARGUMENT, "partial state"},
           {std::string((size_t{64} << 20) + 1, 'a'), RESOURCE_EXHAUSTED, "larger than max"}}) {
    const grpc::Status status = SendBytes(method, {query, batch, bad.text, batch}, replies);
    EXPECT_EQ(status.error_code(), bad.code) << bad.cause;
    EXPECT_TRUE(Says(status.error_message(), bad.cause));
    EXPECT_EQ(replies, "") << bad.cause;
  }
  EXPECT_EQ(SendBytes(method, {batch}, replies).error_code(), INVALID_ARGUMENT);
  EXPECT_EQ(SendBytes(method, {}, replies).error_code(), INVALID_ARGUMENT);
}

// Their messages are small enough to write by hand: a field's tag, a length, then text.
TEST_F(Wire, HealthAndReflectionAnswer) {
  const std::string name = "\x14gpuagg.v1.Aggregator";
  const char* health = "/grpc.health.v1.Health/Check";
  std::string replies;
  EXPECT_TRUE(SendBytes(health, {"\x0a" + name}, replies).ok());
  EXPECT_EQ(replies, "\x08\x01") << "SERVING";
  EXPECT_EQ(SendBytes(health, {"\x0a\x01?"}, replies).error_code(), NOT_FOUND);

  const char* reflection = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo";
  EXPECT_TRUE(SendBytes(reflection, {"\x3a\x01*"}, replies).ok()) << "list_services";
  EXPECT_TRUE(Says(replies, name));
  EXPECT_TRUE(SendBytes(reflection, {'\x22' + name}, replies).ok()) << "file_containing_symbol";
  EXPECT_TRUE(Says(replies, "AggregateScanRequest"));
  EXPECT_TRUE(SendBytes(reflection, {"\x22\x15grpc.health.v1.Health"}, replies).ok());
  EXPECT_TRUE(Says(replies, "HealthCheckResponse"));
}

TEST(StartUp, WithoutADeviceSaysWhatToInstall) {
  const TemporaryFolder empty;
  // The address is unusable, so that a server which finds a device all the same still ends.
  const Outcome outcome = RunProgram(
      {.arguments = {"gpuagg-server", "--listen=unix:" + (empty.path() / "no/socket").string()},
       .environment = {"OCL_ICD_VENDORS=" + empty.path().string(), "OCL_ICD_FILENAMES="}});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_TRUE(Says(outcome.errors, "no OpenCL device"));
  EXPECT_TRUE(Says(outcome.errors, "pocl-opencl-icd"));
}

}  // namespace
}  // namespace gpuagg::test
