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
  auto Score() const { return std::tuple(is_table, usual_rows); }

  char delimiter = 0;
  // The rows that have the commonest number of fields.
  size_t usual_rows = 0;
  bool is_table = false;
  // Whether it cuts the first row.
  bool starts_at_top = false;
};

Trial Try(std::string_view text, bool is_last, Dialect dialect) {
  std::vector<SampleRow> rows = SampleRows(text, is_last, dialect);
  std::erase_if(rows, [](const SampleRow& row) { return row.is_empty(); });
  const size_t field_count = UsualFieldCount(rows);
  if (field_count == 1) return {dialect.delimiter};
  const size_t usual_rows = std::ranges::count(rows, field_count, &SampleRow::field_count);
  return {dialect.delimiter, usual_rows, IsTable(rows), rows[0].field_count > 1};
}

}  // namespace

std::string DelimiterName(char delimiter) {
  if (delimiter == kNoCharacter) return "none";
  return delimiter == '\t' ? "tab" : Printable({&delimiter, 1});
}

absl::StatusOr<char> GuessDelimiter(std::string_view start, bool is_last, Dialect dialect) {
  std::vector<Trial> trials;
  for (const char delimiter : {',', '\t', ';', '|'}) {
    dialect.delimiter = delimiter;
    trials.push_back(Try(start, is_last, dialect));
  }
  std::ranges::stable_sort(trials, std::greater(), &Trial::Score);
  const Trial& best = trials[0];
  if (!best.is_table) return best.starts_at_top ? best.delimiter : ',';
  if (best.Score() == trials[1].Score()) {
    return absl::InvalidArgumentError("the delimiter could be \"" + DelimiterName(best.delimiter) +
                                      "\" or \"" + DelimiterName(trials[1].delimiter) +
                                      "\"; say which with --delimiter");
  }
  return best.delimiter;
}

}  // namespace gpuagg::cli
