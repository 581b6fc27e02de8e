#include "client/cli/bench/expected_rows.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "client/cli/bench/answers.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

using Cell = ExpectedRows::Cell;

absl::Status CheckCell(const ColumnView& column, size_t row, const Cell& cell) {
  if (const auto* exact = std::get_if<int64_t>(&cell)) return CheckExact(column, row, *exact);
  if (const auto* real = std::get_if<double>(&cell)) return CheckFloat(column, row, *real);
  const auto* text = std::get_if<std::string>(&cell);
  if (column.IsNull(row) ? text == nullptr : text != nullptr && column.GetText(row) == *text) {
    return absl::OkStatus();
  }
  return WrongValue(column, row, text != nullptr ? *text : "NULL");
}

}  // namespace

ExpectedRows::ExpectedRows(std::vector<Row> rows) : width_(rows.empty() ? 0 : rows[0].size()) {
  cells_.reserve(rows.size() * width_);
  for (uint32_t i = 0; i < rows.size(); ++i) {
    std::ranges::move(rows[i], std::back_inserter(cells_));
    runs_.push_back({i, i + 1});
  }
}

ExpectedRows ExpectedRows::Top(std::vector<Row> rows, size_t limit, Ties ties) {
  std::ranges::sort(
      rows, [](const Row& a, const Row& b) { return std::tie(b[1], a[0]) < std::tie(a[1], b[0]); });
  const size_t row_count = std::min(rows.size(), limit);
  if (ties == Ties::kByFirstColumn) {
    rows.resize(row_count);
    return ExpectedRows(std::move(rows));
  }
  std::vector<Run> runs;
  for (uint32_t first = 0, end = 0; first < row_count; first = end) {
    while (end < rows.size() && rows[end][1] == rows[first][1]) ++end;
    runs.resize(std::min<size_t>(end, row_count), {first, end});
  }
  ExpectedRows expected(std::move(rows));
  expected.runs_ = std::move(runs);
  return expected;
}

size_t ExpectedRows::Find(Run run, const ColumnView& keys, size_t result_row) const {
  const auto is_before = [&](uint32_t row) {
    const Cell& key = At(row, 0);
    if (const auto* text = std::get_if<std::string>(&key)) return *text < keys.GetText(result_row);
    return std::get<int64_t>(key) < keys.GetNumeric(result_row);
  };
  const auto all_but_last = std::views::iota(run.first, run.end - 1);
  return run.first + (std::ranges::partition_point(all_but_last, is_before) - all_but_last.begin());
}

absl::Status ExpectedRows::Check(const Result& result, absl::Span<const TypeId> types) const {
  RETURN_IF_ERROR(CheckShape(result, runs_.size(), types));
  // The expected row that each row of the result must equal.
  absl::InlinedVector<uint32_t, 64> matches;
  const ColumnView keys = result.column(0);
  for (size_t row = 0; row < runs_.size(); ++row) {
    const Run run = runs_[row];
    const uint32_t match = Find(run, keys, row);
    if (std::find(matches.begin() + run.first, matches.end(), match) != matches.end()) {
      return WrongValue(keys, row, "a key that ties and has not been given");
    }
    matches.push_back(match);
  }
  for (size_t i = 0; i < width_; ++i) {
    const ColumnView column = result.column(i);
    for (size_t row = 0; row < matches.size(); ++row) {
      RETURN_IF_ERROR(CheckCell(column, row, At(matches[row], i)));
    }
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::cli
