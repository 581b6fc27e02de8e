#include "client/cli/csv/layout.h"

#include <algorithm>
#include <set>

#include "client/cli/base/names.h"
#include "client/cli/base/terminal.h"
#include "client/cli/csv/sample.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

using Rows = std::span<const SampleRow>;
using Names = std::set<std::string_view>;
using enum HeaderEvidence;

// The share of numbers, dates and booleans among a column's fields that are not missing.
double ShareOfValues(Rows rows, size_t column) {
  double values = 0;
  double words = 0;
  for (const SampleRow& row : rows) {
    values += row.cell(column).is_value() ? 1 : 0;
    words += row.cell(column).kind == Cell::kWord ? 1 : 0;
  }
  return values == 0 ? 0 : values / (values + words);
}

bool HasAllNames(const SampleRow& row, Names names) {
  const bool has_names = !names.empty();
  for (const Cell& cell : row.cells) names.erase(cell.text);
  return has_names && names.empty();
}

// How clearly the first of these rows is a header.
HeaderEvidence EvidenceOf(Rows rows, const Names& known_names) {
  if (HasAllNames(rows[0], known_names)) return kClear;
  bool has_word_above_values = false;
  bool is_like_data = false;
  for (size_t i = 0; i < rows[0].cells.size(); ++i) {
    const auto [text, kind] = rows[0].cells[i];
    if (kind == Cell::kEmpty) continue;
    const bool is_year =
        text.size() == 4 && std::ranges::all_of(text, IsDigit) && text >= "1900" && text <= "2100";
    if (kind >= Cell::kNumber && !is_year) return kLikeData;
    // A copy of the whole row may be the header of a second file, so it does not count.
    const auto repeats_it = [&](const SampleRow& row) {
      return row.cell(i).text == rows[0].cells[i].text &&
             !std::ranges::equal(row.cells, rows[0].cells, {}, &Cell::text, &Cell::text);
    };
    has_word_above_values |= kind == Cell::kWord && ShareOfValues(rows.subspan(1), i) >= 0.5;
    is_like_data |= kind != Cell::kWord || std::ranges::any_of(rows, repeats_it);
  }
  if (has_word_above_values) return kClear;
  return is_like_data ? kLikeData : kNone;
}

// An empty first cell counts too, since a table with row labels has no name for them.
size_t Fullness(const SampleRow& row) {
  return row.filled + (!row.is_empty() && row.cells[0].text.empty() ? 1 : 0);
}

// Returns the index of the table's first row, below any titles, or rows.size() if none stands out.
// It is the first row that is more than half full, unless a header soon after it is fuller than
// every row between or follows an empty row. `width` is the usual number of fields.
size_t FindTableStart(Rows rows, size_t width, const Names& known_names) {
  constexpr size_t kMaxTitleRows = 40;
  size_t fullest = 0;
  for (const SampleRow& row : rows) {
    if (row.field_count == width) fullest = std::max(fullest, Fullness(row));
  }
  const auto may_start = [&](const SampleRow& row) {
    // A fault in a header's quotes should be reported, and not skipped.
    if (row.is_malformed) return std::ranges::count(row.cell(0).text, '"') != 2;
    return Fullness(row) * 2 > fullest && (row.field_count == width || !row.is_comment());
  };
  const auto evidence = [&](size_t i) { return EvidenceOf(rows.subspan(i), known_names); };
  size_t top = std::ranges::find_if(rows, may_start) - rows.begin();
  for (size_t i = top + 1; i + 1 < rows.size() && i <= top + kMaxTitleRows; ++i) {
    const SampleRow& row = rows[i];
    if (row.is_malformed || row.field_count != width || !may_start(row)) continue;
    const bool is_fuller = std::all_of(&rows[top], &row, [&](const SampleRow& above) {
      return above.field_count != width || Fullness(above) < Fullness(row) ||
             (above.is_comment() && !row.is_comment());
    });
    const bool follows_gap = rows[i - 1].is_empty() && !rows[i + 1].is_empty();
    const bool follows_details =
        follows_gap && Fullness(row) == fullest && (i == top + 2 || evidence(top) != kClear);
    if ((!is_fuller && !follows_details) || HasAllNames(rows[top], known_names)) continue;
    // A table of nothing but text needs every other sign.
    const bool stands_out = is_fuller && follows_gap && rows[top].field_count != width;
    if (evidence(i) <= (stands_out ? kNone : kClear)) top = i;
  }
  return top;
}

// Whether the first of these rows, which is just below a header, holds a rule, units or more names.
bool IsSubheader(Rows rows) {
  const SampleRow& row = rows[0];
  const auto is_rule = [](std::string_view text) {
    return text.find_first_not_of(text.size() > 2 ? "-=+:| " : "") == text.npos || text == "-";
  };
  if (std::ranges::all_of(row.cells, is_rule, &Cell::text)) return true;
  if (row.field_count == 1 || std::ranges::any_of(row.cells, &Cell::is_value)) return false;
  for (size_t i = 0; i < row.cells.size(); ++i) {
    if (row.cells[i].kind == Cell::kWord && ShareOfValues(rows.subspan(1), i) == 1) return true;
  }
  return false;
}

