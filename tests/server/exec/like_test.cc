// LIKE on resident tables, whose strings the kernel reads in the pool.

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tests/server/exec/servers.h"
#include "tests/server/exec/support/ways.h"

namespace gpuagg::test {
namespace {

using Characters = std::vector<std::string>;

// The oracle's patterns are lists of characters, in which these two stand for the wildcards.
constexpr char kAnyText[] = "<any text>";
constexpr char kAnyCharacter[] = "<any character>";

// After each turn, `reached[n]` says whether the pattern so far matches the first n characters.
bool Matches(const Characters& text, const Characters& pattern, bool ignores_case) {
  std::vector<char> reached(text.size() + 1);
  reached[0] = 1;
  for (const std::string& wanted : pattern) {
    if (wanted == kAnyText) {
      std::fill(std::ranges::find(reached, 1), reached.end(), 1);
      continue;
    }
    for (size_t n = text.size(); n > 0; --n) {
      reached[n] = static_cast<char>(
          reached[n - 1] != 0 && (wanted == kAnyCharacter || wanted == text[n - 1] ||
                                  (ignores_case && absl::EqualsIgnoreCase(wanted, text[n - 1]))));
    }
    reached[0] = 0;
  }
  return reached.back() != 0;
}

class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed) {}

  size_t Below(size_t end) { return random_() % end; }

  // Most have few different characters, so that pieces overlap and nearly match. The rare ones are
  // the neighbours of letters, and others that differ in just the bit of a letter's case.
  Characters Text() {
    static const Characters all = {"a", "b", "A", "é", "É", "%", "_", "\\",   "€",
                                   "😀", "z", "Z", "@", "`", "[", "{", "\x01", std::string(1, '\0')};
    const size_t kinds = Below(4) == 0 ? all.size() : 2 + Below(4);
    Characters text(Below(Below(2) == 0 ? 12 : 90));
    for (std::string& character : text) character = all[Below(kinds)];
    return text;
  }

  // Starts as a pattern that matches `text`, and may then be spoilt.
  Characters PatternFor(const Characters& text) {
    Characters pattern;
    size_t at = 0;
    for (size_t parts = 1 + Below(5); parts > 0; --parts) {
      const size_t left = text.size() - at;
      const size_t kind = Below(5);
      const size_t count = std::min(left, kind < 2 ? Below(left + 1) : Below(kind == 2 ? 3 : 12));
      if (kind < 2) pattern.emplace_back(kAnyText);
      for (size_t i = 0; kind >= 2 && i < count; ++i) {
        pattern.push_back(kind == 2 ? kAnyCharacter : text[at + i]);
      }
      at += count;
    }
    if (text.size() - at > 10 || Below(3) == 0) {
      pattern.emplace_back(kAnyText);
      at = text.size() - std::min(text.size() - at, Below(2) * Below(10));
    }
    pattern.insert(pattern.end(), text.begin() + static_cast<ptrdiff_t>(at), text.end());
    if (!pattern.empty() && Below(3) == 0) {
      std::string& spoilt = pattern[Below(pattern.size())];
      if (spoilt.size() == 1) spoilt[0] ^= 0x20;
    }
    return pattern;
  }

  // Returns the pattern as SQL has it, or nullopt if it cannot be written with this escape.
  std::optional<std::string> Spell(const Characters& pattern, const std::string& escape) {
    std::string text;
    for (const std::string& item : pattern) {
      if (item == kAnyText || item == kAnyCharacter) {
        const char* wildcard = item == kAnyText ? "%" : "_";
        if (escape == wildcard) return std::nullopt;
        text += wildcard;
        continue;
      }
      const bool is_special = item == "%" || item == "_" || item == escape;
      if (is_special && escape.empty()) return std::nullopt;
      text += is_special || Below(10) == 0 ? escape + item : item;
    }
    return text;
  }

 private:
  std::mt19937_64 random_;
};

// Patterns with their escapes, as the parameters of one call each.
struct Patterns {
  Column texts{"", TypeId::kText};
  Column escapes{"", TypeId::kText};
  std::vector<Characters> meanings;
};

constexpr char kCounts[] =
    "SELECT count(*) FILTER (WHERE s LIKE $1 ESCAPE $2), "
    "coalesce(sum(id * id) FILTER (WHERE s NOT LIKE $1 ESCAPE $2), 0)::int8, "
    "coalesce(sum(id) FILTER (WHERE s ILIKE $1 ESCAPE $2), 0) FROM t";

