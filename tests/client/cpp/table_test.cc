#include <gtest/gtest.h>

#include <chrono>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "tests/client/cpp/async_helpers.h"
#include "tests/client/cpp/results.h"

namespace gpuagg::test {
namespace {

using std::chrono::milliseconds;

absl::StatusOr<Table> PutNumbers(Client& client, PutRequest request,
                                 const std::vector<int64_t>& numbers) {
  const std::vector<Field> schema = {{"x", TypeId::kInt8}};
  request.schema = schema;
  Put put = client.StartPut(request);
  put.Write({ColumnView::Int8("x", numbers)}).IgnoreError();
  return put.Commit();
}

// Makes a table whose row i holds i.
void PutCounting(Client& client, const char* table, size_t rows) {
  std::vector<int64_t> numbers(rows);
  std::iota(numbers.begin(), numbers.end(), 0);
  ASSERT_EQ(PutNumbers(client, {.table = table, .mode = PutMode::kReplace}, numbers).status(),
            absl::OkStatus());
}

TEST(Put, CreatesAppendsAndReplaces) {
  Client client = SharedClient();
  const auto rows_after = [&](PutRequest request, const std::vector<int64_t>& numbers) {
    request.table = "modes";
    const absl::Status status = PutNumbers(client, request, numbers).status();
    if (!status.ok()) return absl::StatusCodeToString(status.code());
    return Text(client.Aggregate({.sql = "select x from modes"}));
  };
  EXPECT_EQ(rows_after({.mode = PutMode::kAppend}, {1}), "NOT_FOUND");
  EXPECT_EQ(rows_after({}, {9}), "9");
  EXPECT_EQ(rows_after({}, {1}), "ALREADY_EXISTS");
  EXPECT_EQ(rows_after({.mode = PutMode::kReplace}, {1, 2}), "1; 2");
  EXPECT_EQ(rows_after({.mode = PutMode::kAppend}, {3, 4}), "1; 2; 3; 4");
  EXPECT_EQ(rows_after({.mode = PutMode::kReplaceRange, .range = {{"x", "2", "4"}}}, {3}),
            "1; 4; 3");
  EXPECT_EQ(rows_after({.mode = PutMode::kReplaceRange, .range = {{"x", "3"}}}, {}), "1");
  EXPECT_EQ(rows_after({.mode = PutMode::kReplaceRange}, {1}), "INVALID_ARGUMENT");
  EXPECT_EQ(rows_after({.mode = PutMode::kReplaceRange, .range = {{"x"}}}, {}), "INVALID_ARGUMENT");
}

TEST(Put, KeepsATableInOrder) {
  Client client = SharedClient();
  const Table table =
      PutNumbers(client, {.table = "ordered", .order_by = {"x"}}, {3, 1, 5}).value();
  EXPECT_EQ(table.order_by, std::vector<std::string>{"x"});
  EXPECT_EQ(table.run_count, 1);
  ASSERT_TRUE(PutNumbers(client, {.table = "ordered", .mode = PutMode::kAppend}, {4, 2}).ok());
  EXPECT_EQ(Text(client.Aggregate({.sql = "select x from ordered"})), "1; 2; 3; 4; 5");
  EXPECT_EQ(SqlState(PutNumbers(client, {.table = "unordered", .order_by = {"y"}}, {1}).status()),
            "42703");
}

// Merges take turns, so the last table's ends after the others'.
TEST(Put, AMergeMovesNoRowBetweenTwoRequests) {
  Client client = SharedClient();
  const auto put_two_runs = [&](const char* table, int64_t rows) {
    std::vector<int64_t> numbers(rows);
    std::iota(numbers.begin(), numbers.end(), 0);
    for (const PutMode mode : {PutMode::kCreate, PutMode::kAppend}) {
      ASSERT_TRUE(
          PutNumbers(client, {.table = table, .mode = mode, .order_by = {"x"}}, numbers).ok());
    }
  };
  const auto run_count = [&](const char* table) {
    return client.ListTables(table).value().at(0).run_count;
  };
  const std::vector<uint64_t> first_ten = {10};
  const std::vector<Request> requests = {
      {.sql = "select sum(x) from by_range", .calls = {{.row_counts = first_ten}}},
      {.sql = "select x from by_limit limit 3"}};
  std::vector<std::string> answers;
  for (const char* table : {"by_range", "by_limit"}) {
    put_two_runs(table, 1'000'000);
    answers.push_back(Text(client.Aggregate(requests[answers.size()])));
  }
  put_two_runs("unread", 100'000);
  while (run_count("unread") > 1) std::this_thread::sleep_for(milliseconds(1));
  for (size_t i = 0; i < requests.size(); ++i) {
    EXPECT_EQ(Text(client.Aggregate(requests[i])), answers[i]);
  }

  ASSERT_TRUE(PutNumbers(client, {.table = "by_range", .mode = PutMode::kAppend}, {}).ok());
  EXPECT_EQ(run_count("by_range"), 1);
  EXPECT_EQ(Text(client.Aggregate(requests[0])), "20");
}

TEST(Put, KnowsARepeatHoweverItsTextIsEncoded) {
  Client client = SharedClient();
  const std::vector<Field> schema = {{"s", TypeId::kText}};
  const auto put = [&](Column column, const std::vector<std::string>& texts) {
    for (const std::string& text : texts) column.AppendText(text);
    const auto write = [&](Put& started) { return started.Write({column}); };
    return client.RunPut({.table = "encoded", .schema = schema, .id = "once"}, write).status();
  };
  EXPECT_EQ(put(Column("s", TypeId::kText), {"a", "b", "a"}), absl::OkStatus());
  EXPECT_EQ(put(Column::DictionaryText("s"), {"b", "a", "a"}), absl::OkStatus());
  EXPECT_TRUE(absl::IsInvalidArgument(put(Column::DictionaryText("s"), {"b", "a", "b"})));
  EXPECT_EQ(Text(client.Aggregate({.sql = "select s from encoded"})), "a; b; a");
}

TEST(Put, IsListedUntilItIsDropped) {
  ServerProcess server({"--small"});
  Client client({.address = server.address()});
  const Table table = PutNumbers(client, {.table = "listed"}, {1, 2, 3}).value();
  const std::vector<Table> tables = client.ListTables().value();
  ASSERT_EQ(tables.size(), 1);
  EXPECT_EQ(tables[0].name, "listed");
  EXPECT_EQ(tables[0].row_count, 3);
  EXPECT_EQ(tables[0].schema.at(0).type, Type(TypeId::kInt8));
  EXPECT_EQ(tables[0].version, table.version);
  EXPECT_LE(table.put_time, std::chrono::system_clock::now());
  EXPECT_GT(table.put_time.time_since_epoch().count(), 0);
  EXPECT_GT(client.GetStatus()->counters.table_bytes, 0);

  EXPECT_EQ(client.DropTable("listed"), absl::OkStatus());
  EXPECT_TRUE(absl::IsNotFound(client.DropTable("listed")));
  EXPECT_TRUE(absl::IsInvalidArgument(client.DropTable("\xff")));
  EXPECT_TRUE(client.ListTables()->empty());
}

TEST(Put, ChangesNothingUnlessItIsCommittedWhole) {
  Client client = SharedClient();
  PutCounting(client, "kept", 3);
  const auto start = [&] {
    Put put = client.StartPut(
        {.table = "kept", .mode = PutMode::kReplace, .schema = {{"x", TypeId::kInt8}}});
    EXPECT_EQ(put.Write({ColumnView::Int8("x", {7})}), absl::OkStatus());
    return put;
  };
  start();
  Put refused_by_server = start();
  refused_by_server.Write({ColumnView::Int4("x", {7})}).IgnoreError();
  EXPECT_TRUE(absl::IsInvalidArgument(refused_by_server.Commit().status()));
  Put refused_by_client = start();
  EXPECT_FALSE(
      refused_by_client.Write({ColumnView::Int8("x", {7}), ColumnView::Int8("y", {})}).ok());
  EXPECT_TRUE(absl::IsInvalidArgument(refused_by_client.Commit().status()));
  EXPECT_EQ(Text(client.Aggregate({.sql = "select x from kept"})), "0; 1; 2");

  Put committed = start();
  EXPECT_TRUE(committed.Commit().ok());
  EXPECT_TRUE(absl::IsFailedPrecondition(committed.Commit().status()));
}

TEST(Put, CutsRowsAndDictionariesThatAreTooLargeForAMessage) {
  constexpr int kRows = 30'000;
  Column number("n", TypeId::kInt4);
  Column word = Column::DictionaryText("word");
  for (int row = 0; row < kRows; ++row) {
    number.AppendInt32(row);
    row % 3 == 0 ? word.AppendNull() : word.AppendText(std::to_string(row));
  }
  Client client({.address = ServerProcess::Shared().address(), .max_message_bytes = 16 << 10});
  Put put =
      client.StartPut({.table = "cut", .schema = {{"n", TypeId::kInt4}, {"word", TypeId::kText}}});
  EXPECT_EQ(put.Write({word, number}), absl::OkStatus());
  EXPECT_EQ(put.Commit().value().row_count, kRows);
  EXPECT_EQ(Text(client.Aggregate({.sql = "select count(distinct word), sum(n) from cut"})),
            "20000 449985000");
  EXPECT_EQ(Text(client.Aggregate({.sql = "select n from cut where word = '29998'"})), "29998");
}

TEST(ResidentStatement, PacksCallsWithAndWithoutRanges) {
  constexpr int64_t kRows = 500;
  Client client = SharedClient();
  PutCounting(client, "packed", kRows);
  const Statement count = client
                              .Prepare({.sql = "select count(*), min(x) from packed where x >= $1",
                                        .parameters = {TypeId::kInt8},
                                        .resident = true})
                              .value();
  std::vector<absl::StatusOr<Result>> whole(kRows);
  std::vector<absl::StatusOr<Result>> ranged(kRows);
  {
    const StreamBlocker blocker(client);
    for (int64_t i = 0; i < kRows; ++i) {
      count.Submit({Value::Int8(i)}, Keep(whole[i]));
      count.SubmitRange({.start = static_cast<uint64_t>(i), .count = 1}, {Value::Int8(0)},
                        Keep(ranged[i]));
    }
  }
  client.Wait();
  EXPECT_TRUE(SharedARequest(whole.front(), whole.back()));
  EXPECT_TRUE(SharedARequest(ranged.front(), ranged.back()));
  EXPECT_FALSE(SharedARequest(whole.front(), ranged.front()));
  for (int64_t i = 0; i < kRows; ++i) {
    ASSERT_EQ(Text(whole[i]), std::to_string(kRows - i) + " " + std::to_string(i));
    ASSERT_EQ(Text(ranged[i]), "1 " + std::to_string(i));
  }
}

TEST(ResidentStatement, NeedsNeitherParametersNorRanges) {
  Client client = SharedClient();
  PutCounting(client, "plain", 4);
  const Statement sum =
      client.Prepare({.sql = "select sum(x) from plain", .resident = true}).value();
  std::string answers;
  {
    const StreamBlocker blocker(client);
    for (int i = 0; i < 3; ++i) sum.Submit({}, Into(answers));
  }
  client.Wait();
  EXPECT_EQ(answers, "666");
  EXPECT_TRUE(absl::IsNotFound(
      client.Prepare({.sql = "select sum(x) from absent", .resident = true}).status()));
}

TEST(ResidentStatement, CallsThatCannotShareAPlanGetTheirOwnAnswers) {
  Client client = SharedClient();
  PutCounting(client, "shaped", 10);
  const Statement sum = client
                            .Prepare({.sql = "select sum(x) from shaped where x = any($1)",
                                      .parameters = {TypeId::kText},
                                      .resident = true})
                            .value();
  struct Case {
    RowRange rows;
    const char* list;
    const char* expected;
    std::string answer;
  };
  std::vector<Case> cases = {
      {{0, 10}, "{1,2}", "3"},         {{2, 8}, "{1,2}", "2"},
      {{0, 10}, "{3,4,9}", "16"},      {{0, 10}, "{oops}", "INVALID_ARGUMENT"},
      {{5, 6}, "{5}", "OUT_OF_RANGE"}, {{5, 5}, "{5}", "5"},
      {{0, 10}, "{}", "NULL"}};
  {
    const StreamBlocker blocker(client);
    for (Case& one : cases) sum.SubmitRange(one.rows, {Value::Text(one.list)}, Into(one.answer));
  }
  client.Wait();
  for (const Case& one : cases)
    EXPECT_EQ(one.answer.substr(0, one.answer.find(':')), one.expected) << one.answer;
}

// Far more work than any device does while a test waits.
class EndlessRequest : public ::testing::Test {
 protected:
  EndlessRequest() : limits_(size_t{1} << 16) {
    PutCounting(client_, "endless", size_t{1} << 22);
    std::iota(limits_.begin(), limits_.end(), 1);
  }

  RequestId Submit(milliseconds timeout, absl::Status& status) {
    return client_.Submit({.sql = "select sum(x % $1) from endless",
                           .calls = Calls{.parameters = {ColumnView::Int8("", limits_)}},
                           .timeout = timeout},
                          [&status](const auto& result) { status = result.status(); });
  }

  std::string SmallAnswer() {
    return Text(client_.Aggregate({.sql = "select count(*) from t", .row_count = 2}));
  }

  Client& client() { return client_; }

 private:
  Client client_ = SharedClient();
  std::vector<int64_t> limits_;
};

TEST_F(EndlessRequest, StopsAtItsTimeout) {
  absl::Status status;
  Submit(milliseconds(20), status);
  client().Wait();
  EXPECT_TRUE(absl::IsDeadlineExceeded(status)) << status;
}

TEST_F(EndlessRequest, IsCancelledAloneBeforeOrAfterItIsSent) {
  absl::Status unsent;
  absl::Status sent;
  std::string neighbour;
  {
    const StreamBlocker blocker(client());
    client().Cancel(Submit({}, unsent));
    client().Submit({.sql = "select max(x) from endless"}, Into(neighbour));
  }
  const RequestId id = Submit({}, sent);
  EXPECT_EQ(SmallAnswer(), "2");
  client().Cancel(id);
  client().Wait();
  EXPECT_TRUE(absl::IsCancelled(unsent)) << unsent;
  EXPECT_TRUE(absl::IsCancelled(sent)) << sent;
  EXPECT_EQ(neighbour, "4194303");
  client().Cancel(id);
  EXPECT_EQ(SmallAnswer(), "2");
}

}  // namespace
}  // namespace gpuagg::test
