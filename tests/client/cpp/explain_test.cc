// EXPLAIN, through each way of sending a query.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <string>
#include <vector>

#include "tests/client/cpp/async_helpers.h"
#include "tests/client/cpp/results.h"

namespace gpuagg::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr char kAnalyze[] = "explain analyze select sum(x) from explained where x > $1";
constexpr std::array<int64_t, 4> kValues = {1, 2, 3, 4};

class Explain : public testing::Test {
 protected:
  Explain() {
    const auto write = [&](Put& put) { return put.Write(columns_); };
    const PutRequest put = {.table = "explained", .mode = PutMode::kReplace, .schema = schema_};
    EXPECT_EQ(client_.RunPut(put, write).status(), absl::OkStatus());
  }

  Client client_ = SharedClient();
  const std::vector<Field> schema_ = {{"x", TypeId::kInt8}};
  const std::vector<ColumnView> columns_ = {ColumnView::Int8("x", kValues)};
  const std::vector<Value> parameters_ = {Value::Int8(1)};
};

TEST_F(Explain, CountsTheRowsOfATableABatchAndAScan) {
  const Request resident = {.sql = kAnalyze, .parameters = parameters_};
  const Request batch = {.sql = kAnalyze, .columns = columns_, .parameters = parameters_};
  for (const Request& request : {resident, batch}) {
    EXPECT_THAT(Text(client_.Aggregate(request)), HasSubstr("4 rows read, 3 passed"));
    EXPECT_THAT(Text(client_.AggregateUnary(request)), HasSubstr("4 rows read, 3 passed"));
  }
  Scan scan = client_.StartScan({.sql = kAnalyze, .schema = schema_, .parameters = parameters_});
  EXPECT_EQ(scan.Write(columns_), absl::OkStatus());
  EXPECT_EQ(scan.Write(columns_), absl::OkStatus());
  EXPECT_THAT(Text(scan.Finish()), HasSubstr("8 rows read, 6 passed"));
}

TEST_F(Explain, IsOneTextColumnAndRunsNothing) {
  const char* const sql = "explain select sum(1 / (x - 1)) from explained";
  const Description description = client_.Describe({.sql = sql, .resident = true}).value();
  ASSERT_EQ(description.results.size(), 1);
  EXPECT_EQ(description.results[0].name, "QUERY PLAN");
  EXPECT_EQ(description.results[0].type, Type(TypeId::kText));
  EXPECT_EQ(description.used_columns, std::vector<size_t>{0});
  EXPECT_THAT(Text(client_.Aggregate({.sql = sql})),
              AllOf(HasSubstr("Rows to read: 4 of 4"), Not(HasSubstr("Actual"))));
}

TEST_F(Explain, EachCallOfAStatementGetsItsOwnPlan) {
  const Statement statement =
      client_.Prepare({.sql = kAnalyze, .parameters = {TypeId::kInt8}, .resident = true}).value();
  std::array<std::string, 3> plans;
  {
    const StreamBlocker blocker(client_);
    for (size_t i = 0; i < plans.size(); ++i) {
      statement.Submit({Value::Int8(static_cast<int64_t>(i))}, Into(plans[i]));
    }
  }
  client_.Wait();
  for (size_t i = 0; i < plans.size(); ++i) {
    EXPECT_THAT(plans[i], HasSubstr("4 rows read, " + std::to_string(4 - i) + " passed"));
  }
}

TEST_F(Explain, RefusesManyCallsAndPartialStates) {
  const char* const sql = "explain select sum(x) from explained";
  EXPECT_THAT(Text(client_.Aggregate({.sql = sql, .calls = Calls{.row_counts = {1, 2}}})),
              HasSubstr("EXPLAIN describes one call"));
  EXPECT_THAT(Text(client_.Aggregate({.sql = sql, .partial_states = true})),
              HasSubstr("EXPLAIN has no partial states"));
}

}  // namespace
}  // namespace gpuagg::test
