#include "client/cli/csv/layout.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cli/csv/ascii.h"
#include "client/cli/csv/delimiter.h"
#include "client/cli/csv/sample.h"
#include "client/cli/status_macros.h"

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

bool IsLabelOfTotal(std::string_view text) {
  if (text.ends_with(':')) text.remove_suffix(1);
  const auto is_total = [](std::string_view word) {
    return IsAnyOf(word, {"total", "totals", "subtotal", "summe", "gesamt", "totaal", "totale"});
  };
  // In lower case these are more likely to be data: the names of functions.
  return text == "Sum" || text == "SUM" || text == "Average" ||
         is_total(text.substr(0, text.find(' '))) || is_total(text.substr(text.rfind(' ') + 1));
}

bool IsTotal(const SampleRow& row) {
  const auto label =
      std::ranges::find_if(row.cells, [](const Cell& cell) { return cell.kind != Kind::kEmpty; });
  if (!IsLabelOfTotal(label->text)) return false;
  const auto has = [&](Kind kind) {
    return std::ranges::find(label + 1, row.cells.end(), kind, &Cell::kind) != row.cells.end();
  };
  return has(Kind::kNumber) && !has(Kind::kText) && !has(Kind::kDate);
}

// False if the table has a column that is filled in every row that is not empty.
bool MayAllBeNull(std::string_view table, bool is_last, const Layout& layout) {
  Tokenizer record(layout.dialect);
  std::vector<bool> has_gap(std::min(layout.column_count, Tokenizer::kMaxFields));
  bool has_rows = false;
  const auto is_empty = [](const CsvField& field) { return Trim(field.raw).empty(); };
  for (bool is_header = layout.has_header;
       !table.empty() && record.Read(table, is_last) == Tokenizer::Outcome::kRecord;
       table.remove_prefix(record.record_bytes())) {
    if (std::exchange(is_header, false) || std::ranges::all_of(record.fields(), is_empty)) continue;
    has_rows = true;
    for (size_t i = 0; i < std::min(has_gap.size(), record.field_count()); ++i) {
      if (is_empty(record.field(i))) has_gap[i] = true;
    }
  }
  return !has_rows || std::ranges::count(has_gap, false) == 0;
}

}  // namespace

