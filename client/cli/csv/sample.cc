#include "client/cli/csv/sample.h"

#include <algorithm>
#include <map>

#include "client/cli/base/terminal.h"
#include "client/cli/csv/traits.h"

namespace gpuagg::cli {
namespace {

std::vector<SampleRow> ReadRows(Buffered rest, Dialect dialect) {
  constexpr size_t kMaxRows = 200;
  constexpr size_t kMaxFields = 4 * Tokenizer::kMaxFields;
  std::vector<SampleRow> rows;
  Tokenizer record(dialect);
  for (size_t count = 0, fields = 0; !rest.text.empty() && count < kMaxRows && fields < kMaxFields;
       fields += record.field_count() + 1) {
    const Tokenizer::Outcome outcome = record.Read(rest);
    if (outcome == Tokenizer::Outcome::kNeedMore) break;
    const bool is_malformed = outcome != Tokenizer::Outcome::kRecord;
    const CsvField line = {is_malformed ? rest.text.substr(0, LineBytes(rest.text))
                                        : record.text()};
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it only marks a place
    SampleRow row = {.start = rest.text.data(), .is_malformed = is_malformed};
    for (const CsvField& field : is_malformed ? std::span(&line, 1) : record.fields()) {
      const Cell& cell = row.cells.emplace_back(field.raw);
      row.filled += cell.text.empty() ? 0 : 1;
      row.is_padded |= !field.quoted && cell.text.size() != field.raw.size();
    }
    row.field_count = is_malformed ? 1 : record.field_count();
    while (!row.cells.empty() && row.cells.back().text.empty()) row.cells.pop_back();
    rest.text.remove_prefix(line.raw.size());
    count += row.is_empty() ? 0 : 1;
    if (!row.is_empty() || rows.empty() || !rows.back().is_empty()) rows.push_back(std::move(row));
    // Looking for the end of each such line's quote could take the square of the text's size.
    if (outcome == Tokenizer::Outcome::kUnclosedQuote) break;
  }
  return rows;
}

}  // namespace

Cell::Cell(std::string_view raw) : text(Trim(raw)) {
  if (text.empty()) return;
  const Traits traits = TraitsOf(text, {});
  kind = kWord;
  if ((traits & (kIsDate | kIsTrueOrFalse)) != 0) kind = kDateOrBool;
  if ((traits & (kNumberTraits | kIsCode | kIsFormatted)) != 0) kind = kNumber;
  if ((traits & (kIsMissing | kIsNan | kIsInfinite | kIsFormulaError)) != 0) kind = kMissing;
}

Sample::Sample(Buffered start, Dialect dialect)
    : delimiter(dialect.delimiter), rows(ReadRows(start, dialect)) {
  std::map<size_t, size_t> rows_of_width;
  size_t cut_rows = 0;
  for (const SampleRow& row : rows) {
    if (row.is_empty() || row.field_count == 1) continue;
    ++cut_rows;
    // A tie goes to the later rows, since titles come first.
    if (++rows_of_width[row.field_count] < usual_rows) continue;
    usual_fields = row.field_count;
    usual_rows = rows_of_width[usual_fields];
  }
  const auto counts = [](const SampleRow& row) { return !row.is_empty() && !row.is_malformed; };
  const auto top = std::ranges::find_if(
      rows, [&](const SampleRow& row) { return counts(row) && row.field_count == usual_fields; });
  const size_t table_rows = std::count_if(top, rows.end(), counts);
  is_table = std::any_of(rows.begin(), top, counts) ? cut_rows > 1 && cut_rows * 2 > table_rows
                                                    : cut_rows > 0 && cut_rows * 2 >= table_rows;
}

absl::StatusOr<char> InferDelimiter(Buffered start, Dialect dialect) {
  std::vector<Sample> samples;
  for (const char delimiter : {',', '\t', ';', '|'}) {
    samples.emplace_back(start, Dialect{delimiter, dialect.quote, dialect.escape});
  }
  const auto fit = [](const Sample& cut) { return std::pair(cut.is_table, cut.usual_rows); };
  std::ranges::stable_sort(samples, std::greater(), fit);
  const Sample& best = samples[0];
  if (best.is_table && fit(best) == fit(samples[1])) {
    return Refusal("the delimiter could be \"", DelimiterName(best.delimiter), "\" or \"",
                   DelimiterName(samples[1].delimiter), "\"; say which with --delimiter");
  }
  const auto first = std::ranges::find_if_not(best.rows, &SampleRow::is_empty);
  return best.is_table || (best.usual_rows > 0 && first->field_count > 1) ? best.delimiter : ',';
}

std::string DelimiterName(char delimiter) {
  if (delimiter == kNoCharacter) return "none";
  return delimiter == '\t' ? "tab" : Printable({&delimiter, 1});
}

}  // namespace gpuagg::cli
