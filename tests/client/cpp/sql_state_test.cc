// The SQLSTATEs of the server's errors and of the client's own.

#include <gtest/gtest.h>

#include <string>
#include <utility>
#include <vector>

#include "tests/client/cpp/async_helpers.h"
#include "tests/client/cpp/results.h"

namespace gpuagg::test {
namespace {

TEST(SqlState, OfTheServerComesThroughEveryMethod) {
  Client client = SharedClient();
  const std::vector<int64_t> values = {0};
  const std::vector columns = {ColumnView::Int8("x", values)};
  const std::vector<Field> schema = {{"x", TypeId::kInt8}};
  const auto write = [&](Scan& scan) { return scan.Write(columns); };
  const std::pair<const char*, const char*> cases[] = {
      {"select sum(1 / x) from t", "22012"},
      {"select sum(y) from t", "42703"},
      {"select from from", "42601"},
      {"select sum(x) over () from t", "0A000"},
  };
  for (const auto& [sql, state] : cases) {
    SCOPED_TRACE(sql);
    EXPECT_EQ(SqlState(client.Aggregate({.sql = sql, .columns = columns}).status()), state);
    EXPECT_EQ(SqlState(client.AggregateUnary({.sql = sql, .columns = columns}).status()), state);
    EXPECT_EQ(SqlState(client.RunScan({.sql = sql, .schema = schema}, write).status()), state);
  }
  EXPECT_EQ(SqlState(client.Describe({.sql = "select y from t", .schema = schema}).status()),
            "42703");
  EXPECT_EQ(SqlState(client.DropTable("absent")), "42P01");
}

TEST(SqlState, OfTheServerIsEachCallsOwn) {
  const absl::StatusOr<Result> result = SharedClient().Aggregate(
      {.sql = "select sum(x / $1) from t",
       .columns = {ColumnView::Int8("x", {INT64_MIN})},
       .calls = Calls{.parameters = {ColumnView::Text("", {0, 1, 2, 4, 7}, "10-1two")}}});
  ASSERT_TRUE(result.ok()) << result.status();
  EXPECT_EQ(SqlState(result->call(0).status()), "00000");
  EXPECT_EQ(SqlState(result->call(1).status()), "22012");
  EXPECT_EQ(SqlState(result->call(2).status()), "22003");
  EXPECT_EQ(SqlState(result->call(3).status()), "22P02");
}

TEST(SqlState, OfTheClientsOwnErrors) {
  const char* const sql = "select count(*) from t";
  ServerProcess server({"--small"});
  Client client({.address = server.address(), .max_message_bytes = 1024, .is_interrupted = [] {
                   return true;
                 }});
  const auto state_of = [&](const Request& request) {
    return SqlState(client.Aggregate(request).status());
  };
  EXPECT_EQ(state_of({.sql = sql, .calls = Calls{}}), "22023");
  EXPECT_EQ(state_of({.sql = "select '\xff'"}), "22021");
  EXPECT_EQ(state_of({.sql = std::string(2000, ' ')}), "54000");
  Freeze(server);
  EXPECT_EQ(state_of({.sql = sql}), "57014");
  server.Stop(SIGKILL);
  EXPECT_EQ(SqlState(Client({.address = server.address()}).ListTables().status()), "08006");
  EXPECT_EQ(SqlState(ReadTokenFile("no such file").status()), "F0000");
  EXPECT_EQ(SqlState(ReadTlsFiles({.authorities = "no such file"}).status()), "F0000");
}

}  // namespace
}  // namespace gpuagg::test
