#include <algorithm>
#include <functional>
#include <limits>
#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "server/base/status.h"
#include "server/selftest/selftest.h"
#include "server/selftest/trial.h"

namespace gpuagg::engine {
namespace {

// More rows than a GPU's work-group reads in one step, and not a whole number of tiles.
constexpr size_t kRows = 2221;
// With this many calls of so few rows, each call gets a work-item of its own.
constexpr size_t kShortCalls = 40;
constexpr size_t kShortRows = 19;

using Rows = std::vector<std::vector<Value>>;

struct Totals {
  Int128 count = 0;
  Int128 sum = 0;
  Int128 least = std::numeric_limits<int64_t>::max();
  double float_sum = 0;
  double greatest_third = -std::numeric_limits<double>::infinity();
  Int128 rounded_quarters = 0;  // in tenths
};

// One query of the test, and the plain loop that answers it.
struct Question {
  bool is_grouped;
  bool has_fp64;
  bool has_quotients;  // a GPU runs numeric division in a separate kernel

  std::string Sql() const {
    return absl::StrCat("select count(v), sum(v), min(v), sum(f)", has_fp64 ? ", max(f / 3)" : "",
                        has_quotients ? ", sum(round(k / 4.0, 1))" : "", " from t where k <> 0",
                        is_grouped ? " group by k order by k" : "");
  }

  void Solve(RowRange range, Rows& rows) const {
    std::map<int32_t, Totals> groups;
    for (size_t row = range.first; row < range.end(); ++row) {
      const auto [k, v, f] = TrialRow::At(row);
      if (k == 0) continue;
      Totals& totals = groups[is_grouped ? k : 0];
      totals.count += v ? 1 : 0;
      totals.sum += v.value_or(0);
      if (v) totals.least = std::min<Int128>(totals.least, *v);
      totals.float_sum += f;
      totals.greatest_third = std::max(totals.greatest_third, f / 3);
      totals.rounded_quarters += (25 * k + (k < 0 ? -5 : 5)) / 10;
    }
    for (const auto& [key, totals] : groups) {
      const auto unless_empty = [any = totals.count > 0](Int128 value) {
        return any ? Value(value) : Value();
      };
      rows.push_back(
          {totals.count, unless_empty(totals.sum), unless_empty(totals.least), totals.float_sum});
      if (has_fp64) rows.back().emplace_back(totals.greatest_third);
      if (has_quotients) rows.back().emplace_back(totals.rounded_quarters);
    }
  }
};

absl::Status Compare(const std::string& sql, const Rows& expected,
                     const absl::StatusOr<Answer>& answer) {
  RETURN_IF_ERROR(answer.status());
  Rows found(answer->columns[0].rows);
  for (const Column& column : answer->columns) {
    for (size_t row = 0; row < found.size(); ++row)
      found[row].push_back(column.view().ValueAt(row));
  }
  if (found == expected) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("it answers \"", sql, "\" wrongly"));
}

absl::Status Compare(const Question& question, std::span<const RowRange> ranges,
                     const absl::StatusOr<Answer>& answer) {
  Rows expected;
  for (const RowRange& range : ranges) question.Solve(range, expected);
  return Compare(question.Sql(), expected, answer);
}

// Between them, these queries use every phase.
absl::Status CheckPhases(Trial& trial) {
  constexpr size_t kKept = 4;
  struct Group {
    std::vector<double> floats;
    std::set<int32_t> keys;
  };
  std::map<int64_t, Group> groups;
  std::vector<double> all;
  for (size_t row = 0; row < kRows; ++row) {
    const auto [k, v, f] = TrialRow::At(row);
    all.push_back(f);
    if (!v) continue;
    groups[*v % 23].floats.push_back(f);
    groups[*v % 23].keys.insert(k);
  }

  Rows medians;
  for (auto& [key, group] : groups) {
    std::ranges::sort(group.floats);
    if (group.floats.size() <= 40) continue;
    medians.push_back({group.floats[(group.floats.size() - 1) / 2], Int128{group.keys.size()}});
  }
  std::ranges::sort(medians, {}, [](const auto& row) { return std::get<double>(row[0]); });
  medians.resize(kKept);
  const std::string grouped = absl::StrCat(
      "select percentile_disc(0.5) within group (order by f), count(distinct k) from t "
      "where v is not null group by v % 23 having count(*) > 40 order by 1 limit ",
      kKept);
  RETURN_IF_ERROR(Compare(grouped, medians, trial.RunStagedCall(grouped)));
  RETURN_IF_ERROR(Compare(grouped, medians, trial.RunWithDeviceStages(grouped)));

  std::ranges::sort(all, std::greater());
  const std::string median = "select percentile_disc(0.5) within group (order by f) from t";
  RETURN_IF_ERROR(Compare(median, {{all[kRows / 2]}}, trial.RunWithDeviceStages(median)));
  Rows greatest;
  for (const double f : std::span(all).first(kKept)) greatest.push_back({f});
  const std::string selection = absl::StrCat("select f from t order by f desc limit ", kKept);
  return Compare(selection, greatest, trial.RunStagedCall(selection));
}

}  // namespace

absl::Status CheckKnownAnswers(Scheduler& scheduler, DeviceState& device) {
  const RowRange all{0, kRows};
  std::vector<RowRange> ranges = {{1, kRows - 1}};
  for (size_t call = 0; call < kShortCalls; ++call)
    ranges.push_back({call * kShortRows, kShortRows});
  Trial trial(scheduler, device, kRows);
  for (const bool is_grouped : {false, true}) {
    for (const bool has_quotients : {false, true}) {
      const Question question{is_grouped, device.info.has_fp64, has_quotients};
      RETURN_IF_ERROR(Compare(question, ranges, trial.RunSmallCalls(question.Sql(), ranges)));
      RETURN_IF_ERROR(Compare(question, {&all, 1}, trial.RunLargeCall(question.Sql())));
    }
  }
  return device.info.scratch_bytes > 0 ? CheckPhases(trial) : absl::OkStatus();
}

}  // namespace gpuagg::engine
