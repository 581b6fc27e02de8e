// Sparse and cached look-up tables: functions of a text column with a large dictionary, over few of
// its rows, against a plain computation.

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <variant>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tests/server/exec/servers.h"
#include "tests/server/exec/support/ways.h"

namespace gpuagg::test {
namespace {

using Outcome = absl::StatusOr<Result>;
using Text = std::optional<std::string>;
using Datum = std::variant<std::monostate, int64_t, std::string>;

constexpr int32_t kRows = 100'000;
constexpr int32_t kTenants = 499;
// The codes of the rows from here on are NULL for a few zones.
constexpr int32_t kFirstNull = 20'000;

struct Item {
  int32_t id;
  Text code;
  Text note;
  int32_t tenant() const { return id % kTenants; }
};
using Items = std::vector<Item>;

// A code is two letters and a number. Most are in one row, and a few in many.
Items MakeItems(int32_t first, int32_t count, uint32_t seed) {
  std::mt19937 random(seed);
  const auto draw = [&]() -> Text {
    if (random() % 13 == 0) return std::nullopt;
    const char* letters[] = {"ab", "aB", "Cd", "xy"};
    const char* prefix = letters[random() % 4];
    return absl::StrCat(prefix, random() % (random() % 5 == 0 ? 10 : 1'000'000));
  };
  Items items;
  for (int32_t id = first; id < first + count; ++id) {
    const bool is_null = id >= kFirstNull && id < kFirstNull + 4000;
    items.push_back({id, is_null ? std::nullopt : draw(), draw()});
  }
  return items;
}

std::vector<Column> ColumnsOf(const Items& items) {
  std::vector<Column> columns = {{"id", TypeId::kInt4},
                                 {"tenant", TypeId::kInt4},
                                 Column::DictionaryText("code"),
                                 Column::DictionaryText("note")};
  for (const Item& item : items) {
    columns[0].AppendInt32(item.id);
    columns[1].AppendInt32(item.tenant());
    item.code ? columns[2].AppendText(*item.code) : columns[2].AppendNull();
    item.note ? columns[3].AppendText(*item.note) : columns[3].AppendNull();
  }
  return columns;
}

void StoreItems(Client& client, const char* name, const Items& items,
                PutMode mode = PutMode::kReplace) {
  const std::vector<Column> columns = ColumnsOf(items);
  Store(client, name, std::vector<ColumnView>(columns.begin(), columns.end()), mode);
}

std::string ToString(const Datum& datum) {
  if (const auto* number = std::get_if<int64_t>(&datum)) return absl::StrCat(*number);
  return datum.index() == 0 ? "NULL" : std::get<std::string>(datum);
}

Datum DatumOf(const Text& text) { return text ? Datum(*text) : Datum(); }

struct Function {
  std::string sql;
  std::function<Datum(const Item&)> plain;
};

// A function that is NULL where the code is.
Function OfCode(std::string sql, const std::function<Datum(const std::string&)>& plain) {
  return {std::move(sql),
          [plain](const Item& item) { return item.code ? plain(*item.code) : Datum(); }};
}

const Function kUpper =
    OfCode("upper(code)", [](const std::string& code) { return absl::AsciiStrToUpper(code); });
const Function kNumber = OfCode("substr(code, 3)::int8", [](const std::string& code) {
  return int64_t{std::stoi(code.substr(2))};
});

// They give numbers and texts, alone and in a domain with other columns and constants.
std::vector<Function> Functions() {
  return {
      kUpper,
      kNumber,
      OfCode("code", [](const std::string& code) { return code; }),
      {"coalesce(substr(code, 1, 3), 'none')",
       [](const Item& item) { return item.code ? item.code->substr(0, 3) : "none"; }},
      {"CASE WHEN id % 3 = 0 THEN code WHEN id % 3 = 1 THEN lower(note) ELSE 'b' END",
       [](const Item& item) -> Datum {
         if (item.id % 3 != 1) return item.id % 3 == 0 ? DatumOf(item.code) : "b";
         return item.note ? absl::AsciiStrToLower(*item.note) : Datum();
       }},
      {"CASE WHEN code < note THEN 1 WHEN code >= 'ab5' THEN 2 ELSE length(note) END",
       [](const Item& item) -> Datum {
         if (item.code && item.note && *item.code < *item.note) return 1;
         if (item.code && *item.code >= "ab5") return 2;
         return item.note ? std::ssize(*item.note) : Datum();
       }},
  };
}

// A query of a function's values. In its SQL, @ is the function and # is FROM and WHERE.
struct Form {
  const char* sql;
  Lines (*plain)(const std::vector<Datum>& values);

