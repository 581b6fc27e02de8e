#include "tests/server/exec/support/answers.h"

#include <mpfr.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "absl/numeric/int128.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace gpuagg::test {
namespace {

using Group = std::vector<const Row*>;

std::string Text(double value) { return std::isnan(value) ? "NaN" : absl::StrFormat("%a", value); }
std::string Text(int64_t value) { return absl::StrCat(value); }
std::string Text(absl::int128 value) { return absl::StrFormat("%d", value); }
std::string Text(const std::string& value) { return value; }

template <typename T>
std::string Text(const std::optional<T>& value) {
  return value ? Text(*value) : "NULL";
}

std::optional<double> ExactSum(const Group& group) {
  constexpr int kBitsForAnySum = 2200;
  MPFR_DECL_INIT(sum, kBitsForAnySum);
  mpfr_set_zero(sum, 1);
  bool has_terms = false;
  for (const Row* row : group) {
    if (row->f) mpfr_add_d(sum, sum, *row->f, MPFR_RNDN);
    has_terms |= row->f.has_value();
  }
  return has_terms ? std::optional(mpfr_get_d(sum, MPFR_RNDN)) : std::nullopt;
}

constexpr char kTotals[] = "count(*), count(n), sum(n), min(n), max(n), sum(f), min(t)";

std::string Totals(const Group& group) {
  int64_t count = 0;
  std::optional<absl::int128> sum;
  std::optional<int64_t> least;
  std::optional<int64_t> greatest;
  std::optional<std::string> first_text;
  for (const Row* row : group) {
    if (row->t && (!first_text || *row->t < *first_text)) first_text = row->t;
    if (!row->n) continue;
    const int64_t n = *row->n;
    ++count;
    sum = sum.value_or(0) + n;
    least = std::min(least.value_or(n), n);
    greatest = std::max(greatest.value_or(n), n);
  }
  return absl::StrJoin(Lines{absl::StrCat(group.size()), Text(count), Text(sum), Text(least),
                             Text(greatest), Text(ExactSum(group)), Text(first_text)},
                       "|");
}

std::string Count(const Group& group) { return absl::StrCat(group.size()); }

template <typename Key>
Lines Grouped(std::span<const Row> rows, std::optional<Key> Row::*key,
              std::string (*aggregate)(const Group&)) {
  std::map<std::optional<Key>, Group> groups;
  for (const Row& row : rows) groups[row.*key].push_back(&row);
  Lines lines;
  for (const auto& [value, group] : groups) lines.push_back(Text(value) + "|" + aggregate(group));
  return lines;
}

}  // namespace

Lines LinesOf(const Result& result) {
  Lines lines(result.row_count());
  for (size_t index = 0; index < result.column_count(); ++index) {
    const ColumnView column = result.column(index);
    const bool is_float = column.type() == TypeId::kFloat4 || column.type() == TypeId::kFloat8;
    for (size_t row = 0; row < lines.size(); ++row) {
      absl::StrAppend(
          &lines[row], index == 0 ? "" : "|",
          is_float && !column.IsNull(row) ? Text(column.GetFloat(row)) : column.ToString(row));
    }
  }
  return lines;
}

::testing::AssertionResult Gives(const absl::StatusOr<Result>& result, const Lines& expected) {
  if (!result.ok()) return ::testing::AssertionFailure() << result.status();
  const Lines actual = LinesOf(*result);
  if (actual == expected) return ::testing::AssertionSuccess();
  const auto [got, wanted] = std::ranges::mismatch(actual, expected);
  return ::testing::AssertionFailure()
         << actual.size() << " rows for " << expected.size() << "; row " << got - actual.begin()
         << " is\n  " << (got == actual.end() ? "missing" : *got) << "\nand should be\n  "
         << (wanted == expected.end() ? "missing" : *wanted);
}

std::string FreshSql(Plain query) {
  static std::atomic<int> tables = 0;
  const std::string from = absl::StrCat(" FROM t", ++tables);
  switch (query) {
    case Plain::kTotals:
      return absl::StrCat("SELECT ", kTotals, from);
    case Plain::kTotalsByKey:
      return absl::StrCat("SELECT k, ", kTotals, from, " GROUP BY k ORDER BY k NULLS FIRST");
    case Plain::kCountsByKey:
      return absl::StrCat("SELECT k, count(*)", from, " GROUP BY k ORDER BY k NULLS FIRST");
    case Plain::kCountsByText:
      return absl::StrCat("SELECT t, count(*)", from, " GROUP BY t ORDER BY t NULLS FIRST");
    default:
      return absl::StrCat("SELECT id, f, t", from, " WHERE n > 0");
  }
}

Lines PlainAnswer(Plain query, std::span<const Row> rows) {
  if (query == Plain::kTotalsByKey) return Grouped(rows, &Row::k, Totals);
  if (query == Plain::kCountsByKey) return Grouped(rows, &Row::k, Count);
  if (query == Plain::kCountsByText) return Grouped(rows, &Row::t, Count);
  Group all;
  Lines selected;
  for (const Row& row : rows) {
    if (query == Plain::kTotals) {
      all.push_back(&row);
    } else if (row.n > 0) {
      selected.push_back(absl::StrCat(row.id, "|", Text(row.f), "|", Text(row.t)));
    }
  }
  return query == Plain::kTotals ? Lines{Totals(all)} : selected;
}

}  // namespace gpuagg::test