TEST(Like, AgreesWithAnOracleAsTheTableGrows) {
  Client& client = Roomy();
  Generator generator(17);
  std::vector<std::optional<Characters>> rows;
  for (const size_t added : {150, 3, 100}) {
    Column id("id", TypeId::kInt4);
    Column s("s", TypeId::kText);
    const PutMode mode = rows.empty() ? PutMode::kReplace : PutMode::kAppend;
    for (size_t i = 0; i < added; ++i) {
      id.AppendInt32(static_cast<int32_t>(rows.size()));
      const auto& row = rows.emplace_back(generator.Below(20) == 0 ? std::optional<Characters>()
                                                                   : generator.Text());
      row ? s.AppendText(absl::StrJoin(*row, "")) : s.AppendNull();
    }
    Store(client, "t", {id, s}, mode);

    Patterns for_kernel;
    Patterns for_host;
    while (for_kernel.meanings.size() < 400) {
      static const Characters escapes = {"\\", "\\", "\\", "", "a", "é", "%", "_"};
      const std::string& escape = escapes[generator.Below(escapes.size())];
      const Characters pattern =
          generator.PatternFor(rows[generator.Below(rows.size())].value_or(Characters()));
      const std::optional<std::string> text = generator.Spell(pattern, escape);
      if (!text) continue;
      const std::vector parameters = {Value::Text(*text), Value::Text(escape)};
      Patterns& into = MatchesInKernel(client, {.sql = kCounts, .parameters = parameters})
                           ? for_kernel
                           : for_host;
      into.texts.AppendText(*text);
      into.escapes.AppendText(escape);
      into.meanings.push_back(pattern);
      ASSERT_LT(for_host.meanings.size(), 20);
    }

    Lines expected;
    for (const Characters& pattern : for_kernel.meanings) {
      size_t count = 0;
      size_t squares = 0;
      size_t sum = 0;
      for (size_t row = 0; row < rows.size(); ++row) {
        if (!rows[row]) continue;
        Matches(*rows[row], pattern, false) ? ++count : squares += row * row;
        sum += Matches(*rows[row], pattern, true) ? row : 0;
      }
      expected.push_back(absl::StrCat(count, "|", squares, "|", sum));
    }
    const std::vector<ColumnView> parameters = {for_kernel.texts, for_kernel.escapes};
    EXPECT_TRUE(Gives(client.Aggregate({.sql = kCounts, .calls = Calls{.parameters = parameters}}),
                      expected));
  }
}

// Row i has the page "/shop/<i % pages>/item", or NULL in every 11th, and tenant i % 7.
class Pages {
 public:
  static constexpr int32_t kRows = 90'000;

  Pages(Client& client, int32_t pages) : pages_(pages) {
    Column tenant("tenant", TypeId::kInt4);
    Column page("page", TypeId::kText);
    for (int32_t row = 0; row < kRows; ++row) {
      tenant.AppendInt32(row % 7);
      At(row) ? page.AppendText(*At(row)) : page.AppendNull();
    }
    Store(client, "t", {tenant, page});
  }

  std::optional<std::string> At(int32_t row) const {
    if (row % 11 == 0) return std::nullopt;
    return absl::StrCat("/shop/", row % pages_, "/item");
  }

  // The tenant's pages that contain `part`, and how many rows have each.
  std::map<std::string, int> With(const std::string& part, int32_t tenant) const {
    std::map<std::string, int> found;
    for (int32_t row = tenant; row < kRows; row += 7) {
      if (At(row) && absl::StrContains(*At(row), part)) ++found[*At(row)];
    }
    return found;
  }

  std::string Count(const std::string& part, int32_t tenant) const {
    int count = 0;
    for (const auto& [page, rows] : With(part, tenant)) count += rows;
    return absl::StrCat(count);
  }

 private:
  const int32_t pages_;
};