// Whether some column is filled in every row that is not empty, as a key is.
bool HasFullColumn(Rows rows) {
  const auto first = std::ranges::find_if_not(rows, &SampleRow::is_empty);
  for (size_t i = 0; first != rows.end() && i < first->cells.size(); ++i) {
    const auto fills = [&](const auto& row) { return row.is_empty() || !row.cell(i).text.empty(); };
    if (std::ranges::all_of(rows, fills)) return true;
  }
  return false;
}

// Fills in what follows from the table's own rows, once it is known whether they have a header.
void DescribeColumns(Rows table, size_t width, const CsvOptions& options, Layout& layout) {
  for (const Cell& cell : table[0].cells) layout.is_filled.push_back(!cell.text.empty());
  layout.is_padded = table[0].is_padded && !table[0].is_empty();
  layout.column_count = layout.header_fields = table[0].field_count;
  layout.usual_fields = width;
  if (layout.has_header) {
    // Spreadsheets write columns that once held something, and some programs end each row with the
    // delimiter.
    size_t filled = 0;
    for (const SampleRow& row : table) filled = std::max(filled, row.cells.size());
    if (filled > layout.column_count) layout.usual_fields = layout.column_count;
    layout.column_count = std::min(layout.column_count, filled);
    const auto second = std::ranges::find_if_not(table.subspan(1), &SampleRow::is_empty);
    layout.has_subheader = second != table.end() && second->cells.size() <= layout.column_count &&
                           IsSubheader({second, table.end()});
  }
  const size_t columns = layout.column_count;
  const bool is_like_dump =
      !layout.has_title && layout.header_fields == columns && layout.usual_fields == columns &&
      (options.types.size() >= columns || !HasFullColumn(table.subspan(layout.has_header ? 1 : 0)));
  layout.may_have_null_rows = columns == 1 || is_like_dump;
}

}  // namespace

absl::StatusOr<Layout> InferLayout(Buffered start, size_t first_line, const CsvOptions& options,
                                   std::span<const std::string> known_names,
                                   const Layout* first_file) {
  Layout layout = {.dialect = {options.delimiter.value_or(','), options.quote, options.escape}};
  Buffered text = start;
  // A first line such as "sep=;" tells Excel the delimiter.
  const std::string_view line = text.text.substr(0, text.text.find_first_of("\r\n"));
  if (line.size() == 5 && EqualsIgnoringCase(line.substr(0, 4), "sep=")) {
    layout.dialect.delimiter = options.delimiter.value_or(line[4]);
    text.text.remove_prefix(layout.bytes_above = LineBytes(text.text));
  } else if (!options.delimiter) {
    ASSIGN_OR_RETURN(layout.dialect.delimiter, InferDelimiter(text, layout.dialect));
  }

  const Sample sample(text, layout.dialect);
  const Rows rows = sample.rows;
  const size_t first = std::ranges::find_if_not(rows, &SampleRow::is_empty) - rows.begin();
  if (first == rows.size()) {
    if (rows.empty() || options.has_header != false ||
        (!text.is_last && options.names.size() != rows[0].field_count)) {
      return Refusal(text.is_last ? "it is empty"
                                  : "its start holds only empty rows, or a quote that is left "
                                    "open; see --skip, --quote, and --no-header with --names");
    }
    layout.has_header = false;
    DescribeColumns(rows, rows[0].field_count, options, layout);
    return layout;
  }

  const size_t width = sample.is_table ? sample.usual_fields : 1;
  const Names names(known_names.begin(), known_names.end());
  // A row of mostly NULLs looks like a title, so a table whose types are all given has none.
  const bool starts_with_data = options.has_header == false && rows[first].field_count == width &&
                                options.types.size() >= width;
  size_t top = FindTableStart(rows, width, names);
  if (options.skipped_lines || starts_with_data || top == rows.size()) top = first;
  const Rows table = rows.subspan(top);
  if (!options.has_header) layout.evidence = EvidenceOf(table, names);
  const bool expects_header =
      first_file != nullptr ? first_file->has_header && layout.evidence != kLikeData
                            : !options.uses_default_names ||
                                  std::ranges::any_of(table[0].cells, HasDefaultName, &Cell::text);
  layout.has_header = options.has_header.value_or(layout.evidence == kClear || expects_header);
  layout.has_title = top != first;
  // With nothing above them, empty rows are the table's own.
  if (layout.has_header || layout.has_title)
    layout.bytes_above = table[0].start - start.text.data();

  // One name above 1,5 and 2,25 could also be a title above two columns.
  const bool hides_titles = !layout.has_header || (layout.evidence == kLikeData &&
                                                   table[0].cell(0).kind == Cell::kNumber);
  for (const SampleRow& row : rows.first(top)) {
    const bool is_lesser = row.field_count != width || row.filled < table[0].filled;
    if (row.is_empty() || row.is_comment() || (is_lesser && !hides_titles)) continue;
    const size_t above = first_line - 1 + CountLineBreaks(start.text.substr(0, layout.bytes_above));
    return Refusal("what is above line ", above + 1,
                   " may be a title or part of the table; give --skip ", above, " or --skip 0",
                   width == 2 ? ", or --delimiter none for one column" : "");
  }
  DescribeColumns(table, width, options, layout);
  // Only spreadsheets write "sep=", and to them an empty row is spacing.
  layout.may_have_null_rows &= text.text.size() == start.text.size() || layout.column_count == 1;
  return layout;
}

}  // namespace gpuagg::cli
