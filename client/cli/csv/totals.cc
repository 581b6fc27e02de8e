#include "client/cli/csv/totals.h"

#include <algorithm>
#include <cmath>

#include "client/cli/csv/number_text.h"

namespace gpuagg::cli {
namespace {

constexpr size_t kMaxStarts = 256;
constexpr double kTolerance = 1e-3;  // a report rounds its rows and its totals separately

bool HasTotalWord(std::string_view text) {
  for (const char* at = text.begin(); at != text.end();) {
    const char* const begin = std::find_if(at, text.end(), IsLetter);
    at = std::find_if_not(begin, text.end(), IsLetter);
    const auto end = [&](ptrdiff_t size) {
      return std::string_view(at - std::min(size, at - begin), at);
    };
    const std::string_view word(begin, at);
    if (IsAnyOf(end(5), {"total", "summe"}) ||
        IsAnyOf(end(6), {"totals", "totale", "totaal", "gesamt"}) ||
        IsAnyOf(word.substr(0, 6), {"gesamt", "sum"})) {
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

TotalFinder::TotalFinder(size_t column_count, bool sums_all)
    : sums_all_(sums_all), columns_(column_count), sums_(2 * column_count + 1), starts_{sums_} {}

void TotalFinder::Parse(const Tokenizer& record, Row& row) const {
  row.texts.assign(columns_.size(), "");
  row.is_number.assign(columns_.size(), false);
  row.numbers.resize(sums_.size(), 0);
  row.word.reset();
  row.has_plain_label = false;
  row.numbers[sums_.size() - 1] = 1;
  const std::span<const CsvField> fields = record.fields();
  bool follows_label = false;
  for (size_t i = 0, filled = 0; i < std::min(columns_.size(), fields.size()); ++i) {
    const std::string_view text = row.texts[i] = Trim(fields[i].raw);
    if (text.empty()) continue;
    const WrittenNumber number = IsLetter(text[0]) ? WrittenNumber{} : ScanNumber(text, {});
    if (const double value = number.ToDouble().value_or(NAN); std::isfinite(value)) {
      const double scale = number.mark == '.' ? 1e3 : 1e-3;
      row.is_number[i] = true;
      row.numbers[2 * i] = value;
      row.numbers[2 * i + 1] = (number.traits & kAmbiguousMark) != 0 ? value * scale : value;
      row.has_plain_label |= follows_label;
    } else if (HasTotalWord(text)) {
      if (!row.word) row.word = i;
      follows_label |= IsPlainLabel(text);
    }
    // In lower case, or beside another word, these are more likely to be data.
    if (filled++ == 0 && (text == "Sum" || text == "SUM" || text == "Average")) {
      const auto is_word = [](std::string_view raw) { return !raw.empty() && IsLetter(raw[0]); };
      follows_label = std::ranges::none_of(fields.subspan(i + 1), is_word, &CsvField::raw);
    }
  }
}

bool TotalFinder::IsTotal(const Tokenizer& record, Buffered rest) {
  Parse(record, row_);
  if (row_.has_plain_label || IsMarkedTotal(record.dialect(), rest)) {
    sums_all_ = is_summing();
    has_presumed_ |= !sums_all_ && !row_.has_plain_label;
    if (starts_.size() == kMaxStarts) starts_.erase(starts_.begin() + 1);
    starts_.push_back(sums_);
    return true;
  }
  has_word_in_data_ |= row_.word.has_value();
  for (size_t i = 0; i < columns_.size(); ++i) {
    if (!row_.is_number[i]) columns_[i].last_label = row_.texts[i];
    columns_[i].has_gap |= row_.texts[i].empty();
    columns_[i].has_negative |= row_.numbers[2 * i] < 0;
  }
  if (is_summing()) sums_ += row_.numbers;
  return false;
}

std::vector<size_t> TotalFinder::Candidates() const {
  const size_t count = columns_.size();
  size_t mark = row_.word.value_or(0);
  while (!row_.word && mark < count && (!row_.texts[mark].empty() || columns_[mark].has_gap))
    ++mark;
  if (mark == count) return {};
  std::vector<size_t> before;
  std::vector<size_t> after;
  for (size_t i = 0; i < count; ++i) {
    if (row_.is_number[i]) {
      // A number before the label is often the row's own, and row 3 is the sum of rows 1 and 2.
      if (i > mark) after.push_back(i);
      if (i < mark && row_.word && row_.numbers[2 * i] != RowsIn(sums_) + 1) before.push_back(i);
    } else if (!row_.word && is_summing() && !IsAnyOf(row_.texts[i], {"", "-"}) &&
               row_.texts[i] != columns_[i].last_label) {
      return {};  // beside a gap, a subtotal has only the labels of its group, as in "East,,12"
    }
  }
  return after.empty() ? before : after;
}

bool TotalFinder::IsMarkedTotal(const Dialect& dialect, Buffered rest) {
  const std::vector<size_t> candidates = Candidates();
  if (candidates.empty()) return false;
  const Sums& own = row_.numbers;
  const auto is_at_least = [&](const Sums& sums) {
    const auto reaches = [&](size_t i) {
      return sums[i] != 0 && own[i] / sums[i] >= 1 - kTolerance;
    };
    return std::ranges::any_of(candidates,
                               [&](size_t i) { return reaches(2 * i) || reaches(2 * i + 1); });
  };
  const auto is_sum = [&](const Sums& to, const Sums& from) {
    const auto near = [&](size_t i) {
      return std::abs(own[i] - (to[i] - from[i])) <= kTolerance * std::abs(own[i]) + 1e-9;
    };
    const auto adds_up = [&](size_t i) { return near(2 * i) || near(2 * i + 1); };
    const bool has_proof =
        std::ranges::any_of(candidates, [&](size_t i) { return own[2 * i] != 0 && adds_up(i); });
    const double rows = RowsIn(to) - RowsIn(from);
    if (rows > 1 && has_proof) return true;
    // A zero, or a repeat of one row, is too often chance to count without other signs.
    const bool is_clear = has_proof && (row_.word || std::ranges::count(row_.texts, "") > 1);
    return rows > 0 && std::ranges::all_of(candidates, adds_up) && (is_clear || starts_.size() > 1);
  };

  if (!is_summing()) {
    const char blank[] = {' ', '\r', '\n', dialect.delimiter, 0};
    const bool is_last = rest.is_last && rest.text.find_first_not_of(blank) == rest.text.npos;
    if (is_at_least(sums_) && (is_last || !has_word_in_data_)) return true;
    // With negative numbers, the sum of the first rows says nothing of the whole.
    return (row_.word ? !has_word_in_data_ : is_last) &&
           std::ranges::any_of(candidates, [&](size_t i) { return columns_[i].has_negative; });
  }
  const auto is_sum_since = [&](const Sums& start) { return is_sum(sums_, start); };
  if (is_sum_since(starts_.back()) || is_sum_since(starts_.front())) return true;
  // A total of several groups follows the subtotal of the last.
  const bool follows_total = RowsIn(starts_.back()) == RowsIn(sums_);
  if (follows_total && std::ranges::any_of(starts_, is_sum_since)) return true;

  // Totals may stand above their rows, if the first row of the file is one.
  if (!row_.word || (RowsIn(sums_) > 0 && !are_totals_above_rows_)) return false;
  Sums below = starts_.front();
  Row other;
  bool has_all_rows = rest.is_last;
  for (Tokenizer next(dialect);
       !rest.text.empty() && next.Read(rest) == Tokenizer::Outcome::kRecord;
       rest.text.remove_prefix(next.text().size())) {
    Parse(next, other);
    has_all_rows |= other.word.has_value();
    if (other.word) break;
    if (next.field_count() > 1) below += other.numbers;
  }
  const bool is_total = has_all_rows ? is_sum(below, starts_.front()) : is_at_least(below);
  are_totals_above_rows_ |= is_total;
  return is_total;
}

}  // namespace gpuagg::cli
