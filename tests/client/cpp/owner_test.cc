// Private tables, as their owner and other clients see them.

#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/client/cpp/results.h"

namespace gpuagg::test {
namespace {

absl::Status PutNumber(Client& client, PutRequest request, int64_t number) {
  const std::vector<Field> schema = {{"x", TypeId::kInt8}};
  const std::vector<int64_t> numbers = {number};
  request.schema = schema;
  const auto write = [&](Put& put) { return put.Write({ColumnView::Int8("x", numbers)}); };
  return client.RunPut(request, write).status();
}

std::string Listed(const absl::StatusOr<std::vector<Table>>& tables) {
  std::string text;
  for (const Table& table : tables.value()) {
    absl::StrAppend(&text, table.name, table.is_private ? "(private) " : " ");
  }
  return text;
}

class Owners : public testing::Test {
 protected:
  ServerProcess server_{{"--small"}};
  Client anyone_{{.address = server_.address()}};
  Client shop_{{.address = server_.address(), .owner_key = "key-of-the-shop"}};
  Client bank_{{.address = server_.address(), .owner_key = "key-of-the-bank"}};
};

TEST_F(Owners, OthersCannotTellAPrivateTableFromNone) {
  const char* const sql = "select x from sales";
  const auto try_everything = [&](Client& client) {
    return absl::StrCat(
        Text(client.Aggregate({.sql = sql})), Text(client.AggregateUnary({.sql = sql})),
        Text(client.Aggregate({.sql = "select x from \"SALES\""})),
        client.Describe({.sql = sql, .resident = true}).status().ToString(),
        PutNumber(client, {.table = "sales", .mode = PutMode::kAppend}, 2).ToString(),
        client.DropTable("sales").ToString(), Listed(client.ListTables()),
        Listed(client.ListTables("sales")));
  };
  const std::string without_table = try_everything(anyone_);
  ASSERT_EQ(PutNumber(shop_, {.table = "sales"}, 1), absl::OkStatus());
  for (Client* other : {&anyone_, &bank_}) {
    // This leaves the server a workspace that has just served the owner.
    EXPECT_EQ(Text(shop_.AggregateUnary({.sql = sql})), "1");
    EXPECT_EQ(try_everything(*other), without_table);
  }
  EXPECT_EQ(Text(shop_.Aggregate({.sql = sql})), "1");
  EXPECT_EQ(shop_.Describe({.sql = sql, .resident = true}).status(), absl::OkStatus());
  EXPECT_EQ(Listed(shop_.ListTables()), "sales(private) ");
}

TEST_F(Owners, EachHasItsOwnNamesPutIdsAndPlans) {
  int64_t number = 0;
  for (Client* client : {&shop_, &bank_, &anyone_}) {
    ASSERT_EQ(PutNumber(*client, {.table = "sales", .id = "first"}, ++number), absl::OkStatus());
  }
  number = 0;
  for (Client* client : {&shop_, &bank_, &anyone_}) {
    const uint64_t plans = anyone_.GetStatus().value().counters.plans_made;
    EXPECT_EQ(Text(client->Aggregate({.sql = "select x from sales"})), absl::StrCat(++number));
    EXPECT_EQ(anyone_.GetStatus().value().counters.plans_made, plans + 1);
  }
  EXPECT_EQ(Listed(shop_.ListTables()), "sales(private) ");
  EXPECT_EQ(shop_.DropTable("sales"), absl::OkStatus());
  EXPECT_EQ(Text(bank_.Aggregate({.sql = "select x from sales"})), "2");
  EXPECT_EQ(Text(shop_.Aggregate({.sql = "select x from sales"})), "3");
}

TEST_F(Owners, ReadSharedTablesAndCannotChangeThem) {
  ASSERT_EQ(PutNumber(anyone_, {.table = "rates", .metadata = {{"unit", "%"}}}, 1),
            absl::OkStatus());
  ASSERT_EQ(PutNumber(shop_, {.table = "Rates"}, 2), absl::OkStatus());
  EXPECT_EQ(Listed(shop_.ListTables()), "Rates(private) rates ");
  EXPECT_EQ(shop_.ListTables("rates").value().at(0).metadata.at("unit"), "%");
  const absl::Status refusal = absl::NotFoundError(
      "table \"rates\" is shared, and a client with an owner key changes only its private tables");
  EXPECT_EQ(PutNumber(shop_, {.table = "rates", .mode = PutMode::kAppend}, 3), refusal);
  EXPECT_EQ(shop_.DropTable("rates"), refusal);
  EXPECT_EQ(Text(shop_.Aggregate({.sql = "select x from rates"})), "1");
  EXPECT_EQ(Text(shop_.Aggregate({.sql = "select x from \"Rates\""})), "2");
}

TEST_F(Owners, AKeyThatCannotBeSentIsNotLeftOut) {
  Client client({.address = server_.address(), .owner_key = "two\nlines"});
  EXPECT_TRUE(absl::IsInvalidArgument(PutNumber(client, {.table = "sales"}, 1)));
  EXPECT_EQ(Listed(anyone_.ListTables()), "");
}

}  // namespace
}  // namespace gpuagg::test