absl::StatusOr<Layout> GuessLayout(std::string_view start, bool is_last, size_t first_line,
                                   const CsvOptions& options, HeaderHints hints) {
  Layout layout = {.dialect = {.quote = options.quote, .escape = options.escape}};
  std::string_view text = start;
  const std::optional<char> hint = DelimiterHint(text);
  if (hint) text.remove_prefix(LineBytes(text));
  if (options.delimiter || hint) {
    layout.dialect.delimiter = options.delimiter ? *options.delimiter : *hint;
  } else {
    ASSIGN_OR_RETURN(const DelimiterGuess guess, GuessDelimiter(text, is_last, layout.dialect));
    layout.dialect.delimiter = guess.delimiter;
    if (guess.rival) {
      layout.notes.push_back(absl::StrCat(
          "the delimiter is taken to be \"", DelimiterName(guess.delimiter), "\", though \"",
          DelimiterName(*guess.rival), "\" fits too; --delimiter overrides that"));
    }
  }

  const std::vector<SampleRow> rows = SampleRows(text, is_last, layout.dialect);
  const auto first = std::ranges::find_if_not(rows, &SampleRow::is_empty);
  layout.title_bytes = start.size() - text.size();
  if (first == rows.end()) {
    if (!rows.empty() && options.has_header == false &&
        (is_last || options.names.size() == rows[0].field_count)) {
      layout.has_header = false;
      layout.has_null_rows = true;
      layout.column_count = rows[0].field_count;
      layout.header_fields = layout.usual_fields = layout.column_count;
      return layout;
    }
    if (is_last) return absl::InvalidArgumentError("it is empty");
    return absl::InvalidArgumentError(
        "its start holds only empty rows, or a quote that is left open; see --skip, --quote, and "
        "--no-header with --names");
  }
  const auto line_of = [&](const SampleRow& row) {
    return first_line + CountLineBreaks(start.substr(0, start.size() - text.size() + row.offset));
  };
  const size_t usual_fields = IsTable(rows) ? UsualFieldCount(rows) : 1;
  // A row of mostly NULLs looks like a padded title.
  const bool starts_with_data = options.has_header == false && first->field_count == usual_fields &&
                                options.types.size() >= usual_fields;
  hints.may_have_titles = !options.skipped_lines && !starts_with_data;
  const Top top = FindTop(rows, usual_fields, hints);
  const Rows table = Rows(rows).subspan(top.row);
  const size_t top_line = line_of(table[0]);
  const bool has_title = table.data() != &*first;
  layout.has_header = options.has_header.value_or(top.is_header);
  layout.is_header_assumed = !options.has_header && top.is_header && top.is_assumed;
  // With nothing above them, empty rows are the table's own.
  if (layout.has_header || has_title) layout.title_bytes += table[0].offset;
  layout.is_padded = HasPadding(table[0]);
  CountColumns(table, usual_fields, layout);

  const bool is_bare = !has_title && !hint && layout.header_fields == layout.column_count &&
                       layout.usual_fields == layout.column_count;
  layout.has_null_rows = layout.column_count == 1 ||
                         (is_bare && (options.types.size() >= layout.column_count ||
                                      MayAllBeNull(text.substr(table[0].offset), is_last, layout)));

  if (has_title) {
    layout.notes.push_back(absl::StrCat("what is above line ", top_line,
                                        " is skipped as a title; --skip overrides that"));
  }
  if (!options.has_header && !top.is_header) {
    layout.notes.push_back(absl::StrCat(
        "line ", top_line, " is read as data, not as the columns' names; --header overrides that"));
  } else if (!options.has_header && top.is_doubtful) {
    layout.notes.push_back(absl::StrCat(
        "line ", top_line, " is read as the columns' names; --no-header overrides that"));
  }
  const auto second = std::ranges::find_if_not(table.subspan(1), &SampleRow::is_empty);
  if (layout.has_header && second != table.end() && second->cells.size() <= layout.column_count) {
    const Subheader subheader = JudgeSubheader({second, table.end()});
    layout.has_subheader = subheader == Subheader::kYes || (subheader == Subheader::kPerhaps &&
                                                            options.extra_rows == RowPolicy::kSkip);
    if (subheader == Subheader::kPerhaps && options.extra_rows == RowPolicy::kUnset) {
      layout.notes.push_back(absl::StrCat("line ", line_of(*second),
                                          " is read as data, though it has text above numbers or "
                                          "dates; see --skip and --extra-rows"));
    }
  }
  return layout;
}

bool IsTotal(std::string_view record, const Layout& layout) {
  const std::vector<SampleRow> rows = SampleRows(record, /*is_last=*/true, layout.dialect);
  return !rows.empty() && !rows[0].is_empty() && IsTotal(rows[0]);
}

bool IsUnlabelledTotal(std::string_view record, const Layout& layout) {
  const std::vector<SampleRow> rows = SampleRows(record, /*is_last=*/true, layout.dialect);
  if (rows.empty() || rows[0].is_empty() || rows[0].cell(0).kind != Kind::kEmpty) return false;
  return std::ranges::all_of(rows[0].cells, [](const Cell& cell) {
    return cell.kind == Kind::kEmpty || cell.kind == Kind::kNumber;
  });
}

bool IsFooter(std::string_view end, const Layout& layout, bool follows_empty_row) {
  const std::vector<SampleRow> rows = SampleRows(end, /*is_last=*/true, layout.dialect);
  if (rows.empty() || rows[0].is_empty()) return false;
  bool is_set_off = follows_empty_row;
  for (const SampleRow& row : rows) {
    // A spreadsheet pads a remark to the table's width.
    const bool is_remark = !row.is_malformed && row.filled == 1 &&
                           row.cell(0).kind == Kind::kText && layout.column_count > 1 &&
                           (row.field_count == 1 || (is_set_off && layout.column_count > 2));
    if (!row.is_empty() && !is_remark && !IsTotal(row)) return false;
    is_set_off = true;
  }
  return true;
}

}  // namespace gpuagg::cli
