#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <map>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "proto/wire.h"
#include "server/device/devices.h"
#include "server/frontend/wire/many_stream.h"
#include "server/frontend/wire/parse_message.h"
#include "server/frontend/wire/request_view.h"

namespace gpuagg::engine {
namespace {

std::string Serialized(const std::string& text) {
  v1::AggregateRequest request;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &request)) << text;
  return request.SerializeAsString();
}

void ExpectSame(const WireColumns& views,
                const google::protobuf::RepeatedPtrField<v1::Column>& columns) {
  ASSERT_EQ(views.size(), columns.size());
  for (int i = 0; i < columns.size(); ++i) {
    const WireColumn& view = views[i];
    const v1::Column& column = columns[i];
    EXPECT_EQ(view.name, column.name());
    EXPECT_EQ(view.type, column.type());
    EXPECT_EQ(view.precision, column.precision());
    EXPECT_EQ(view.scale, column.scale());
    EXPECT_EQ(view.values, column.values());
    EXPECT_EQ(view.validity, column.validity());
    EXPECT_EQ(view.offsets, column.offsets());
    EXPECT_EQ(view.dictionary.has_value(), column.has_dictionary());
    EXPECT_EQ(view.dictionary.value_or(StringsView()).offsets, column.dictionary().offsets());
    EXPECT_EQ(view.dictionary.value_or(StringsView()).bytes, column.dictionary().values());
    EXPECT_EQ(view.list != nullptr ? view.list->SerializeAsString() : "none",
              column.has_list() ? column.list().SerializeAsString() : "none");
  }
}

void ExpectSame(const WireRequest& view, const v1::AggregateRequest& request) {
  const v1::Calls& calls = request.calls();
  EXPECT_EQ(view.id, request.id());
  EXPECT_EQ(view.sql, request.sql());
  EXPECT_EQ(view.has_batch, request.has_batch());
  EXPECT_EQ(view.batch.row_count, request.batch().row_count());
  ExpectSame(view.batch.columns, request.batch().columns());
  EXPECT_EQ(view.call_count, calls.count());
  ExpectSame(view.parameters, calls.parameters());
  EXPECT_EQ(view.row_starts, std::vector(calls.row_starts().begin(), calls.row_starts().end()));
  EXPECT_EQ(view.row_counts, std::vector(calls.row_counts().begin(), calls.row_counts().end()));
  EXPECT_EQ(view.result_form, request.result_form());
  EXPECT_EQ(view.timeout_milliseconds, request.timeout_milliseconds());
}

TEST(WireRequest, ReadsJoinedAndDamagedMessagesAsProtobufDoes) {
  const google::protobuf::LogSilencer quiet;
  const std::vector<std::string> pieces = {
      Serialized("id: 300 sql: 'SELECT é' result_form: RESULT_FORM_LISTS timeout_milliseconds: 9"),
      Serialized("batch { row_count: 2 columns { name: 'x' type: NUMERIC precision: 9 scale: 2 "
                 "values: 'abcd' validity: 'v' } columns { offsets: 'oo' } }"),
      Serialized("batch { columns { dictionary { offsets: 'ab' values: 'c' } } "
                 "columns { list { ints: [1, -2] null_rows: 1 } } }"),
      Serialized("calls { count: 2 parameters { list { texts: 'a' } } row_starts: [1, 70000] "
                 "row_counts: [3, 4] }"),
      "\x22\x04\x18\x05\x20\x06",  // ranges that are not packed
      "\x78\x01"};                 // a field of a later version
  WireRequest view;
  int damaged_but_read = 0;
  for (int seed = 0; seed < 5000; ++seed) {
    std::mt19937_64 random(seed);
    std::string bytes;
    for (int i = 0; i <= seed % 4; ++i) bytes += pieces[random() % pieces.size()];
    const bool is_damaged = seed % 5 != 0;
    if (is_damaged) bytes[random() % bytes.size()] = static_cast<char>(random());
    if (!view.Parse(bytes, Limits()).ok()) {
      ASSERT_TRUE(is_damaged) << "seed " << seed;
      continue;
    }
    damaged_but_read += is_damaged ? 1 : 0;
    v1::AggregateRequest request;
    ASSERT_TRUE(request.ParseFromString(bytes)) << "seed " << seed;
    ExpectSame(view, request);
    ASSERT_FALSE(HasFailure()) << "seed " << seed;
  }
  EXPECT_GT(damaged_but_read, 500);
}

// Sends one message, and keeps the replies by id.
class OneMessage final : public ManyStream {
 public:
  explicit OneMessage(const std::vector<std::string>& requests) {
    for (const std::string& request : requests) {
      wire::WireWriter(message_).Bytes(v1::AggregateManyRequest::kRequestsFieldNumber, request);
    }
  }

  absl::StatusOr<std::optional<size_t>> Read(std::string& message) override {
    message = std::exchange(message_, "");
    return message.empty() ? std::nullopt : std::optional(message.size());
  }
  bool Write(std::string bytes) override {
    v1::AggregateManyReply message;
    EXPECT_TRUE(message.ParseFromString(bytes));
    for (const v1::AggregateReply& reply : message.replies()) replies[reply.id()] = reply;
    return true;
  }
  absl::Status Interruption() const override { return absl::OkStatus(); }

  std::map<uint64_t, v1::AggregateReply> replies;

 private:
  std::string message_;
};

TEST(ServeMany, RefusesOnlyTheRequestsThatDoNotParse) {
  auto devices = FindDevices({});
  ASSERT_TRUE(devices.ok()) << devices.status();
  Scheduler scheduler(*std::move(devices), {});
  Engine engine(scheduler, Limits());
  ASSERT_TRUE(engine.Start().ok());

  // The first has more groups than a new plan expects, and so runs again.
  std::string keys;
  for (char key = 'A'; key <= 'Z'; ++key) keys += std::string(4, key);
  const std::string batch =
      "batch { row_count: 26 columns { name: 'x' type: INT4 values: '" + keys + "' } }";
  OneMessage stream({Serialized("id: 1 sql: 'SELECT x FROM t GROUP BY x' " + batch),
                     Serialized("id: 2 sql: 'SELECT max(x) FROM t' " + batch),
                     "\x08\x03\x12\x01\xff",  // SQL that is not UTF-8
                     "\x08\x05\x1a\x7f",      // a batch that is cut short
                     Serialized("id: 4 sql: 'SELECT min(x) FROM t' " + batch)});
  EXPECT_TRUE(ServeMany(engine, stream).ok());
  ASSERT_EQ(stream.replies.size(), 5);
  for (const uint64_t id : {3, 5}) {
    EXPECT_EQ(stream.replies[id].error().message(),
              NotAValid("gpuagg.v1.AggregateRequest").message());
  }
  EXPECT_EQ(stream.replies[4].result().columns(0).values(), "AAAA");
  EXPECT_EQ(stream.replies[1].result().columns(0).values(), keys);
  EXPECT_EQ(stream.replies[1].execution().launches(), 2);
  EXPECT_EQ(stream.replies[2].result().columns(0).values(), "ZZZZ");
  EXPECT_EQ(engine.queue.held(), 0);
}

}  // namespace
}  // namespace gpuagg::engine
