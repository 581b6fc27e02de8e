#include "tests/server/exec/support/items.h"

#include <algorithm>
#include <map>
#include <random>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tests/server/exec/servers.h"

namespace gpuagg::test::items {
namespace {

Datum DatumOf(const Text& text) { return text ? Datum(*text) : Datum(); }

}  // namespace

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

const Items& All() {
  static const Items items = MakeItems(0, kRows, 1);
  return items;
}

Items Slice(RowRange rows) {
  const Item* first = All().data() + rows.start;
  return {first, first + rows.count};
}

std::string From(RowRange rows) {
  return absl::StrCat("FROM items WHERE id >= ", rows.start, " AND id < ", rows.start + rows.count);
}

Client& client() {
  static OwnServer server({"--chunk-rows=30000", "--pool-bytes=64M"});
  return server.client;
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

void StoreItems(Client& client, const char* name, const Items& items, PutMode mode) {
  const std::vector<Column> columns = ColumnsOf(items);
  Store(client, name, std::vector<ColumnView>(columns.begin(), columns.end()), mode);
}

std::string ToString(const Datum& datum) {
  if (const auto* number = std::get_if<int64_t>(&datum)) return absl::StrCat(*number);
  return datum.index() == 0 ? "NULL" : std::get<std::string>(datum);
}

Function OfCode(std::string sql, const std::function<Datum(const std::string&)>& plain) {
  return {std::move(sql),
          [plain](const Item& item) { return item.code ? plain(*item.code) : Datum(); }};
}

const Function kUpper =
    OfCode("upper(code)", [](const std::string& code) { return absl::AsciiStrToUpper(code); });
const Function kNumber = OfCode("substr(code, 3)::int8", [](const std::string& code) {
  return int64_t{std::stoi(code.substr(2))};
});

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

std::string Form::Sql(const Function& function, std::string_view from) const {
  return absl::StrReplaceAll(sql, {{"@", function.sql}, {"#", std::string(from)}});
}

Lines Form::Answer(const Function& function, const Items& items) const {
  std::vector<Datum> values(items.size());
  std::ranges::transform(items, values.begin(), function.plain);
  return plain(values);
}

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

}  // namespace gpuagg::test::items
