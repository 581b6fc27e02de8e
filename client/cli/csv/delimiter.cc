#include "client/cli/csv/delimiter.h"

#include <algorithm>
#include <tuple>
#include <vector>

#include "client/cli/csv/sample.h"
#include "client/cli/terminal.h"

namespace gpuagg::cli {
namespace {

// How the first records look when cut at one delimiter.
struct Trial {
  auto Score() const { return std::tuple(is_table, usual_rows, value_bytes, field_count); }

  char delimiter = 0;
  size_t field_count = 1;
  // The rows with that many fields, and what they hold of numbers and dates.
  size_t usual_rows = 0;
  size_t value_bytes = 0;
  bool is_table = false;
  // Whether it cuts the first row.
  bool starts_at_top = false;
};

Trial Try(std::string_view text, bool is_last, Dialect dialect) {
  std::vector<SampleRow> rows = SampleRows(text, is_last, dialect);
  std::erase_if(rows, [](const SampleRow& row) { return row.is_empty(); });
  Trial trial = {.delimiter = dialect.delimiter, .field_count = UsualFieldCount(rows)};
  if (trial.field_count == 1) return trial;
  for (const SampleRow& row : rows) {
    if (row.field_count != trial.field_count) continue;
    ++trial.usual_rows;
    for (const SampleRow::Cell& cell : row.cells) {
      if (IsValue(cell.kind)) trial.value_bytes += cell.text.size();
    }
  }
  trial.is_table = IsTable(rows);
  trial.starts_at_top = rows[0].field_count > 1;
  return trial;
}

// One name above numbers such as 1,5.
bool IsColumnWithCommas(std::string_view text, bool is_last, Dialect dialect) {
  dialect.delimiter = kNoCharacter;
  const std::vector<SampleRow> rows = SampleRows(text, is_last, dialect);
  const auto is_text = [](const SampleRow& row) { return row.cell(0).kind == Kind::kText; };
  const auto has_bare_comma = [](const SampleRow& row) {
    return !row.cell(0).field.quoted && row.cell(0).text.find(',') != std::string_view::npos;
  };
  return rows.size() > 1 && is_text(rows[0]) && !has_bare_comma(rows[0]) && !rows[1].is_empty() &&
         std::ranges::count_if(rows, is_text) == 1 && std::ranges::any_of(rows, has_bare_comma);
}

}  // namespace

std::string DelimiterName(char delimiter) {
  if (delimiter == kNoCharacter) return "none";
  return delimiter == '\t' ? "tab" : Printable({&delimiter, 1});
}

absl::StatusOr<DelimiterGuess> GuessDelimiter(std::string_view start, bool is_last,
                                              Dialect dialect) {
  std::vector<Trial> trials;
  for (const char delimiter : {',', '\t', ';', '|'}) {
    dialect.delimiter = delimiter;
    trials.push_back(Try(start, is_last, dialect));
  }
  std::ranges::stable_sort(trials, std::greater(), &Trial::Score);
  const Trial& best = trials[0];
  const Trial& second = trials[1];
  if (!best.starts_at_top && IsColumnWithCommas(start, is_last, dialect)) {
    return DelimiterGuess{kNoCharacter, ','};
  }
  if (!best.is_table) return DelimiterGuess{best.starts_at_top ? best.delimiter : ','};
  if (best.Score() == second.Score()) {
    return absl::InvalidArgumentError("the delimiter could be \"" + DelimiterName(best.delimiter) +
                                      "\" or \"" + DelimiterName(second.delimiter) +
                                      "\"; say which with --delimiter");
  }
  if (second.usual_rows < best.usual_rows || !second.is_table) {
    return DelimiterGuess{best.delimiter};
  }
  return DelimiterGuess{best.delimiter, second.delimiter};
}

}  // namespace gpuagg::cli
