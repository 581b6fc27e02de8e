#include <gtest/gtest.h>

#include <fstream>
#include <future>
#include <numeric>
#include <sstream>

#include "tests/client/cpp/results.h"
#include "tests/support/run_program.h"

namespace gpuagg::test {
namespace {

std::vector<int64_t> Ascending(size_t count) {
  std::vector<int64_t> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

TEST(Request, CarriesEveryTypeThereAndBack) {
  const Value values[] = {
      Value::Bool(true),      Value::Int2(-7),      Value::Int4(70'000),
      Value::Int8(INT64_MIN), Value::Float4(0.1F),  Value::Float8(-1e300),
      Value::Date(-1),        Value::Timestamp(1),  Value::Numeric(18, 4, -12345),
      Value::TimestampTz(-1), Value::Text("naïve"), Value::Text("")};
  Client client = SharedClient();
  for (const Value& value : values) {
    Column column("x", value.type());
    for (int i = 0; i < 5; ++i) column.AppendNull();
    for (int i = 0; i < 7; ++i) column.Append(value.view());
    const std::string text = value.view().ToString(0);
    EXPECT_EQ(Text(client.Aggregate({.sql = "select x, count(*) from t group by x order by x",
                                     .columns = {column.view().Slice(3, 8)}})),
              text + " 6; NULL 2");
    EXPECT_EQ(Text(client.AggregateUnary({.sql = "select count(*) from t where x = $1",
                                          .columns = {column},
                                          .parameters = {value}})),
              "7")
        << text;
  }
}

TEST(Request, ReckonsDaysInItsZone) {
  Client client = SharedClient();
  Column times("z", TypeId::kTimestampTz);
  times.Append(Value::TimestampTz(0).view());
  const char* sql = "select z::date, z::text from t";
  const char* local = "1969-12-31 1969-12-31 19:00:00-05";
  EXPECT_EQ(Text(client.Aggregate({.sql = sql, .columns = {times}, .time_zone = "US/Eastern"})),
            local);
  EXPECT_EQ(Text(client.Aggregate({.sql = sql, .columns = {times}})),
            "1970-01-01 1970-01-01 00:00:00+00");

  absl::StatusOr<Statement> statement = client.Prepare(
      {.sql = sql, .schema = {{"z", TypeId::kTimestampTz}}, .time_zone = "US/Eastern"});
  ASSERT_TRUE(statement.ok());
  std::promise<std::string> answer;
  statement->Submit({times}, {},
                    [&](const absl::StatusOr<Result>& result) { answer.set_value(Text(result)); });
  EXPECT_EQ(answer.get_future().get(), local);
}

TEST(Request, ReadsSlicesOfTheCallersText) {
  Client client = SharedClient();
  const std::vector<int32_t> offsets = {2, 5, 8, 11};
  const char* sql = "select min(k), max(k) from t";
  EXPECT_EQ(
      Text(client.Aggregate(
          {.sql = sql, .columns = {ColumnView::Text("k", offsets, "..ashoakelm").Slice(1, 2)}})),
      "elm oak");
  EXPECT_EQ(Text(client.Aggregate(
                {.sql = sql,
                 .columns = {ColumnView::DictionaryText("k", {2, 0, 2}, offsets, "..ashoakelm")}})),
            "ash elm");
  EXPECT_EQ(Text(client.Aggregate({.sql = sql, .columns = {ColumnView::Text("k", {}, "")}})),
            "NULL NULL");
}

TEST(Request, GivesTypedValuesAndFigures) {
  const absl::StatusOr<Result> result =
      SharedClient().Aggregate({.sql = "select sum(x) total, avg(x) from t",
                                .columns = {ColumnView::Int8("x", {INT64_MAX, INT64_MAX})}});
  ASSERT_TRUE(result.ok()) << result.status();
  EXPECT_EQ(result->column(0).name(), "total");
  EXPECT_EQ(result->column(0).GetNumeric(0), absl::int128{INT64_MAX} * 2);
  EXPECT_EQ(result->column(1).GetFloat(0), 0x1p63);
  EXPECT_EQ(result->execution().device, SharedClient().GetStatus()->devices.at(0).name);
  EXPECT_GE(result->execution().requests_in_launch, 1);
}

TEST(Request, CountsRowsWithoutColumns) {
  EXPECT_EQ(Text(SharedClient().Aggregate({.sql = "select count(*) from t", .row_count = 9})), "9");
}

TEST(Request, ErrorsCarryTheirSqlPosition) {
  Client client = SharedClient();
  const Column x("x", TypeId::kInt4);
  const char* sql = "select sum(y) from t";
  for (const absl::Status& error :
       {client.Aggregate({.sql = sql, .columns = {x}}).status(),
        client.AggregateUnary({.sql = sql, .columns = {x}}).status(),
        client.Describe({.sql = sql, .schema = {{"x", TypeId::kInt4}}}).status(),
        client.StartScan({.sql = sql, .schema = {{"x", TypeId::kInt4}}}).Finish().status()}) {
    EXPECT_TRUE(absl::IsInvalidArgument(error)) << error;
    EXPECT_EQ(SqlPosition(error), 12) << error;
  }
}

TEST(Request, IsCheckedBeforeItIsSent) {
  Client client = SharedClient();
  const std::vector<int64_t> values = Ascending(3);
  const ColumnView x = ColumnView::Int8("x", values);
  const char* sql = "select count(*) from t";
  const uint64_t before = client.GetStatus()->counters.requests;
  for (const absl::StatusOr<Result>& result : {
           client.Aggregate({.sql = sql, .columns = {x, x.Slice(0, 2).WithName("y")}}),
           client.Aggregate({.sql = sql, .columns = {x.WithName("\xff")}}),
           client.Aggregate({.sql = "select '\xff'", .columns = {x}}),
           client.Aggregate({.sql = sql, .columns = {ColumnView::Text("k", {0, 9}, "ab")}}),
           client.Aggregate({.sql = sql, .columns = {x}, .calls = Calls{}}),
           client.Aggregate({.sql = sql, .columns = {x}, .calls = Calls{{x}, {}, {1, 1}}}),
       }) {
    EXPECT_TRUE(absl::IsInvalidArgument(result.status())) << Text(result);
  }
  EXPECT_EQ(client.GetStatus()->counters.requests, before);
}

TEST(ManyCalls, EachHasItsOwnRowsParametersAndError) {
  const absl::StatusOr<Result> result =
      SharedClient().Aggregate({.sql = "select x % 2, sum(x / $1) from t group by 1 order by 1",
                                .columns = {ColumnView::Int8("x", Ascending(10))},
                                .calls = Calls{.parameters = {ColumnView::Int8("", {1, 0, 1, 2})},
                                               .row_starts = {0, 0, 5, 8},
                                               .row_counts = {4, 4, 0, 1}}});
  ASSERT_EQ(Text(result), "0 2; 1 4; 0 4");
  EXPECT_EQ(result->call_count(), 4);
  EXPECT_EQ(result->failed_call_count(), 1);
  EXPECT_EQ(Text(result->call(0)), "0 2; 1 4");
  EXPECT_TRUE(absl::IsOutOfRange(result->call(1).status()));
  EXPECT_EQ(Text(result->call(2)), "");
  EXPECT_EQ(Text(result->call(3)), "0 4");
  EXPECT_FALSE(result->call(4).ok());
}

TEST(LargeResult, IsPutTogetherFromItsParts) {
  constexpr size_t kRows = 600'000;
  const std::vector<int64_t> values = Ascending(kRows);
  Column labels("k", TypeId::kText);
  for (size_t i = 0; i < kRows; ++i) {
    i % 7 == 0 ? labels.AppendNull() : labels.AppendText(std::to_string(i % 1000));
  }
  const absl::StatusOr<Result> result = SharedClient().Aggregate(
      {.sql = "select x, k from t order by x", .columns = {ColumnView::Int8("x", values), labels}});
  ASSERT_TRUE(result.ok()) << result.status();
  ASSERT_EQ(result->row_count(), kRows);
  const ColumnView x = result->column(0);
  const ColumnView k = result->column(1);
  for (size_t i = 0; i < kRows; ++i) {
    ASSERT_EQ(x.GetInt(i), i);
    ASSERT_EQ(k.ToString(i), i % 7 == 0 ? "NULL" : std::to_string(i % 1000));
  }
}

TEST(Describe, GivesUsedColumnsAndTypes) {
  const absl::StatusOr<Description> description = SharedClient().Describe(
      {.sql = "select max(price) top from t where day > $1",
       .schema = {{"id", TypeId::kInt8}, {"day", TypeId::kDate}, {"price", Type::Numeric(9, 2)}}});
  ASSERT_TRUE(description.ok()) << description.status();
  EXPECT_EQ(description->used_columns, (std::vector<size_t>{1, 2}));
  EXPECT_EQ(description->parameters, std::vector<Type>{TypeId::kDate});
  EXPECT_EQ(description->results.at(0).name, "top");
  EXPECT_EQ(description->results.at(0).type.scale, 2);
}

TEST(Scan, CutsABatchThatIsTooLargeForAMessage) {
  Client client({.address = ServerProcess::Shared().address(), .max_message_bytes = 4096});
  Scan scan = client.StartScan({.sql = "select count(*), sum(x) from t where x >= $1",
                                .schema = {{"unused", TypeId::kText}, {"x", TypeId::kInt8}},
                                .parameters = {Value::Text("1")}});
  EXPECT_TRUE(scan.Write({ColumnView::Int8("x", Ascending(10'001))}).ok());
  EXPECT_EQ(Text(scan.Finish()), "10000 50005000");
  EXPECT_TRUE(absl::IsFailedPrecondition(scan.Finish().status()));
}

TEST(Scan, MergesPartialStatesOfCallsAndScans) {
  Client client = SharedClient();
  const char* sql = "select sum(x), count(*) from t";
  const std::vector<Field> schema = {{"x", TypeId::kFloat8}};
  const absl::StatusOr<Result> calls =
      client.Aggregate({.sql = sql,
                        .columns = {ColumnView::Float8("x", {1e30, 1, 7})},
                        .calls = Calls{.row_counts = {2, 1}},
                        .partial_states = true});
  ASSERT_TRUE(calls.ok()) << calls.status();
  Scan part = client.StartScan({.sql = sql, .schema = schema, .partial_states = true});
  ASSERT_TRUE(part.Write({ColumnView::Float8("x", {-1e30})}).ok());
  const absl::StatusOr<Result> scanned = part.Finish();
  ASSERT_TRUE(scanned.ok()) << scanned.status();

  Scan merge = client.StartScan({.sql = sql, .schema = schema});
  EXPECT_TRUE(merge.Merge(scanned->partial_states()).ok());
  EXPECT_TRUE(merge.Merge(calls->call(0)->partial_states()).ok());
  EXPECT_EQ(Text(merge.Finish()), "1 3");
}

TEST(Scan, MayBeAbandoned) {
  Client client = SharedClient();
  EXPECT_TRUE(client.StartScan({.sql = "select count(*) from t"}).WriteEmptyRows(5).ok());
  EXPECT_EQ(Text(client.StartScan({.sql = "select count(*) from t"}).Finish()), "0");
}

TEST(Example, RunsAndIsTheOneInTheManual) {
  const Outcome outcome = RunProgram({{"async_sums", ServerProcess::Shared().address()}});
  EXPECT_EQ(outcome.output, "100000 orders come to 30000300000\n") << outcome.errors;

  const auto read = [](const char* path) {
    return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
  };
  const std::string source = read("client/examples/async_sums.cc");
  const size_t begin = source.find("  gpuagg::Client client");
  const size_t end = source.find("client.Wait();");
  ASSERT_LT(begin, end) << "run this from the repository's root";
  EXPECT_NE(read("docs/cpp.md").find(source.substr(begin, end - begin)), std::string::npos);
}

}  // namespace
}  // namespace gpuagg::test
