#include "client/cli/csv/totals.h"

#include <algorithm>
#include <cmath>

#include "client/cli/csv/ascii.h"
#include "client/cli/csv/number_text.h"

namespace gpuagg::cli {
namespace {

constexpr size_t kMaxStarts = 256;
// A report rounds its rows and its totals separately.
constexpr double kTolerance = 1e-3;

bool HasTotalWord(std::string_view text) {
  for (const char* at = text.begin(); at != text.end();) {
    const char* const begin = std::find_if(at, text.end(), IsLetter);
    at = std::find_if_not(begin, text.end(), IsLetter);
    const std::string_view word(begin, at);
    const auto ends = [&](std::string_view end) {
      return word.size() >= end.size() &&
             EqualsIgnoringCase(word.substr(word.size() - end.size()), end);
    };
    if (ends("total") || ends("totals") || ends("totale") || ends("totaal") || ends("summe") ||
        ends("gesamt") || EqualsIgnoringCase(word.substr(0, 6), "gesamt") ||
        EqualsIgnoringCase(word, "sum")) {
      return true;
    }
  }
  return false;
}

// A longer label may as well be a film, "Total Recall", or a measure, "Cholesterol total".
bool IsPlainLabel(std::string_view text) {
  return IsAnyOf(text.substr(0, text.find_last_not_of(":* ") + 1),
                 {"total", "totals", "subtotal", "subtotals", "sub total", "sub-total",
                  "grand total", "summe", "gesamt", "totaal", "totale"});
}

}  // namespace

Totals::Totals(size_t column_count, bool sums_all)
    : sums_all_(sums_all),
      columns_(column_count),
      sums_{std::vector<Number>(column_count)},
      starts_{sums_} {}

void Totals::Sums::Add(const Row& row) {
  ++rows;
  for (size_t i = 0; i < numbers.size(); ++i) {
    const Number number = row.cells[i].number.value_or(Number{});
    numbers[i] = {numbers[i][0] + number[0], numbers[i][1] + number[1]};
  }
}

void Totals::Read(const Tokenizer& record, Row& row) const {
  row.cells.assign(columns_.size(), {});
  row.word.reset();
  row.has_plain_label = false;
  bool follows_plain_label = false;
  size_t filled = 0;
  for (size_t i = 0; i < std::min(columns_.size(), record.fields().size()); ++i) {
    const std::string_view text = row.cells[i].text = Trim(record.field(i).raw);
    if (text.empty()) continue;
    const WrittenNumber written = IsLetter(text[0]) ? WrittenNumber{} : ScanNumber(text, {});
    const std::optional<double> value = written.looks != 0 ? written.ToDouble() : std::nullopt;
    if (value && std::isfinite(*value)) {
      const bool is_either = (written.looks & kEitherLooks) != 0;
      const double other = !is_either ? *value : *value * (written.mark == '.' ? 1e3 : 1e-3);
      row.cells[i].number = {*value, other};
      row.has_plain_label |= follows_plain_label;
    } else if (HasTotalWord(text)) {
      if (!row.word) row.word = i;
      follows_plain_label |= IsPlainLabel(text);
    }
    // In lower case, or after another value, these are more likely to be data.
    if (filled++ == 0 && (text == "Sum" || text == "SUM" || text == "Average")) {
      follows_plain_label = std::ranges::none_of(
          record.fields().subspan(i + 1),
          [](const CsvField& field) { return !field.raw.empty() && IsLetter(field.raw[0]); });
    }
  }
}

bool Totals::Take(const Tokenizer& record, std::string_view rest, bool holds_end,
                  bool is_last_row) {
  Read(record, row_);
  if (row_.has_plain_label || IsTotal(record.dialect(), rest, holds_end, is_last_row)) {
    sums_all_ = is_summing();
    has_guessed_ |= !sums_all_ && !row_.has_plain_label;
    if (starts_.size() == kMaxStarts) starts_.erase(starts_.begin() + 1);
    starts_.push_back(sums_);
    return true;
  }
  has_word_in_data_ |= row_.word.has_value();
  for (size_t i = 0; i < columns_.size(); ++i) {
    const auto& [text, number] = row_.cells[i];
    if (!number) columns_[i].text = text;
    columns_[i].has_gap |= text.empty();
    columns_[i].has_negative |= number && (*number)[0] < 0;
  }
  if (is_summing()) sums_.Add(row_);
  return false;
}

std::vector<size_t> Totals::Candidates() const {
  const std::vector<Cell>& cells = row_.cells;
  size_t mark = row_.word.value_or(0);
  if (!row_.word) {
    while (mark < cells.size() && (!cells[mark].text.empty() || columns_[mark].has_gap)) ++mark;
    // Beside a gap, a subtotal has only the labels of its group, as in "East,,12".
    for (size_t i = 0; mark < cells.size() && i < cells.size() && is_summing(); ++i) {
      const auto& [text, number] = cells[i];
      if (!number && !text.empty() && text != columns_[i].text && text != "-") return {};
    }
  }
  std::vector<size_t> found;
  for (size_t i = mark; i < cells.size(); ++i) {
    if (cells[i].number) found.push_back(i);
  }
  if (!found.empty() || !row_.word) return found;
  // Numbers before the label are more often keys, and row 3 is the sum of rows 1 and 2.
  for (size_t i = 0; i < mark; ++i) {
    const std::optional<Number>& number = cells[i].number;
    if (number && (*number)[0] != static_cast<double>(sums_.rows + 1)) found.push_back(i);
  }
  return found;
}

bool Totals::IsTotal(const Dialect& dialect, std::string_view rest, bool holds_end,
                     bool is_last_row) {
  const std::vector<size_t> candidates = Candidates();
  if (candidates.empty()) return false;
  if (!is_summing()) {
    if (ReachesSum(candidates, sums_) && (is_last_row || !has_word_in_data_)) return true;
    // With negative numbers, the sum of the first rows says nothing of the whole.
    return (row_.word ? !has_word_in_data_ : is_last_row) &&
           std::ranges::any_of(candidates, [&](size_t i) { return columns_[i].has_negative; });
  }
  const auto is_sum_from = [&](const Sums& start) { return IsSum(candidates, start, sums_); };
  if (is_sum_from(starts_.back()) || is_sum_from(starts_.front())) return true;
  // A total of several groups follows the subtotal of the last.
  if (starts_.back().rows == sums_.rows && std::ranges::any_of(starts_, is_sum_from)) return true;

  if (!row_.word || (sums_.rows > 0 && !are_totals_above_rows_)) return false;
  Sums below = starts_.front();
  Row row;
  for (Tokenizer record(dialect);
       !rest.empty() && record.Read(rest, holds_end) == Tokenizer::Outcome::kRecord;
       rest.remove_prefix(record.record_bytes())) {
    Read(record, row);
    if (row.word) break;
    if (record.field_count() > 1) below.Add(row);
  }
  const bool is_total = row.word || holds_end ? IsSum(candidates, starts_.front(), below)
                                              : ReachesSum(candidates, below);
  are_totals_above_rows_ |= is_total;
  return is_total;
}

bool Totals::IsSum(const std::vector<size_t>& candidates, const Sums& from, const Sums& to) const {
  const bool has_totals = starts_.size() > 1;
  const auto adds_up = [&](size_t i) {
    const Number number = row_.cells[i].number.value_or(Number{});
    const auto is_near = [&](size_t way) {
      const double sum = to.numbers[i][way] - from.numbers[i][way];
      return std::abs(number[way] - sum) <= kTolerance * std::abs(number[way]) + 1e-9;
    };
    return is_near(0) || is_near(1);
  };
  const auto proves = [&](size_t i) { return row_.cells[i].number != Number{} && adds_up(i); };
  const size_t rows = to.rows - from.rows;
  if (rows > 1 && std::ranges::any_of(candidates, proves)) return true;
  // A zero, or a repeat of one row, is too often chance to count without other signs.
  const bool is_clear = row_.word || std::ranges::count(row_.cells, "", &Cell::text) > 1;
  return rows > 0 && std::ranges::all_of(candidates, adds_up) &&
         (has_totals || (is_clear && std::ranges::any_of(candidates, proves)));
}

bool Totals::ReachesSum(const std::vector<size_t>& candidates, const Sums& part) const {
  return std::ranges::any_of(candidates, [&](size_t i) {
    const Number number = row_.cells[i].number.value_or(Number{});
    const auto reaches = [&](size_t way) {
      return part.numbers[i][way] != 0 && number[way] / part.numbers[i][way] >= 1 - kTolerance;
    };
    return reaches(0) || reaches(1);
  });
}

}  // namespace gpuagg::cli
