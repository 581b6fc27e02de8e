#include "tests/server/fuzz/fuzzed_service.h"

#include <google/protobuf/text_format.h>

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <utility>

#include "gpuagg/v1/aggregator.pb.h"
#include "server/device/devices.h"
#include "tests/server/frontend/scripted_transport.h"

namespace gpuagg::engine::fuzz {
namespace {

// A few bytes can ask for hours of work.
constexpr std::chrono::milliseconds kTimeout{100};

constexpr char kTable[] = R"(
  header { table: 't' mode: PUT_MODE_REPLACE }
  batch {
    columns { name: 'b' type: BOOL list { bools: [true, false, true, true] null_rows: 3 } }
    columns { name: 'h' type: INT2 list { ints: [0, -32768, 7, 7] } }
    columns { name: 'i' type: INT4 list { ints: [1, 2, 2147483647, 0] null_rows: 0 } }
    columns { name: 'x' type: INT8 list { ints: [-9223372036854775808, 3, 3, 0] } }
    columns { name: 'r' type: FLOAT4 list { floats: [0.1, -1e38, nan, 0] null_rows: 3 } }
    columns { name: 'f' type: FLOAT8 list { floats: [1e308, 5e-324, -2.5, inf] } }
    columns { name: 'n' type: NUMERIC precision: 18 scale: 2
              list { texts: ['9999999999999999.99', '0', '-0.01', '2.5'] } }
    columns { name: 'd' type: DATE
              list { texts: ['2024-02-29', '-infinity', '0001-01-01', '5874897-12-31'] } }
    columns { name: 'ts' type: TIMESTAMP
              list { texts: ['2024-01-31 23:59:59.5', 'infinity', '1969-12-31', '1970-01-01'] } }
    columns { name: 'tz' type: TIMESTAMPTZ
              list { texts: ['2024-03-10', '2000-01-01', '2000-01-01', '1-1-1'] null_rows: 3 } }
    columns { name: 's' type: TEXT list { texts: ['', 'a,b', '12', 'é%'] } }
    columns { name: 'u' type: TEXT list { texts: ['a', 'a', '', 'b'] null_rows: 2 } }
  }
  commit: true)";

template <typename Message>
Message Parsed(const std::string& bytes) {
  Message message;
  Require(message.ParseFromString(bytes), "a reply parses");
  return message;
}

void CheckError(const v1::Error& error) {
  RequireBlameless({static_cast<absl::StatusCode>(error.code()), error.message()});
}

void CheckReply(const v1::AggregateReply& reply) {
  CheckError(reply.error());
  for (const v1::CallError& failed : reply.call_errors()) CheckError(failed.error());
}

class Service {
 public:
  Service() {
    Require(engine_.Start().ok(), "the CPU serves");
    v1::PutTableRequest put;
    Require(google::protobuf::TextFormat::ParseFromString(kTable, &put), "the table parses");
    for (const v1::Column& column : put.batch().columns()) {
      v1::Field& field = *put.mutable_header()->add_schema();
      field.set_name(column.name());
      field.set_type(column.type());
      field.set_precision(column.precision());
      field.set_scale(column.scale());
    }
    table_ = {put.SerializeAsString()};
    ResetTables();
    schema_ = engine_.tables.List()[0]->schema();
  }

  const Schema& schema() const { return schema_; }

  void Call(Method method, const std::vector<std::string>& messages) {
    switch (method) {
      case Method::kAggregate:
        Aggregate(messages[0]);
        break;
      case Method::kMany:
        Many(messages);
        break;
      case Method::kScan:
        Scan(messages);
        break;
      case Method::kPut:
        Put(messages);
        break;
      case Method::kDescribe:
        Describe(messages[0]);
        break;
    }
    Require(engine_.queue.held() + engine_.working_memory.held() == 0, "a call frees what it took");
  }

 private:
  void ResetTables() {
    for (const auto& table : engine_.tables.List()) {
      Require(engine_.tables.Drop(table->label().name).ok(), "a listed table can be dropped");
    }
    Require(!Replies(engine::Method::kPutTable, table_).empty(), "the table can be put");
  }

  std::vector<std::string> Replies(engine::Method method, const std::vector<std::string>& sent) {
    ScriptedTransport transport(engine_.limits, sent, Clock::now() + kTimeout);
    RequireBlameless(transport.Call(engine_, method));
    return std::move(transport.replies);
  }

  void Aggregate(const std::string& request) {
    for (const std::string& reply : Replies(engine::Method::kAggregate, {request})) {
      CheckReply(Parsed<v1::AggregateReply>(reply));
    }
  }

  void Many(const std::vector<std::string>& messages) {
    const uint64_t before = engine_.requests;
    uint64_t answered = 0;
    for (const std::string& bytes : Replies(engine::Method::kAggregateMany, messages)) {
      const auto message = Parsed<v1::AggregateManyReply>(bytes);
      for (const v1::AggregateReply& reply : message.replies()) {
        CheckReply(reply);
        answered += reply.more() ? 0 : 1;
      }
    }
    Require(answered == engine_.requests - before, "each request is answered once");
  }

  void Scan(const std::vector<std::string>& messages) {
    for (const std::string& reply : Replies(engine::Method::kAggregateScan, messages)) {
      CheckReply(Parsed<v1::AggregateReply>(reply));
    }
  }

  void Put(const std::vector<std::string>& messages) {
    const std::vector<std::string> replies = Replies(engine::Method::kPutTable, messages);
    if (replies.empty()) return;
    Parsed<v1::Table>(replies[0]);
    v1::AggregateRequest everything;
    everything.set_sql("select * from t");
    everything.set_result_form(v1::RESULT_FORM_LISTS);
    Aggregate(everything.SerializeAsString());
    ResetTables();
  }

  void Describe(const std::string& bytes) {
    for (const std::string& reply : Replies(engine::Method::kDescribe, {bytes})) {
      Parsed<v1::DescribeReply>(reply);
    }
  }

  const google::protobuf::LogSilencer quiet_;
  Scheduler scheduler_{FindDevices({.selection = "cpu",
                                    .specializing = Specializing::kNever,
                                    .arena_bytes = 256 * kKiB,
                                    .slots = 1,
                                    .group_buffer_bytes = 4 * kMiB,
                                    .pool_bytes = kMiB})
                           .value(),
                       {}};
  Engine engine_{scheduler_,
                 {.max_calls = 1000,
                  .max_table_bytes = 64 * kMiB,
                  .max_group_bytes = 16 * kMiB,
                  .max_result_bytes = 16 * kMiB}};
  std::vector<std::string> table_;
  Schema schema_;
};

Service& TheService() {
  static auto* const service = new Service;
  return *service;
}

}  // namespace

void Call(Method method, const std::vector<std::string>& messages) {
  TheService().Call(method, messages);
}

const Schema& TableSchema() { return TheService().schema(); }

void Require(bool condition, absl::string_view promise) {
  if (condition) return;
  std::cerr << "broken: " << promise << "\n";
  std::abort();
}

void RequireBlameless(const absl::Status& status) {
  Require(!absl::IsInternal(status) && !absl::IsUnavailable(status) && !absl::IsUnknown(status),
          status.message());
}

}  // namespace gpuagg::engine::fuzz
