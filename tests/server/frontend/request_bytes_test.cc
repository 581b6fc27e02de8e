#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <map>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "gpuagg/v1/aggregator.pb.h"
#include "proto/wire.h"
#include "server/device/devices.h"
#include "server/frontend/wire/parse_message.h"
#include "tests/server/frontend/scripted_transport.h"

namespace gpuagg::engine {
namespace {

std::string Serialized(const std::string& text) {
  v1::AggregateRequest request;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &request)) << text;
  return request.SerializeAsString();
}

std::string Serialized(const ValueList& list) {
  v1::ValueList message;
  for (const bool value : list.bools) message.add_bools(value);
  for (const int64_t value : list.ints) message.add_ints(value);
  for (const double value : list.floats) message.add_floats(value);
  for (const absl::string_view value : list.texts) message.add_texts(std::string(value));
  for (const uint64_t row : list.null_rows) message.add_null_rows(row);
  return message.SerializeAsString();
}

void ExpectSame(const RequestColumns& views,
                const google::protobuf::RepeatedPtrField<v1::Column>& columns) {
  ASSERT_EQ(views.size(), columns.size());
  for (int i = 0; i < columns.size(); ++i) {
    const RequestColumn& view = views[i];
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
    EXPECT_EQ(view.list != nullptr ? Serialized(*view.list) : "none",
              column.has_list() ? column.list().SerializeAsString() : "none");
  }
}

void ExpectSame(const Request& view, const v1::AggregateRequest& request) {
  const v1::Calls& calls = request.calls();
  EXPECT_EQ(view.id, request.id());
  EXPECT_EQ(view.sql, request.sql());
  EXPECT_EQ(view.batch.is_given, request.has_batch());
  EXPECT_EQ(view.batch.row_count, request.batch().row_count());
  ExpectSame(view.batch.columns, request.batch().columns());
  EXPECT_EQ(view.call_count, calls.count());
  ExpectSame(view.parameters, calls.parameters());
  EXPECT_EQ(view.row_starts, std::vector(calls.row_starts().begin(), calls.row_starts().end()));
  EXPECT_EQ(view.row_counts, std::vector(calls.row_counts().begin(), calls.row_counts().end()));
  EXPECT_EQ(static_cast<int>(view.result_form), request.result_form());
  EXPECT_EQ(view.timeout_milliseconds, request.timeout_milliseconds());
}

TEST(WireTransport, ReadsJoinedAndDamagedMessagesAsProtobufDoes) {
  const google::protobuf::LogSilencer quiet;
  const std::vector<std::string> fragments = {
      Serialized("id: 300 sql: 'SELECT é' result_form: RESULT_FORM_LISTS timeout_milliseconds: 9"),
      Serialized("batch { row_count: 2 columns { name: 'x' type: NUMERIC precision: 9 scale: 2 "
                 "values: 'abcd' validity: 'v' } columns { offsets: 'oo' } }"),
      Serialized("batch { columns { dictionary { offsets: 'ab' values: 'c' } } "
                 "columns { list { ints: [1, -2] null_rows: 1 } } }"),
      Serialized("calls { count: 2 parameters { list { texts: 'a' } } row_starts: [1, 70000] "
                 "row_counts: [3, 4] }"),
      Serialized("batch { columns { list { bools: [true, false] floats: [-0.5, 1e300] } } }"),
      "\x1a\x0d\x12\x0b\x4a\x09\x19ghijklmn",  // a float that is not packed
      "\x22\x04\x18\x05\x20\x06",              // ranges that are not packed
      "\x78\x01"};                             // a field of a later version
  Request view;
  const Limits limits;
  const ScriptedTransport transport(limits);
  int damaged_but_read = 0;
  for (int seed = 0; seed < 5000; ++seed) {
    std::mt19937_64 random(seed);
    std::string bytes;
    for (int i = 0; i <= seed % 4; ++i) bytes += fragments[random() % fragments.size()];
    const bool is_damaged = seed % 5 != 0;
    if (is_damaged) bytes[random() % bytes.size()] = static_cast<char>(random());
    if (!transport.Decode(bytes, view).ok()) {
      ASSERT_TRUE(is_damaged) << "seed " << seed;
      continue;
    }
    damaged_but_read += is_damaged ? 1 : 0;
    v1::AggregateRequest request;
    ASSERT_TRUE(request.ParseFromString(bytes)) << "seed " << seed;
    request.DiscardUnknownFields();
    ExpectSame(view, request);
    ASSERT_FALSE(HasFailure()) << "seed " << seed;
  }
  EXPECT_GT(damaged_but_read, 500);
}

TEST(AggregateMany, RefusesOnlyTheRequestsThatDoNotParse) {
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
  const std::vector<std::string> requests = {
      Serialized("id: 1 sql: 'SELECT x FROM t GROUP BY x' " + batch),
      Serialized("id: 2 sql: 'SELECT max(x) FROM t' " + batch),
      "\x08\x03\x12\x01\xff",  // SQL that is not UTF-8
      "\x08\x05\x1a\x7f",      // a batch that is cut short
      Serialized("id: 4 sql: 'SELECT min(x) FROM t' " + batch)};
  std::string message;
  for (const std::string& request : requests) {
    wire::WireWriter(message).Bytes(v1::AggregateManyRequest::kRequestsFieldNumber, request);
  }
  ScriptedTransport transport(engine.limits, {message});
  EXPECT_TRUE(transport.Call(engine, Method::kAggregateMany).ok());
  std::map<uint64_t, v1::AggregateReply> replies;
  for (const std::string& bytes : transport.replies) {
    v1::AggregateManyReply sent;
    ASSERT_TRUE(sent.ParseFromString(bytes));
    for (const v1::AggregateReply& reply : sent.replies()) replies[reply.id()] = reply;
  }
  ASSERT_EQ(replies.size(), 5);
  for (const uint64_t id : {3, 5}) {
    EXPECT_EQ(replies[id].error().message(),
              NotAValid(*v1::AggregateRequest::descriptor()).message());
  }
  EXPECT_EQ(replies[4].result().columns(0).values(), "AAAA");
  EXPECT_EQ(replies[1].result().columns(0).values(), keys);
  EXPECT_EQ(replies[1].execution().launches(), 2);
  EXPECT_EQ(replies[2].result().columns(0).values(), "ZZZZ");
  EXPECT_EQ(engine.queue.held(), 0);
}

}  // namespace
}  // namespace gpuagg::engine
