#include "client/cli/csv/header.h"

#include <algorithm>
#include <array>
#include <optional>
#include <set>

#include "client/cli/csv/ascii.h"

namespace gpuagg::cli {
namespace {

using Rows = std::span<const SampleRow>;
using Cell = SampleRow::Cell;

// How far below one row a better header is looked for.
constexpr size_t kMaxTitleRows = 40;

bool IsYear(const Cell& cell) {
  return cell.text.size() == 4 && std::ranges::all_of(cell.text, IsDigit) && cell.text >= "1900" &&
         cell.text <= "2100";
}

// What lies below a cell.
struct ColumnProfile {
  ColumnProfile(Rows rows, size_t column) {
    std::array<size_t, static_cast<size_t>(Kind::kBool) + 1> counts = {};
    size_t years = 0;
    size_t all = 0;
    for (const SampleRow& row : rows) {
      const Cell cell = row.cell(column);
      if (cell.kind < Kind::kText) continue;
      ++all;
      const size_t count = ++counts[static_cast<size_t>(cell.kind)];
      if (IsValue(cell.kind) && count > counts[static_cast<size_t>(kind)]) kind = cell.kind;
      if (IsYear(cell)) ++years;
    }
    const size_t alike = counts[static_cast<size_t>(kind)];
    if (alike * 2 < all) kind = Kind::kText;
    is_pure = alike == all;
    has_years = years * 2 >= all;
  }

  // That of half its fields or more.
  Kind kind = Kind::kEmpty;
  bool is_pure = false;
  bool has_years = false;
};

// Whether a cell of the first row is found again below. A copy of the whole row may be the header
// of a second file, so it does not count.
bool Recurs(Rows rows, size_t column) {
  return std::ranges::any_of(rows.subspan(1), [&](const SampleRow& row) {
    return row.cell(column).text == rows[0].cell(column).text &&
           !std::ranges::equal(row.cells, rows[0].cells, {}, &Cell::text, &Cell::text);
  });
}

// How the cells of the first of some rows compare with the columns below them.
struct Evidence {
  explicit Evidence(Rows rows) : filled(rows[0].filled) {
    const bool is_alone = std::ranges::all_of(rows.subspan(1), &SampleRow::is_empty);
    for (size_t i = 0; i < rows[0].cells.size(); ++i) {
      const Cell& cell = rows[0].cells[i];
      if (cell.kind < Kind::kText) continue;
      const ColumnProfile below(rows.subspan(1), i);
      if (IsValue(cell.kind)) ++values;
      if (Recurs(rows, i)) ++repeated;
      if (is_alone && IsValue(cell.kind)) ++(IsYear(cell) && i > 0 ? labels : fitting);
      if (!IsValue(below.kind)) continue;
      if (cell.kind == Kind::kText) {
        ++words;
      } else {
        ++(cell.kind != below.kind || (IsYear(cell) && !below.has_years) ? labels : fitting);
      }
    }
  }

  bool SaysNames() const { return words > 0 || labels > fitting; }
  bool SaysOnlyNames() const { return words + labels > 0 && fitting == 0 && values == labels; }
  bool SaysData() const {
    return !SaysNames() && (fitting > 0 || (filled > 1 && repeated * 2 > filled));
  }

  size_t filled;
  size_t values = 0;
  // Found again further down.
  size_t repeated = 0;
  // Above numbers, dates or booleans: text; values of another kind, or years; and their like.
  size_t words = 0;
  size_t labels = 0;
  size_t fitting = 0;
};

// A table that was written with its row labels has no name for them.
size_t Fullness(const SampleRow& row) {
  return row.filled + (!row.is_empty() && row.cell(0).kind == Kind::kEmpty ? 1 : 0);
}

bool IsComment(const SampleRow& row) { return row.cell(0).text.starts_with('#'); }

class TopFinder {
 public:
  TopFinder(Rows rows, size_t field_count, const HeaderHints& hints)
      : rows_(rows), field_count_(field_count), hints_(hints) {
    for (const SampleRow& row : rows) {
      if (IsWhole(row)) fullest_ = std::max(fullest_, Fullness(row));
    }
    for (const std::string& name : hints.names) hinted_.insert(name);
  }

  Top Find() const {
    size_t top = std::ranges::find_if_not(rows_, &SampleRow::is_empty) - rows_.begin();
    if (hints_.may_have_titles) top = SkipTitles(top);
    if (HasHintedNames(top)) return {top};
    const Evidence evidence(rows_.subspan(top));
    if (evidence.SaysData()) return {top, false};
    if (!evidence.SaysNames()) {
      const bool is_doubtful = evidence.values + evidence.repeated > 0;
      return {top, hints_.has_header, is_doubtful, !is_doubtful};
    }
    return {top, true, evidence.values > 0 && (evidence.words == 0 || evidence.fitting > 0)};
  }

 private:
  bool IsWhole(const SampleRow& row) const { return row.field_count == field_count_; }

