#include "client/cli/csv/sample.h"

#include <map>

#include "client/cli/csv/ascii.h"

namespace gpuagg::cli {
namespace {

constexpr size_t kMaxRows = 200;
constexpr size_t kMaxFields = 4 * Tokenizer::kMaxFields;

Kind KindOf(std::string_view text) {
  const Looks looks = LooksOf(text, {});
  if (looks == kLooksEmpty) return Kind::kEmpty;
  if ((looks & (kLooksMissing | kLooksNan | kLooksInfinite | kLooksFailed)) != 0) {
    return Kind::kMissing;
  }
  if ((looks & (kNumberLooks | kLooksCode | kLooksDressed)) != 0) return Kind::kNumber;
  if ((looks & kLooksDate) != 0) return Kind::kDate;
  return looks == kLooksTrueOrFalse ? Kind::kBool : Kind::kText;
}

}  // namespace

std::vector<SampleRow> SampleRows(std::string_view text, bool is_last, Dialect dialect) {
  std::vector<SampleRow> rows;
  Tokenizer tokenizer(dialect);
  size_t filled_rows = 0;
  size_t fields = 0;
  for (size_t offset = 0; offset < text.size() && filled_rows < kMaxRows && fields < kMaxFields;) {
    const std::string_view rest = text.substr(offset);
    const Tokenizer::Outcome outcome = tokenizer.Read(rest, is_last);
    if (outcome == Tokenizer::Outcome::kNeedMore) break;
    SampleRow row = {.offset = offset, .field_count = tokenizer.field_count()};
    if (outcome == Tokenizer::Outcome::kRecord) {
      for (const CsvField& field : tokenizer.fields()) {
        row.cells.push_back({field, Trim(field.raw), KindOf(Trim(field.raw))});
        if (row.cells.back().kind != Kind::kEmpty) ++row.filled;
      }
      while (!row.cells.empty() && row.cells.back().kind == Kind::kEmpty) row.cells.pop_back();
      offset += tokenizer.record_bytes();
    } else {
      const std::string_view line = rest.substr(0, LineBytes(rest));
      row.cells = {{{line}, Trim(line), Kind::kText}};
      row.field_count = row.filled = 1;
      row.is_malformed = true;
      offset += line.size();
    }
    fields += tokenizer.field_count() + 1;
    // A run of empty rows says no more than its first does.
    if (row.is_empty() && !rows.empty() && rows.back().is_empty()) continue;
    if (!row.is_empty()) ++filled_rows;
    rows.push_back(std::move(row));
    // Looking for the end of each such line's quote could take the square of the text's size.
    if (outcome == Tokenizer::Outcome::kUnclosedQuote) break;
  }
  return rows;
}

size_t UsualFieldCount(std::span<const SampleRow> rows) {
  std::map<size_t, size_t> times;
  size_t usual = 1;
  for (const SampleRow& row : rows) {
    if (row.is_empty() || row.field_count == 1) continue;
    // A tie goes to the later rows, since titles come first.
    if (const size_t count = ++times[row.field_count]; count >= times[usual]) {
      usual = row.field_count;
    }
  }
  return usual;
}

bool IsTable(std::span<const SampleRow> rows) {
  const size_t usual = UsualFieldCount(rows);
  size_t rows_above = 0;
  size_t rows_from_top = 0;
  size_t cut_rows = 0;
  for (const SampleRow& row : rows) {
    if (row.is_empty() || row.is_malformed) continue;
    ++(rows_from_top > 0 || row.field_count == usual ? rows_from_top : rows_above);
    if (row.field_count > 1) ++cut_rows;
  }
  if (usual == 1) return false;
  return rows_above == 0 ? cut_rows * 2 >= rows_from_top
                         : cut_rows > 1 && cut_rows * 2 > rows_from_top;
}

}  // namespace gpuagg::cli