  std::string Sql(const Function& function, std::string_view from) const {
    return absl::StrReplaceAll(sql, {{"@", function.sql}, {"#", std::string(from)}});
  }
  Lines Answer(const Function& function, const Items& items) const {
    std::vector<Datum> values(items.size());
    std::ranges::transform(items, values.begin(), function.plain);
    return plain(values);
  }
};

Lines Counts(const std::vector<Datum>& values) {
  std::map<Datum, int> counts;
  for (const Datum& value : values) ++counts[value];
  Lines lines;
  for (const auto& [value, count] : counts) {
    lines.push_back(absl::StrCat(ToString(value), "|", count));
  }
  return lines;
}

Lines Extremes(const std::vector<Datum>& values) {
  std::vector<Datum> known = values;
  std::erase(known, Datum());
  if (known.empty()) return {"NULL|NULL|0"};
  const auto [least, greatest] = std::ranges::minmax(known);
  return {absl::StrCat(ToString(least), "|", ToString(greatest), "|", known.size())};
}

Lines Each(const std::vector<Datum>& values) {
  Lines lines(values.size());
  std::ranges::transform(values, lines.begin(), ToString);
  return lines;
}

Lines FirstThree(const std::vector<Datum>& values) {
  std::vector<Datum> first(std::min<size_t>(values.size(), 3));
  std::ranges::partial_sort_copy(values, first);
  return Each(first);
}

constexpr Form kCounts{"SELECT @, count(*) # GROUP BY 1 ORDER BY 1 NULLS FIRST", Counts};
constexpr Form kExtremes{"SELECT min(@), max(@), count(@) #", Extremes};
constexpr Form kForms[] = {kCounts,
                           kExtremes,
                           {"SELECT @ #", Each},
                           {"SELECT @ # ORDER BY 1 NULLS FIRST LIMIT 3", FirstThree}};
// A distinct count of a numeric of two words is never staged, and never shares a scan.
constexpr Form kDedicatedForms[] = {
    {"SELECT @, count(*) # GROUP BY 1 HAVING count(DISTINCT id::numeric(30)) > 0 "
     "ORDER BY 1 NULLS FIRST",
     Counts},
    {"SELECT min(@), max(@), count(@) # HAVING count(DISTINCT id::numeric(30)) >= 0", Extremes}};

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
  static const Items& All() {
    static const Items items = MakeItems(0, kRows, 1);
    return items;
  }
  static Items Slice(RowRange rows) {
    const Item* first = All().data() + rows.start;
    return {first, first + rows.count};
  }
  static std::string From(RowRange rows) {
    return absl::StrCat("FROM items WHERE id >= ", rows.start, " AND id < ",
                        rows.start + rows.count);
  }
  // Across two chunks, all NULL, at the table's end, and none.
  static constexpr RowRange kFewRows[] = {
      {29'900, 300}, {kFirstNull + 1500, 200}, {kRows - 70, 70}, {50'000, 0}};

  static Client& client() {
    static OwnServer server({"--chunk-rows=30000", "--pool-bytes=64M"});
    return server.client;
  }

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

class CachedLookups : public Lookups {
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

  void SetUp() override {}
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
}  // namespace gpuagg::test
