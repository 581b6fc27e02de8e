// Cached look-up tables: that they follow whatever they were made from, and what memory they take.

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "tests/server/exec/servers.h"
#include "tests/server/exec/support/items.h"
#include "tests/server/exec/support/ways.h"

namespace gpuagg::test::items {
namespace {

class CachedLookups : public ::testing::Test {
 protected:
  // Asks about all the rows, which caches whole tables; then again, and about a few.
  static void ExpectCurrent(const char* table, const Items& items, const Function& function,
                            const std::vector<Value>& parameters = {}) {
    for (const size_t count : {items.size(), items.size(), size_t{100}}) {
      const Items last(items.end() - static_cast<ptrdiff_t>(count), items.end());
      const std::string sql =
          kExtremes.Sql(function, absl::StrCat("FROM ", table, " WHERE id >= ", last[0].id));
      EXPECT_TRUE(Gives(client().Aggregate({.sql = sql, .parameters = parameters}),
                        kExtremes.Answer(function, last)))
          << sql;
    }
  }

  // A table that is quick to put, though its dictionary is not small.
  static Items Some(int32_t first, uint32_t seed) { return MakeItems(first, 9000, seed); }
};

TEST_F(CachedLookups, FollowTheTablesVersion) {
  const auto expect_current = [](const char* table, const Items& items) {
    for (const Function& function : Functions()) ExpectCurrent(table, items, function);
  };
  Items items;
  for (uint32_t seed = 1; seed <= 6; ++seed) {
    SCOPED_TRACE(seed);
    const bool appends = seed % 3 == 2;
    if (seed % 3 == 0) {
      ASSERT_TRUE(client().DropTable("t").ok());
    }
    if (!appends) items.clear();
    const Items more = Some(static_cast<int32_t>(items.size()), seed);
    items.insert(items.end(), more.begin(), more.end());
    StoreItems(client(), "t", more, appends ? PutMode::kAppend : PutMode::kReplace);
    expect_current("t", items);
  }
  const Items others = Some(0, 7);
  StoreItems(client(), "other", others);
  expect_current("other", others);
  expect_current("t", items);
}

TEST_F(CachedLookups, FollowTheColumnTheConstantsAndTheParameters) {
  const Items items = Some(0, 1);
  StoreItems(client(), "t", items);
  ExpectCurrent("t", items, kUpper);
  ExpectCurrent("t", items, {"upper(note)", [](const Item& item) {
                               return item.note ? absl::AsciiStrToUpper(*item.note) : Datum();
                             }});
  for (const int32_t start : {2, 3, 2}) {
    const auto rest = [start](const std::string& code) { return code.substr(start - 1); };
    ExpectCurrent("t", items, OfCode(absl::StrCat("substr(code, ", start, ")"), rest));
  }
  for (const int32_t start : {1, 2, 3, 1}) {
    const auto rest = [start](const std::string& code) { return code.substr(start - 1); };
    ExpectCurrent("t", items, OfCode("substr(code, $1)", rest), {Value::Int4(start)});
  }
  ExpectCurrent("t", items, {"substr(code, $1)", [](const Item&) { return Datum(); }},
                {Value::Null(TypeId::kInt4)});
  // Such a parameter is in the domain, and in none of its tables.
  for (const std::string filler : {"A", "zz", "ab5", "A"}) {
    const auto filled = [&](const Item& item) { return item.code.value_or(filler); };
    ExpectCurrent("t", items, {"coalesce(code, $1)", filled}, {Value::Text(filler)});
  }
}

TEST_F(CachedLookups, FollowEachCallsParameters) {
  const Items items = Some(0, 1);
  StoreItems(client(), "t", items);
  const std::vector<std::string> texts = {"a", "b", "a", "zz", "B"};
  Column parameter("", TypeId::kText);
  for (const std::string& text : texts) parameter.AppendText(text);
  const auto functions_of = [](const std::string& text) {
    return std::vector<Function>{
        {"coalesce(code, $1)", [text](const Item& item) { return item.code.value_or(text); }},
        OfCode("split_part(code, $1, 1)",
               [text](const std::string& code) { return code.substr(0, code.find(text)); })};
  };
  for (const size_t index : {0, 1, 0, 1}) {
    const Outcome all = client().Aggregate({.sql = kExtremes.Sql(functions_of("")[index], "FROM t"),
                                            .calls = Calls{.parameters = {parameter}}});
    ASSERT_TRUE(all.ok()) << all.status();
    for (size_t call = 0; call < texts.size(); ++call) {
      EXPECT_TRUE(Gives(all->call(call), kExtremes.Answer(functions_of(texts[call])[index], items)))
          << index << ", call " << call;
    }
  }
}

TEST_F(CachedLookups, BorrowRoomInThePoolUntilAPutNeedsIt) {
  OwnServer server({"--pool-bytes=8M", "--chunk-rows=10000"});
  const auto held = [&] { return server.client.GetStatus().value().counters.pool_bytes; };
  const auto expect_answer = [&] {
    EXPECT_TRUE(Gives(server.client.Aggregate({.sql = kExtremes.Sql(kNumber, "FROM items")}),
                      kExtremes.Answer(kNumber, All())));
  };
  StoreItems(server.client, "items", All());
  const uint64_t of_table = held();
  expect_answer();
  const uint64_t borrowed = held() - of_table;
  ASSERT_GT(borrowed, 400'000);
  expect_answer();
  EXPECT_EQ(held(), of_table + borrowed);

  // These rows fit only with some of the borrowed room.
  std::vector<int64_t> numbers(((8 << 20) - of_table - borrowed / 2) / sizeof(int64_t));
  std::ranges::generate(numbers, std::mt19937_64(1));
  EXPECT_EQ(Store(server.client, "more", {ColumnView::Int8("n", numbers)}).device_row_count,
            numbers.size());
  expect_answer();

  ASSERT_TRUE(server.client.DropTable("more").ok());
  expect_answer();
  EXPECT_EQ(held(), of_table + borrowed);
  ASSERT_TRUE(server.client.DropTable("items").ok());
  EXPECT_EQ(held(), 0);
}

TEST_F(CachedLookups, AreNotMadeForFewRows) {
  OwnServer server({"--max-working-bytes=2M", "--pool-bytes=64M"});
  StoreItems(server.client, "items", All());
  const Outcome whole = server.client.Aggregate({.sql = kExtremes.Sql(kUpper, "FROM items")});
  EXPECT_TRUE(absl::IsResourceExhausted(whole.status())) << whole.status();
  for (const Form& form : {kExtremes, kDedicatedForms[1]}) {
    EXPECT_TRUE(Gives(server.client.Aggregate({.sql = form.Sql(kUpper, From(kFewRows[0]))}),
                      form.Answer(kUpper, Slice(kFewRows[0]))));
  }
}

}  // namespace
}  // namespace gpuagg::test::items