  bool IsSubstantial(const SampleRow& row) const {
    // A fault in a header's quotes should be reported, and not skipped.
    if (row.is_malformed) return std::ranges::count(row.cell(0).text, '"') != 2;
    return Fullness(row) * 2 > fullest_ && (IsWhole(row) || !IsComment(row));
  }

  bool HasHintedNames(size_t row) const {
    std::set<std::string_view> found;
    for (const Cell& cell : rows_[row].cells) {
      if (hinted_.contains(cell.text)) found.insert(cell.text);
    }
    return !found.empty() && found.size() == hinted_.size();
  }

  size_t SkipTitles(size_t first) const {
    const auto found =
        std::ranges::find_if(rows_, [&](const SampleRow& row) { return IsSubstantial(row); });
    if (found == rows_.end()) return first;
    size_t top = found - rows_.begin();
    while (const std::optional<size_t> better = BetterHeader(top)) top = *better;
    // Sparse rows just above data are more data, or its header.
    while (top > first && !HasHintedNames(top) && Evidence(rows_.subspan(top)).SaysData()) {
      const size_t above = top - (rows_[top - 1].is_empty() ? 2 : 1);
      const SampleRow& row = rows_[above];
      const bool is_data = IsWhole(row) && Evidence(rows_.subspan(above)).SaysData();
      const bool is_title = row.filled == 1 && (!IsWhole(row) || fullest_ > 2 || above + 1 < top);
      if (IsComment(row) || (is_title && !is_data)) break;
      top = above;
    }
    return top;
  }

  // A later row of names, if all from `top` down to it can be taken for titles.
  std::optional<size_t> BetterHeader(size_t top) const {
    if (HasHintedNames(top)) return std::nullopt;
    const bool top_is_names = Evidence(rows_.subspan(top)).SaysOnlyNames();
    for (size_t i = top + 1; i + 1 < rows_.size() && i <= top + kMaxTitleRows; ++i) {
      const SampleRow& row = rows_[i];
      if (row.is_malformed || !IsWhole(row) || !IsSubstantial(row)) continue;
      const Rows above = rows_.subspan(top, i - top);
      const auto is_lesser = [&](const SampleRow& other) {
        return !IsWhole(other) || Fullness(other) < Fullness(row) ||
               (IsComment(other) && !IsComment(row));
      };
      const bool is_set_off = above.back().is_empty() && !rows_[i + 1].is_empty();
      const bool is_greatest = std::ranges::all_of(above, is_lesser);
      const bool follows_details =
          is_set_off && Fullness(row) == fullest_ && (!top_is_names || above.size() == 2);
      if (!is_greatest && !follows_details) continue;
      const Evidence evidence(rows_.subspan(i));
      if (HasHintedNames(i) || evidence.SaysOnlyNames()) return i;
      // In a table of nothing but text.
      if (is_greatest && is_set_off && !IsWhole(rows_[top]) && !evidence.SaysData()) return i;
    }
    return std::nullopt;
  }

  Rows rows_;
  size_t field_count_;
  const HeaderHints& hints_;
  std::set<std::string_view> hinted_;
  size_t fullest_ = 0;
};

bool IsInBrackets(const Cell& cell) {
  return cell.kind != Kind::kText || (cell.text.starts_with('(') && cell.text.ends_with(')')) ||
         (cell.text.starts_with('[') && cell.text.ends_with(']'));
}

bool IsRule(const Cell& cell) {
  return cell.kind == Kind::kEmpty ||
         (cell.text.size() > 2 && cell.text.find_first_not_of("-=+:| ") == std::string_view::npos);
}

}  // namespace

Top FindTop(Rows rows, size_t field_count, const HeaderHints& hints) {
  return TopFinder(rows, field_count, hints).Find();
}

Subheader JudgeSubheader(Rows rows) {
  const SampleRow& row = rows[0];
  if (std::ranges::all_of(row.cells, IsRule)) return Subheader::kYes;
  if (row.field_count == 1 || row.is_malformed) return Subheader::kNo;
  size_t above_values = 0;
  size_t words_above_values = 0;
  size_t above_text = 0;
  for (size_t i = 0; i < row.cells.size(); ++i) {
    const Cell& cell = row.cells[i];
    if (IsValue(cell.kind)) return Subheader::kNo;
    if (cell.kind != Kind::kText && cell.text != "-") continue;
    const ColumnProfile below(rows.subspan(1), i);
    const bool is_above_values = IsValue(below.kind) && below.is_pure;
    ++(is_above_values ? above_values : above_text);
    if (is_above_values && cell.kind == Kind::kText) ++words_above_values;
  }
  if (above_values == 0) return Subheader::kNo;
  if (above_text == 0 || words_above_values > 1) return Subheader::kYes;
  if (words_above_values == 0) return Subheader::kNo;
  return std::ranges::all_of(row.cells, IsInBrackets) ? Subheader::kYes : Subheader::kPerhaps;
}

}  // namespace gpuagg::cli