void ExpectEveryShape(Client& client, const Pages& table, bool is_in_kernel) {
  Column patterns("", TypeId::kText);
  Column tenants("", TypeId::kInt4);
  Lines counts;
  for (int32_t call = 0; call < 12; ++call) {
    const std::string part = absl::StrCat("/", 40 + call % 5);
    patterns.AppendText(absl::StrCat("%", part, "%"));
    tenants.AppendInt32(call % 7);
    counts.push_back(table.Count(part, call % 7));
  }
  const std::vector<ColumnView> parameters = {patterns, tenants};
  EXPECT_TRUE(
      Gives(client.Aggregate({.sql = "SELECT count(*) FROM t WHERE page LIKE $1 AND tenant = $2",
                              .calls = Calls{.parameters = parameters}}),
            counts));

  const std::map<std::string, int> found = table.With("/42", 3);
  Lines groups;
  for (const auto& [page, rows] : found) groups.push_back(absl::StrCat(page, "|", rows));
  const std::string greatest = found.rbegin()->first;
  const std::pair<const char*, Lines> cases[] = {
      {"SELECT page, count(*) FROM t WHERE page LIKE '%/42%' AND tenant = 3 GROUP BY 1 ORDER BY 1",
       groups},
      {"SELECT max(page), count(DISTINCT page) FROM t WHERE page ILIKE '/SHOP/42%' AND tenant = 3",
       {absl::StrCat(greatest, "|", found.size())}},
      {"SELECT page FROM t WHERE tenant = 3 AND page LIKE '%/42%' ORDER BY page DESC LIMIT 1",
       {greatest}},
      {"SELECT count(*) FROM t WHERE tenant IN (3, 9) AND "
       "(tenant = 9 OR page LIKE ANY (ARRAY['%/42%', 'x%']))",
       {table.Count("/42", 3)}},
      {"SELECT CASE WHEN page LIKE '%/42%' THEN 'yes' END, count(*) FROM t WHERE tenant = 3 "
       "GROUP BY 1 ORDER BY 1 LIMIT 1",
       {"yes|" + table.Count("/42", 3)}},
  };
  for (const auto& [sql, expected] : cases) {
    EXPECT_TRUE(Gives(client.Aggregate({sql}), expected)) << sql;
    EXPECT_EQ(MatchesInKernel(client, {sql}), is_in_kernel) << sql;
  }
}

TEST(Like, RunsInTheKernelForEveryShapeOfQuery) {
  // With a page for each row, a tenant has too few rows to be worth a pass over the dictionary.
  ExpectEveryShape(Roomy(), Pages(Roomy(), Pages::kRows), /*is_in_kernel=*/true);
}

TEST(Like, RunsOnTheHostIfTheStringsHaveNoRoom) {
  OwnServer server({"--pool-bytes=512K"});
  ExpectEveryShape(server.client, Pages(server.client, 30'000), /*is_in_kernel=*/false);
}

TEST(Like, LeavesToTheHostWhatAKernelCannotDo) {
  Client& client = Roomy();
  const std::string run(300'000, 'a');
  Column s("s", TypeId::kText);
  for (const std::string& text : {std::string("ab"), run + "b", run}) s.AppendText(text);
  Store(client, "t", {s});
  const auto expect = [&](const std::string& pattern, const char* count, bool is_in_kernel) {
    const std::vector parameters = {Value::Text(pattern)};
    const Request request{.sql = "SELECT count(*) FROM t WHERE s LIKE $1",
                          .parameters = parameters};
    EXPECT_TRUE(Gives(client.Aggregate(request), {count})) << pattern;
    EXPECT_EQ(MatchesInKernel(client, request), is_in_kernel) << pattern;
  };
  // Only a search costs more for a longer string.
  expect("a%b", "2", /*is_in_kernel=*/true);
  expect("%aab%", "1", /*is_in_kernel=*/false);
  expect(std::string(105, 'a') + "%", "2", /*is_in_kernel=*/true);
  expect(std::string(106, 'a') + "%", "2", /*is_in_kernel=*/false);
  // As in PostgreSQL, a last escape is an error only for a string that gets that far.
  expect("x\\", "0", /*is_in_kernel=*/false);
  for (const char* test : {"LIKE 'a\\'", "LIKE 'a' ESCAPE 'ab'"}) {
    const std::string sql = absl::StrCat("SELECT count(*) FROM t WHERE s ", test);
    EXPECT_EQ(SqlState(client.Aggregate({sql}).status()), "22025") << test;
  }
}

TEST(Like, DoesNotHideTheErrorsOfEarlierFilters) {
  Client& client = Roomy();
  const Pages table(client, 30'000);
  EXPECT_EQ(SqlState(client
                         .Aggregate({"SELECT count(*) FROM t WHERE page LIKE '%/42%' AND "
                                     "1 / tenant > 0 AND tenant + 0 + 0 > 0"})
                         .status()),
            "22012");
  EXPECT_TRUE(
      Gives(client.Aggregate({"SELECT count(*) FROM t WHERE page LIKE '%x%' AND 1 / tenant > 0"}),
            {"0"}));
}

}  // namespace
}  // namespace gpuagg::test
