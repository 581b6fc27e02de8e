// Functions of a text column with a large dictionary, over few of its rows, in every strategy. The
// look-up tables are sparse at first, and whole once they are cached.

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/server/exec/support/items.h"
#include "tests/server/exec/support/ways.h"

namespace gpuagg::test::items {
namespace {

// Whether EXPLAIN has a line with this text.
bool Explains(Client& client, Request request, const char* text) {
  const std::string sql = "EXPLAIN " + std::string(request.sql);
  request.sql = sql;
  return std::ranges::any_of(
      LinesOf(client.Aggregate(request).value()),
      [&](const std::string& line) { return absl::StrContains(line, text); });
}

class Lookups : public ::testing::Test {
 protected:
  // A new version of the table has nothing in the cache.
  void SetUp() override { StoreItems(client(), "items", All()); }

  // Checks all functions in all forms, before and after whole tables have been cached for them.
  static void ForEachQuery(std::span<const Form> forms,
                           const std::function<void(const Form&, const Function&)>& check) {
    for (const bool is_cached : {false, true}) {
      for (const Function& function : Functions()) {
        for (const Form& form : forms) {
          SCOPED_TRACE(form.Sql(function, is_cached ? "(cached)" : "(not cached)"));
          // Zones cannot rule out a row here, so the tables are whole.
          if (is_cached) {
            const std::string sql = form.Sql(function, "FROM items WHERE id % 50000 = 1");
            EXPECT_TRUE(Gives(client().Aggregate({.sql = sql}),
                              form.Answer(function, {All()[1], All()[50'001]})));
          }
          check(form, function);
        }
      }
    }
  }

  static void ExpectFewRows(std::span<const Form> forms, const char* strategy) {
    ForEachQuery(forms, [&](const Form& form, const Function& function) {
      EXPECT_TRUE(Explains(client(), {.sql = form.Sql(function, From(kFewRows[0]))}, strategy));
      for (const RowRange rows : kFewRows) {
        EXPECT_TRUE(Gives(client().Aggregate({.sql = form.Sql(function, From(rows))}),
                          form.Answer(function, Slice(rows))))
            << From(rows);
      }
    });
  }

  // A call for each of kFewRows, on the resident table unless there are `columns`.
  static void ExpectSmallCalls(const Form& form, const Function& function,
                               absl::Span<const ColumnView> columns = {}) {
    std::vector<uint64_t> starts;
    std::vector<uint64_t> counts;
    for (const RowRange rows : kFewRows) {
      starts.push_back(rows.start);
      counts.push_back(rows.count);
    }
    const Outcome all =
        client().Aggregate({.sql = form.Sql(function, "FROM items"),
                            .columns = columns,
                            .calls = Calls{.row_starts = starts, .row_counts = counts}});
    ASSERT_TRUE(all.ok()) << all.status();
    for (size_t call = 0; call < starts.size(); ++call) {
      EXPECT_TRUE(Gives(all->call(call), form.Answer(function, Slice(kFewRows[call])))) << call;
    }
  }
};

TEST_F(Lookups, ServeStagedCalls) { ExpectFewRows(kForms, "Strategy: staged call"); }

TEST_F(Lookups, ServeDedicatedScans) { ExpectFewRows(kDedicatedForms, "Strategy: dedicated scan"); }

TEST_F(Lookups, ServeSmallCalls) {
  ForEachQuery(
      kForms, [](const Form& form, const Function& function) { ExpectSmallCalls(form, function); });
}

TEST_F(Lookups, ServeRowsThatAreSent) {
  const std::vector<Column> columns = ColumnsOf(All());
  const std::vector<ColumnView> views(columns.begin(), columns.end());
  for (const Function& function : Functions()) {
    SCOPED_TRACE(function.sql);
    ExpectSmallCalls(kCounts, function, views);
    ExpectSmallCalls(kExtremes, function, views);
  }
}

TEST_F(Lookups, ServeSharedScans) {
  const std::vector<int32_t> firsts = {0, 5000, 25'000};
  const std::string sql = kExtremes.Sql(kNumber, "FROM items WHERE id >= $1");
  EXPECT_TRUE(
      Explains(client(), {.sql = sql, .parameters = {Value::Int4(0)}}, "Strategy: shared scan"));
  for (int run = 0; run < 2; ++run) {
    const Outcome all = client().Aggregate(
        {.sql = sql, .calls = Calls{.parameters = {ColumnView::Int4("", firsts)}}});
    ASSERT_TRUE(all.ok()) << all.status();
    for (size_t call = 0; call < firsts.size(); ++call) {
      const Items items(All().begin() + firsts[call], All().end());
      EXPECT_TRUE(Gives(all->call(call), kExtremes.Answer(kNumber, items)));
    }
  }
}

TEST_F(Lookups, ServeTheRowsThatAnIndexLists) {
  // The index is built in the background. The test's time limit ends the wait if it never is.
  for (const char* chunk : {"id < 30000", "id BETWEEN 60000 AND 89999"}) {
    const std::string sql = absl::StrCat("SELECT count(*) FROM items WHERE tenant = 1 AND ", chunk);
    while (!Explains(client(), {.sql = sql}, "An index")) continue;
  }
  Items items = All();
  std::erase_if(items, [](const Item& item) {
    return item.tenant() != 7 || (item.id >= 30'000 && item.id < 60'000) || item.id >= 90'000;
  });
  constexpr char kFrom[] =
      "FROM items WHERE tenant = 7 AND (id < 30000 OR id BETWEEN 60000 AND 89999)";
  ForEachQuery(kForms, [&](const Form& form, const Function& function) {
    const std::string sql = form.Sql(function, kFrom);
    EXPECT_TRUE(Explains(client(), {.sql = sql}, "An index"));
    EXPECT_TRUE(Gives(client().Aggregate({.sql = sql}), form.Answer(function, items)));
  });
}

// After enough small calls, a request makes the whole table and takes the rest from that.
TEST_F(Lookups, ServeManyCallsThatTogetherUseTheDictionary) {
  constexpr int32_t kRowsOfCall = 500;
  std::vector<int32_t> firsts;
  for (int32_t first = 0; first < kRows; first += kRowsOfCall) firsts.push_back(first);
  const Outcome all = client().Aggregate(
      {.sql = kExtremes.Sql(kUpper, "FROM items WHERE id >= $1 AND id < $1 + 500"),
       .calls = Calls{.parameters = {ColumnView::Int4("", firsts)}}});
  ASSERT_TRUE(all.ok()) << all.status();
  for (size_t call = 0; call < firsts.size(); ++call) {
    const Items items = Slice({call * kRowsOfCall, kRowsOfCall});
    ASSERT_TRUE(Gives(all->call(call), kExtremes.Answer(kUpper, items))) << call;
  }
}

TEST_F(Lookups, FailOnlyTheCallsWhoseRowsFail) {
  constexpr uint64_t kRowsOfCall = 3;
  constexpr uint64_t kCalls = 60;
  const Function small{"substr(code, 3)::int2", kNumber.plain};
  const auto check = [&](const Outcome& outcome, const Items& items) {
    std::vector<std::string> bad_numbers;
    for (const Item& item : items) {
      const Datum number = small.plain(item);
      if (number > Datum(32'767)) bad_numbers.push_back(ToString(number));
    }
    if (bad_numbers.empty()) {
      EXPECT_TRUE(Gives(outcome, kExtremes.Answer(small, items)));
      return 1;
    }
    EXPECT_EQ(SqlState(outcome.status()), "22003");
    EXPECT_TRUE(std::ranges::any_of(bad_numbers, [&](const std::string& number) {
      return absl::StrContains(outcome.status().message(), number);
    })) << outcome.status();
    return 0;
  };
  // The second turn follows a query that has made the whole table, errors and all.
  for (int turn = 0; turn < 2; ++turn) {
    const std::vector<uint64_t> counts(kCalls, kRowsOfCall);
    const Outcome all = client().Aggregate(
        {.sql = kExtremes.Sql(small, "FROM items"), .calls = Calls{.row_counts = counts}});
    ASSERT_TRUE(all.ok()) << all.status();
    int passed = 0;
    for (uint64_t call = 0; call < kCalls; ++call) {
      const RowRange rows{call * kRowsOfCall, kRowsOfCall};
      SCOPED_TRACE(From(rows));
      passed += check(all->call(call), Slice(rows));
      for (const Form& form : {kExtremes, kDedicatedForms[1]}) {
        check(client().Aggregate({.sql = form.Sql(small, From(rows))}), Slice(rows));
      }
    }
    EXPECT_GT(passed, 0);
    EXPECT_LT(passed, kCalls);
    check(client().Aggregate({.sql = kExtremes.Sql(small, "FROM items")}), All());
  }
}

}  // namespace
}  // namespace gpuagg::test::items
