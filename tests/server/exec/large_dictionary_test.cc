// Text columns with so many different values that their look-up tables stay on the device.

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "tests/server/exec/servers.h"
#include "tests/server/exec/support/ways.h"

namespace gpuagg::test {
namespace {

constexpr int32_t kRows = 150'000;
constexpr uint32_t kCodes = 45'000;

struct Item {
  int32_t id;
  std::string kind;  // a few of them are codes too
  std::optional<std::string> code;
};

std::vector<Item> MakeItems() {
  std::mt19937 random(1);
  std::vector<Item> items;
  for (int32_t id = 0; id < kRows; ++id) {
    const uint32_t number = random() % kCodes;
    Item& item = items.emplace_back(Item{id, std::to_string(random() % 7), std::nullopt});
    // Half of them agree in their first eight bytes.
    if (id % 11 != 0) item.code = absl::StrCat(number % 2 == 0 ? "" : "00000000", number);
  }
  return items;
}

template <typename Key, typename LineOf>
Lines LinesFor(const std::map<Key, int64_t>& groups, LineOf line_of) {
  Lines lines;
  lines.reserve(groups.size());
  for (const auto& [key, total] : groups) lines.push_back(absl::StrCat(line_of(key), "|", total));
  return lines;
}

// The parameter is a flag of the server.
class LargeDictionary : public ::testing::TestWithParam<const char*> {
 protected:
  LargeDictionary() {
    Column id("id", TypeId::kInt4);
    Column kind("kind", TypeId::kText);
    Column code("code", TypeId::kText);
    for (const Item& item : items_) {
      id.AppendInt32(item.id);
      kind.AppendText(item.kind);
      item.code ? code.AppendText(*item.code) : code.AppendNull();
    }
    Store(server_.client, "items", {id, kind, code});
  }

  absl::StatusOr<Result> Ask(const char* sql) { return server_.client.Aggregate({.sql = sql}); }

  void ExpectTotals() {
    int64_t matches = 0;
    int64_t lengths = 0;
    int64_t in_order = 0;
    for (const Item& item : items_) {
      if (!item.code) continue;
      matches += absl::StrContains(*item.code, "12") ? item.id : 0;
      lengths += std::ssize(*item.code);
      in_order += item.kind <= *item.code ? 1 : 0;
    }
    EXPECT_TRUE(Gives(Ask("SELECT sum(id) FILTER (WHERE code LIKE '%12%'), sum(length(code)), "
                          "count(*) FILTER (WHERE kind <= code) FROM items"),
                      {absl::StrCat(matches, "|", lengths, "|", in_order)}));
  }

  void ExpectGroups() {
    std::map<std::string, int64_t> by_code;
    std::map<std::pair<std::string, std::string>, int64_t> by_both;
    std::map<std::string, std::string> greatest;
    for (const Item& item : items_) {
      if (!item.code) continue;
      by_code[*item.code] += item.id;
      by_both[{item.kind, *item.code}] += item.id;
      greatest[item.kind] = std::max(greatest[item.kind], *item.code);
    }
    EXPECT_TRUE(
        Gives(Ask("SELECT code, sum(id) FROM items WHERE id % 11 > 0 GROUP BY 1 ORDER BY 1"),
              LinesFor(by_code, [](const std::string& code) { return code; })));
    EXPECT_TRUE(Gives(Ask("SELECT kind, code, sum(id) FROM items WHERE code IS NOT NULL "
                          "GROUP BY 1, 2 ORDER BY 1, 2"),
                      LinesFor(by_both, [](const auto& key) {
                        return absl::StrCat(key.first, "|", key.second);
                      })));
    Lines lines;
    lines.reserve(greatest.size());
    for (const auto& [kind, code] : greatest) lines.push_back(absl::StrCat(kind, "|", code));
    EXPECT_TRUE(Gives(Ask("SELECT kind, max(code) FROM items GROUP BY 1 ORDER BY 1"), lines));
  }

  void ExpectSelection() {
    Lines lines;
    for (const Item& item : items_) {
      if (item.id % 3 != 0) continue;
      lines.push_back(absl::StrCat(item.id, "|", item.kind, "|", item.code.value_or("NULL")));
    }
    EXPECT_TRUE(Gives(Ask("SELECT id, kind, code FROM items WHERE id % 3 = 0"), lines));
  }

  void ExpectErrorsOnlyOfRowsThatAreRead() {
    EXPECT_TRUE(absl::IsOutOfRange(Ask("SELECT sum(code::int2) FROM items").status()));
    int64_t total = 0;
    for (const Item& item : items_) {
      if (item.code && item.code->size() < 5) total += std::stoi(*item.code);
    }
    EXPECT_TRUE(Gives(Ask("SELECT sum(code::int2) FROM items WHERE length(code) < 5"),
                      {absl::StrCat(total)}));
  }

  void ExpectCallsToShareAScan() {
    constexpr int32_t kCalls = 40;
    Column least("", TypeId::kInt4);
    Lines lines;
    for (int32_t call = 0; call < kCalls; ++call) {
      least.AppendInt32(call * 1000);
      lines.push_back(absl::StrCat(std::ranges::count_if(items_, [&](const Item& item) {
        return item.id >= call * 1000 && item.code && item.code->ends_with('7');
      })));
    }
    const auto ask = [&](const ColumnView& parameter) {
      return server_.client.Aggregate(
          {.sql = "SELECT count(*) FROM items WHERE code LIKE '%7' AND id >= $1",
           .calls = Calls{.parameters = {parameter}}});
    };
    const absl::StatusOr<Result> together = ask(least);
    ASSERT_TRUE(Gives(together, lines));
    // The launches of one scan depend on the device and the arena.
    const std::vector<int32_t> zero = {0};
    const absl::StatusOr<Result> alone = ask(ColumnView::Int4("", zero));
    ASSERT_TRUE(Gives(alone, {lines[0]}));
    EXPECT_LT(together->execution().launches, alone->execution().launches * kCalls / 2);
  }

 private:
  const std::vector<Item> items_ = MakeItems();
  // A staged call leases nothing.
  OwnServer server_{{GetParam(), "--pool-bytes=64M", "--mask-scratch"}};
};

TEST_P(LargeDictionary, GivesPlainAnswers) {
  ExpectTotals();
  ExpectGroups();
  ExpectSelection();
  ExpectErrorsOnlyOfRowsThatAreRead();
  ExpectCallsToShareAScan();
}

// With room for everything; for the look-up tables and some of the groups; and for a few groups.
// In a small arena the tables are written in parts.
INSTANTIATE_TEST_SUITE_P(Room, LargeDictionary,
                         ::testing::Values("--group-buffer-bytes=64M", "--group-buffer-bytes=2M",
                                           "--group-buffer-bytes=512K", "--arena-bytes=256K"));

}  // namespace
}  // namespace gpuagg::test
