#include "client/cli/bench/tenants/panels.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/numeric/int128.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "client/cli/bench/answers.h"

namespace gpuagg::cli {
namespace {

using Cell = ExpectedRows::Cell;
using Row = ExpectedRows::Row;
using Scope = Panel::Scope;
using Ties = ExpectedRows::Ties;
using Argument = const std::string&;
using enum TypeId;

constexpr size_t kTop = 10;

// The count, sum and average of some money.
struct Total {
  void Add(int64_t hundredths) {
    ++count;
    sum += hundredths;
  }
  double Average() const { return RoundedQuotient(sum, absl::uint128(count) * 100); }
  Cell SumOrNull() const { return count > 0 ? Cell(sum) : Cell(); }
  Cell AverageOrNull() const { return count > 0 ? Cell(Average()) : Cell(); }

  int64_t count = 0;
  int64_t sum = 0;
};

int64_t DayOf(int64_t time) { return time - time % Events::kDay; }

// Returns the instant at which the day began in New York. REQUIRES: the time is in 2025.
int64_t NewYorkDayOf(int64_t time) {
  constexpr int64_t kHour = Events::kDay / 24;
  constexpr int64_t kSummerStart = Events::kStart + 67 * Events::kDay + 7 * kHour;  // 9 March
  constexpr int64_t kSummerEnd = Events::kStart + 305 * Events::kDay + 6 * kHour;   // 2 November
  const auto lag_at = [](int64_t at) {
    return (at >= kSummerStart && at < kSummerEnd ? 4 : 5) * kHour;
  };
  const int64_t midnight = DayOf(time - lag_at(time));
  return midnight + lag_at(midnight + 5 * kHour);
}

std::string PageText(int32_t page) {
  std::string text;
  Events::AppendPage(page, text);
  return text;
}

Cell CountryText(int32_t country) { return std::string(Events::kCountries[country]); }
Cell StatusText(int32_t status) { return std::string(Events::kStatuses[status]); }
Cell Integer(int64_t value) { return value; }

// PostgreSQL's percentile_cont.
Cell Percentile(std::vector<double>& values, double fraction) {
  if (values.empty()) return {};
  const double position = fraction * static_cast<double>(values.size() - 1);
  const auto below = values.begin() + static_cast<ptrdiff_t>(position);
  std::ranges::nth_element(values, below);
  const double part = position - std::floor(position);
  if (part == 0) return *below;
  return *below + (*std::min_element(below + 1, values.end()) - *below) * part;
}

// Returns the totals of the amounts by `key_of(event)`.
template <typename KeyOf>
auto TotalsBy(const Events& events, EventList list, const KeyOf& key_of) {
  absl::flat_hash_map<int64_t, Total> totals;
  for (const uint32_t event : list) totals[key_of(event)].Add(events.Amount(event));
  return totals;
}

// Returns a row of the key, the count and the sum for each group, in key order.
template <typename KeyCell>
std::vector<Row> TotalRows(const absl::flat_hash_map<int64_t, Total>& totals, KeyCell key_cell) {
  std::vector<Row> rows;
  rows.reserve(totals.size());
  for (const auto& [key, total] : totals) rows.push_back({key_cell(key), total.count, total.sum});
  std::ranges::sort(rows);
  return rows;
}

// The ten groups with the greatest `value_of(state)`, as rows of the key and that value.
template <typename Groups, typename KeyCell, typename ValueOf>
ExpectedRows TopTen(const Groups& groups, KeyCell key_cell, ValueOf value_of,
                    Ties ties = Ties::kInAnyOrder) {
  if (groups.empty()) return {};
  std::vector<std::decay_t<decltype(std::invoke(value_of, groups.begin()->second))>> values;
  values.reserve(groups.size());
  for (const auto& group : groups) values.push_back(std::invoke(value_of, group.second));
  const auto last = values.begin() + std::min(kTop, values.size()) - 1;
  std::ranges::nth_element(values, last, std::greater());
  std::vector<Row> rows;
  for (const auto& [key, state] : groups) {
    const auto value = std::invoke(value_of, state);
    if (value >= *last) rows.push_back({key_cell(key), value});
  }
  return ExpectedRows::Top(std::move(rows), kTop, ties);
}

template <typename ValueOf>
int64_t CountDistinct(EventList list, int32_t limit, const ValueOf& value_of) {
  std::vector<uint64_t> seen(limit / 64 + 1);
  int64_t count = 0;
  for (const uint32_t event : list) {
    const int32_t value = value_of(event);
    count += 1 - static_cast<int64_t>(seen[value / 64] >> value % 64 & 1);
    seen[value / 64] |= uint64_t{1} << value % 64;
  }
  return count;
}

int64_t CountPeople(const Events& events, EventList list) {
  return CountDistinct(list, Events::kPeople, [&](size_t event) { return events.Person(event); });
}

ExpectedRows OneRow(Row row) { return ExpectedRows(std::vector<Row>{std::move(row)}); }

ExpectedRows Totals(const Events& events, EventList list, Argument /*none*/) {
  Total total;
  for (const uint32_t event : list) total.Add(events.Amount(event));
  return OneRow({total.count, total.SumOrNull(), total.AverageOrNull()});
}

ExpectedRows ByDay(const Events& events, EventList list, Argument /*none*/) {
  const auto day_of = [&](size_t event) { return DayOf(events.Time(event)); };
  return ExpectedRows(TotalRows(TotalsBy(events, list, day_of), Integer));
}

ExpectedRows ByCountry(const Events& events, EventList list, Argument status) {
  absl::flat_hash_map<int64_t, Total> totals;
  for (const uint32_t event : list) {
    if (Events::kStatuses[events.Status(event)] != status) continue;
    totals[events.Country(event)].Add(events.Amount(event));
  }
  return ExpectedRows::Top(TotalRows(totals, CountryText), totals.size(), Ties::kInAnyOrder);
}

ExpectedRows TopProducts(const Events& events, EventList list, Argument /*none*/) {
  const auto product_of = [&](size_t event) { return events.Product(event); };
  return TopTen(TotalsBy(events, list, product_of), Integer, &Total::sum);
}

ExpectedRows People(const Events& events, EventList list, Argument /*none*/) {
  return OneRow({CountPeople(events, list)});
}

ExpectedRows P95(const Events& events, EventList list, Argument /*none*/) {
  std::vector<double> values;
  values.reserve(list.size());
  for (const uint32_t event : list) values.push_back(events.LatencyMs(event));
  return OneRow({Percentile(values, 0.95)});
}

ExpectedRows TopPages(const Events& events, EventList list, Argument part) {
  absl::flat_hash_map<int32_t, int64_t> counts;
  std::string text;
  for (const uint32_t event : list) {
    text.clear();
    Events::AppendPage(events.Page(event), text);
    if (absl::StrContains(text, part)) ++counts[events.Page(event)];
  }
  return TopTen(counts, PageText, std::identity());
}

ExpectedRows Latest(const Events& events, EventList list, Argument /*none*/) {
  std::vector<Row> rows;
  for (; !list.empty() && rows.size() < 20; list.remove_suffix(1)) {
    const uint32_t event = list.back();
    rows.push_back({events.Time(event), Integer(events.Person(event)), PageText(events.Page(event)),
                    StatusText(events.Status(event)), events.Amount(event)});
  }
  return ExpectedRows(std::move(rows));
}

ExpectedRows Nulls(const Events& events, EventList list, Argument /*none*/) {
  struct Group {
    int64_t count = 0;
    Total discounts;
  };
  constexpr int16_t kUnrated = 100;  // NULL sorts last
  std::map<int16_t, Group> groups;
  for (const uint32_t event : list) {
    Group& group = groups[events.Rating(event).value_or(kUnrated)];
    ++group.count;
    if (const std::optional<int64_t> discount = events.Discount(event)) {
      group.discounts.Add(*discount);
    }
  }
  std::vector<Row> rows;
  rows.reserve(groups.size());
  for (const auto& [rating, group] : groups) {
    rows.push_back({rating == kUnrated ? Cell() : Integer(rating), group.count,
                    group.discounts.count, group.discounts.AverageOrNull()});
  }
  return ExpectedRows(std::move(rows));
}

ExpectedRows TwoDistinct(const Events& events, EventList list, Argument /*none*/) {
  const auto page_of = [&](size_t event) { return events.Page(event); };
  return OneRow({CountPeople(events, list), CountDistinct(list, Events::kPages, page_of),
                 Integer(std::ssize(list))});
}

ExpectedRows MedianByDay(const Events& events, EventList list, Argument /*none*/) {
  std::map<int64_t, std::vector<double>> days;
  for (const uint32_t event : list) {
    days[DayOf(events.Time(event))].push_back(events.LatencyMs(event));
  }
  std::vector<Row> rows;
  rows.reserve(days.size());
  for (auto& [day, values] : days) rows.push_back({day, Percentile(values, 0.5)});
  return ExpectedRows(std::move(rows));
}

ExpectedRows ByTenant(const Events& events, EventList list, Argument /*none*/) {
  const auto tenant_of = [&](size_t event) { return events.Tenant(event); };
  return ExpectedRows(TotalRows(TotalsBy(events, list, tenant_of), Integer));
}

ExpectedRows Having(const Events& events, EventList list, Argument least) {
  auto totals = TotalsBy(events, list, [&](size_t event) { return events.Product(event); });
  const int least_count = std::stoi(least);
  absl::erase_if(totals, [&](const auto& group) { return group.second.count < least_count; });
  return TopTen(totals, Integer, &Total::Average);
}

ExpectedRows SlowPages(const Events& events, EventList list, Argument /*none*/) {
  // A latency is 0 or at least 1e-5, and so is a whole number of these units.
  constexpr double kUnit = 0x1p-70;
  absl::flat_hash_map<int32_t, absl::uint128> sums;
  for (const uint32_t event : list) {
    sums[events.Page(event)] += absl::uint128(events.LatencyMs(event) / kUnit);
  }
  return TopTen(sums, PageText, [](absl::uint128 sum) { return RoundedQuotient(sum, 1) * kUnit; });
}

ExpectedRows PagesByPeople(const Events& events, EventList list, Argument /*none*/) {
  absl::flat_hash_set<std::pair<int32_t, int32_t>> visits;
  visits.reserve(list.size());
  absl::flat_hash_map<int32_t, int64_t> counts;
  for (const uint32_t event : list) {
    const int32_t page = events.Page(event);
    if (visits.emplace(page, events.Person(event)).second) ++counts[page];
  }
  return TopTen(counts, PageText, std::identity(), Ties::kByFirstColumn);
}

ExpectedRows ByStatus(const Events& events, EventList list, Argument /*none*/) {
  const auto status_of = [&](size_t event) { return events.Status(event); };
  return ExpectedRows(TotalRows(TotalsBy(events, list, status_of), StatusText));
}

ExpectedRows Search(const Events& events, EventList list, Argument part) {
  const std::string wanted = absl::AsciiStrToLower(part);
  absl::flat_hash_map<std::pair<int32_t, int32_t>, int64_t> counts;
  std::string text;
  for (const uint32_t event : list) {
    text.clear();
    Events::AppendPage(events.Page(event), text);
    absl::AsciiStrToLower(&text);
    if (absl::StrContains(text, wanted)) ++counts[{events.Country(event), events.Status(event)}];
  }
  std::vector<Row> rows;
  rows.reserve(counts.size());
  for (const auto& [key, count] : counts) {
    rows.push_back({CountryText(key.first), StatusText(key.second), count});
  }
  std::ranges::sort(rows);
  return ExpectedRows(std::move(rows));
}

ExpectedRows CategoryByDay(const Events& events, EventList list, Argument /*none*/) {
  absl::flat_hash_map<std::pair<int64_t, int32_t>, Total> totals;
  for (const uint32_t event : list) {
    const int32_t category = Events::CategoryOf(events.Product(event));
    totals[{NewYorkDayOf(events.Time(event)), category}].Add(events.Amount(event));
  }
  std::vector<Row> rows;
  rows.reserve(totals.size());
  for (const auto& [key, total] : totals) {
    rows.push_back(
        {key.first, std::string(Events::kCategories[key.second]), total.count, total.sum});
  }
  std::ranges::sort(rows);
  return ExpectedRows(std::move(rows));
}

ExpectedRows P99ByStatus(const Events& events, EventList list, Argument /*none*/) {
  absl::flat_hash_map<int32_t, std::vector<int32_t>> groups;
  for (const uint32_t event : list) {
    groups[events.Status(event)].push_back(static_cast<int32_t>(events.Amount(event)));
  }
  std::vector<Row> rows;
  for (auto& [status, amounts] : groups) {
    const double rank = std::ceil(0.99 * static_cast<double>(amounts.size()));
    const auto value = amounts.begin() + static_cast<ptrdiff_t>(rank) - 1;
    std::ranges::nth_element(amounts, value);
    rows.push_back({StatusText(status), Integer(*value)});
  }
  std::ranges::sort(rows);
  return ExpectedRows(std::move(rows));
}

ExpectedRows TopPeople(const Events& events, EventList list, Argument /*none*/) {
  std::vector<std::pair<int32_t, int64_t>> sums(Events::kPeople);
  for (const uint32_t event : list) {
    const int32_t person = events.Person(event);
    sums[person] = {person, sums[person].second + events.Amount(event)};
  }
  // Every amount is positive, so these are the people with no event.
  std::erase_if(sums, [](const auto& group) { return group.second == 0; });
  return TopTen(sums, Integer, std::identity());
}

ExpectedRows Instalments(const Events& events, EventList list, Argument /*none*/) {
  absl::flat_hash_map<int64_t, Total> totals;
  for (const uint32_t event : list) {
    const int64_t divisor = int64_t{1000} * (1 + events.Product(event) % 12);
    totals[events.Country(event)].Add((events.Amount(event) * 1075 + divisor / 2) / divisor);
  }
  return ExpectedRows(TotalRows(totals, CountryText));
}

std::string DrawStatus(std::mt19937_64& random) {
  return std::string(Events::kStatuses[random() % Events::kStatuses.size()]);
}

// Any three to eight characters of any page, which may be in a fifth of the pages or in just one.
std::string DrawPartOfPage(std::mt19937_64& random) {
  const std::string page = PageText(static_cast<int32_t>(random() % Events::kPages));
  const size_t length = 3 + random() % 6;
  return page.substr(random() % (page.size() - length + 1), length);
}

std::string DrawLeastCount(std::mt19937_64& random) { return std::to_string(2 + random() % 4); }

constexpr char kByDaySql[] =
    "select date_trunc('day', ts), count(*), sum(amount) from $0 where $1 group by 1 order by 1";

absl::Span<const Panel> StandardPanels() {
  static const Panel kPanels[] = {
      {"totals",
       "select count(*), sum(amount), avg(amount) from $0 where $1",
       {kInt8, kNumeric, kFloat8},
       Totals},
      {"by-day", kByDaySql, {kTimestamp, kInt8, kNumeric}, ByDay},
      {"by-country",
       "select country, count(*), sum(amount) from $0 where $1 and status = '$2' "
       "group by 1 order by 2 desc",
       {kText, kInt8, kNumeric},
       ByCountry,
       Scope::kTenant,
       DrawStatus},
      {"top-products",
       "select product, sum(amount) from $0 where $1 group by 1 order by 2 desc limit 10",
       {kInt4, kNumeric},
       TopProducts},
      {"people", "select count(distinct person) from $0 where $1", {kInt8}, People},
      {"p95",
       "select percentile_cont(0.95) within group (order by latency_ms) from $0 where $1",
       {kFloat8},
       P95},
      {"top-pages",
       "select page, count(*) from $0 where $1 and page like '%$2%' "
       "group by 1 order by 2 desc limit 10",
       {kText, kInt8},
       TopPages,
       Scope::kTenant,
       DrawPartOfPage},
      {"latest",
       "select ts, person, page, status, amount from $0 where $1 order by ts desc limit 20",
       {kTimestamp, kInt8, kText, kText, kNumeric},
       Latest},
  };
  return kPanels;
}

absl::Span<const Panel> ExtraPanels() {
  static const Panel kPanels[] = {
      {"uuid", kByDaySql, {kTimestamp, kInt8, kNumeric}, ByDay, Scope::kUuidTenant},
      {"nulls",
       "select rating, count(*), count(discount), avg(discount) from $0 where $1 "
       "group by 1 order by 1",
       {kInt2, kInt8, kInt8, kFloat8},
       Nulls},
      {"two-distinct",
       "select count(distinct person), count(distinct page), count(*) from $0 where $1",
       {kInt8, kInt8, kInt8},
       TwoDistinct},
      {"median-by-day",
       "select date_trunc('day', ts), percentile_cont(0.5) within group (order by latency_ms) "
       "from $0 where $1 group by 1 order by 1",
       {kTimestamp, kFloat8},
       MedianByDay},
      {"tenant-list",
       "select tenant, count(*), sum(amount) from $0 where $1 group by 1 order by 1",
       {kInt4, kInt8, kNumeric},
       ByTenant,
       Scope::kTenantList},
      {"having",
       "select product, avg(amount) from $0 where $1 group by 1 having count(*) >= $2 "
       "order by 2 desc limit 10",
       {kInt4, kFloat8},
       Having,
       Scope::kTenant,
       DrawLeastCount},
      {"slow-pages",
       "select page, sum(latency_ms) from $0 where $1 group by 1 order by 2 desc limit 10",
       {kText, kFloat8},
       SlowPages},
      {"pages-by-people",
       "select page, count(distinct person) from $0 where $1 "
       "group by 1 order by 2 desc, 1 limit 10",
       {kText, kInt8},
       PagesByPeople},
      {"two-periods",
       "select status, count(*), sum(amount) from $0 where $1 group by 1 order by 1",
       {kText, kInt8, kNumeric},
       ByStatus,
       Scope::kTwoPeriods},
      {"search",
       "select country, status, count(*) from $0 where $1 and page ilike '%$2%' "
       "group by 1, 2 order by 1, 2",
       {kText, kText, kInt8},
       Search,
       Scope::kTenant,
       DrawPartOfPage},
      {"category-by-day",
       "select date_trunc('day', ts, 'America/New_York'), p.category, count(*), sum(amount) "
       "from $0 e join $3 p on p.id = e.product where $1 group by 1, 2 order by 1, 2",
       {kTimestampTz, kText, kInt8, kNumeric},
       CategoryByDay},
  };
  return kPanels;
}

}  // namespace

std::vector<const Panel*> FindPanels(absl::Span<const std::string> names,
                                     std::string_view default_set) {
  const auto is_wanted = [&](std::string_view name) {
    return names.empty() ? name == default_set : std::ranges::count(names, name) > 0;
  };
  std::vector<const Panel*> found;
  const auto search = [&](std::string_view set, absl::Span<const Panel> panels) {
    for (const Panel& panel : panels) {
      if (is_wanted(set) || is_wanted(panel.name)) found.push_back(&panel);
    }
  };
  search(kStandardPanels, StandardPanels());
  search(kExtraPanels, ExtraPanels());
  return found;
}

absl::Span<const Panel> CostlyPanels() {
  static const Panel kPanels[] = {
      {"all-people",
       "select count(distinct person) from $0 where $1",
       {kInt8},
       People,
       Scope::kWholeTable},
      {"p99-by-status",
       "select status, percentile_disc(0.99) within group (order by amount) from $0 where $1 "
       "group by 1 order by 1",
       {kText, kNumeric},
       P99ByStatus,
       Scope::kWholeTable},
      {"top-people",
       "select person, sum(amount) from $0 where $1 group by 1 order by 2 desc limit 10",
       {kInt8, kNumeric},
       TopPeople,
       Scope::kWholeTable},
      {"instalments",
       "select country, count(*), sum(round(amount * 1.075 / (1 + product % 12), 2)) "
       "from $0 where $1 group by 1 order by 1",
       {kText, kInt8, kNumeric},
       Instalments,
       Scope::kWholeTable},
  };
  return kPanels;
}

}  // namespace gpuagg::cli
