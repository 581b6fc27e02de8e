#include "client/cli/csv/layout.h"

#include <algorithm>
#include <optional>
#include <span>

#include "absl/strings/str_cat.h"
#include "client/cli/csv/ascii.h"
#include "client/cli/csv/delimiter.h"
#include "client/cli/csv/sample.h"
#include "client/cli/names.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

using Rows = std::span<const SampleRow>;
using Cell = SampleRow::Cell;

// The line with which a file tells Excel its delimiter, such as "sep=;".
std::optional<char> DelimiterHint(std::string_view start) {
  const std::string_view line = start.substr(0, start.find_first_of("\r\n"));
  if (line.size() != 5 || !EqualsIgnoringCase(line.substr(0, 4), "sep=")) return std::nullopt;
  return line[4];
}

bool HasPadding(const SampleRow& row) {
  return std::ranges::any_of(row.cells, [](const Cell& cell) {
    return !cell.field.quoted && cell.text.size() != cell.field.raw.size();
  });
}

// Spreadsheets write columns that once held something, and some programs end each row with the
// delimiter.
void CountColumns(Rows table, size_t usual_fields, Layout& layout) {
  layout.header_fields = layout.column_count = table[0].field_count;
  layout.usual_fields = usual_fields;
  if (!layout.has_header) return;
  size_t filled_columns = 0;
  for (const SampleRow& row : table) filled_columns = std::max(filled_columns, row.cells.size());
  layout.column_count = std::min(layout.column_count, filled_columns);
  if (filled_columns > layout.column_count) layout.usual_fields = layout.column_count;
}

// Whether some column is filled in every row that is not empty, as a key is.
bool HasFullColumn(Rows rows) {
  const auto first = std::ranges::find_if_not(rows, &SampleRow::is_empty);
  for (size_t i = 0; first != rows.end() && i < first->cells.size(); ++i) {
    const auto has_gap = [&](const SampleRow& row) {
      return !row.is_empty() && row.cell(i).kind == Kind::kEmpty;
    };
    if (std::ranges::none_of(rows, has_gap)) return true;
  }
  return false;
}

}  // namespace

absl::StatusOr<Layout> GuessLayout(std::string_view start, bool is_last, size_t first_line,
                                   const CsvOptions& options, HeaderHints hints,
                                   const Layout* first_file) {
  Layout layout = {.dialect = {.quote = options.quote, .escape = options.escape}};
  std::string_view text = start;
  const std::optional<char> hint = DelimiterHint(text);
  if (hint) text.remove_prefix(LineBytes(text));
  if (options.delimiter || hint) {
    layout.dialect.delimiter = options.delimiter ? *options.delimiter : *hint;
  } else {
    ASSIGN_OR_RETURN(layout.dialect.delimiter, GuessDelimiter(text, is_last, layout.dialect));
  }

  const std::vector<SampleRow> rows = SampleRows(text, is_last, layout.dialect);
  const auto first = std::ranges::find_if_not(rows, &SampleRow::is_empty);
  layout.title_bytes = start.size() - text.size();
  if (first == rows.end()) {
    if (!rows.empty() && options.has_header == false &&
        (is_last || options.names.size() == rows[0].field_count)) {
      layout.has_header = false;
      layout.may_have_null_rows = true;
      layout.column_count = rows[0].field_count;
      layout.header_fields = layout.usual_fields = layout.column_count;
      return layout;
    }
    if (is_last) return absl::InvalidArgumentError("it is empty");
    return absl::InvalidArgumentError(
        "its start holds only empty rows, or a quote that is left open; see --skip, --quote, and "
        "--no-header with --names");
  }
  const size_t usual_fields = IsTable(rows) ? UsualFieldCount(rows) : 1;
  // A row of mostly NULLs looks like a padded title.
  const bool starts_with_data = options.has_header == false && first->field_count == usual_fields &&
                                options.types.size() >= usual_fields;
  hints.may_have_titles = !options.skipped_lines && !starts_with_data;
  const Top top = FindTop(rows, usual_fields, hints);
  const Rows table = Rows(rows).subspan(top.row);
  layout.has_title = table.data() != &*first;
  const auto is_default_name = [](const Cell& cell) { return HasDefaultName(cell.text); };
  const bool expects_header =
      first_file != nullptr
          ? first_file->has_header && top.certainty != Certainty::kDoubtful
          : !options.uses_default_names || std::ranges::any_of(table[0].cells, is_default_name);
  layout.has_header =
      options.has_header.value_or(top.certainty == Certainty::kSure || expects_header);
  if (!options.has_header) layout.header_certainty = top.certainty;
  // With nothing above them, empty rows are the table's own.
  if (layout.has_header || layout.has_title) layout.title_bytes += table[0].offset;
  const auto may_be_row = [&](const SampleRow& row) {
    if (row.is_empty() || row.is_comment()) return false;
    // One name above 1,5 and 2,25 is also a title above two columns.
    const bool is_short_header = !options.has_header && top.certainty == Certainty::kDoubtful &&
                                 table[0].cell(0).kind == Kind::kNumber;
    return !layout.has_header || is_short_header ||
           (row.field_count == usual_fields && row.filled >= table[0].filled);
  };
  if (std::ranges::any_of(Rows(rows).first(top.row), may_be_row)) {
    const size_t above = first_line - 1 + CountLineBreaks(start.substr(0, layout.title_bytes));
    return absl::InvalidArgumentError(absl::StrCat(
        "what is above line ", above + 1, " may be a title or part of the table; give --skip ",
        above, " or --skip 0", usual_fields == 2 ? ", or --delimiter none for one column" : ""));
  }
  for (const Cell& cell : table[0].cells) layout.is_filled.push_back(cell.kind != Kind::kEmpty);
  layout.is_padded = HasPadding(table[0]);
  CountColumns(table, usual_fields, layout);

  const bool is_bare = !layout.has_title && !hint && layout.header_fields == layout.column_count &&
                       layout.usual_fields == layout.column_count;
  const bool is_like_dump = options.types.size() >= layout.column_count ||
                            !HasFullColumn(table.subspan(layout.has_header ? 1 : 0));
  layout.may_have_null_rows = layout.column_count == 1 || (is_bare && is_like_dump);
  const auto second = std::ranges::find_if_not(table.subspan(1), &SampleRow::is_empty);
  layout.has_subheader = layout.has_header && second != table.end() &&
                         second->cells.size() <= layout.column_count &&
                         MayBeSubheader({second, table.end()});
  return layout;
}

bool IsRemark(std::string_view record, const Layout& layout, bool is_set_off) {
  const std::vector<SampleRow> rows = SampleRows(record, /*is_last=*/true, layout.dialect);
  // A spreadsheet pads a remark to the table's width.
  return !rows.empty() && rows[0].filled == 1 && rows[0].cell(0).kind == Kind::kText &&
         (rows[0].field_count == 1 || (is_set_off && layout.column_count > 2));
}

}  // namespace gpuagg::cli
