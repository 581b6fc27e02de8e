#include "client/cli/csv/header.h"

#include <algorithm>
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

// The share of a column's fields that are numbers, dates or booleans, among those not missing.
double ShareOfValues(Rows rows, size_t column) {
  size_t values = 0;
  size_t all = 0;
  for (const SampleRow& row : rows) {
    values += IsValue(row.cell(column).kind) ? 1 : 0;
    all += row.cell(column).kind >= Kind::kText ? 1 : 0;
  }
  return all == 0 ? 0 : static_cast<double>(values) / static_cast<double>(all);
}

// Whether a cell of the first row is found again below. A copy of the whole row may be the header
// of a second file, so it does not count.
bool Recurs(Rows rows, size_t column) {
  return std::ranges::any_of(rows.subspan(1), [&](const SampleRow& row) {
    return row.cell(column).text == rows[0].cell(column).text &&
           !std::ranges::equal(row.cells, rows[0].cells, {}, &Cell::text, &Cell::text);
  });
}

// The first row is surely a header if it has a word above numbers or dates, and holds none of
// those itself but years.
Certainty JudgeHeader(Rows rows) {
  bool has_word_above_values = false;
  bool is_like_data = false;
  for (size_t i = 0; i < rows[0].cells.size(); ++i) {
    const Cell& cell = rows[0].cells[i];
    if (cell.kind == Kind::kEmpty) continue;
    if (IsValue(cell.kind) && !IsYear(cell)) return Certainty::kDoubtful;
    has_word_above_values |= cell.kind == Kind::kText && ShareOfValues(rows.subspan(1), i) >= 0.5;
    is_like_data |= cell.kind != Kind::kText || Recurs(rows, i);
  }
  if (has_word_above_values) return Certainty::kSure;
  return is_like_data ? Certainty::kDoubtful : Certainty::kAssumed;
}

// A table that was written with its row labels has no name for them.
size_t Fullness(const SampleRow& row) {
  return row.filled + (!row.is_empty() && row.cell(0).kind == Kind::kEmpty ? 1 : 0);
}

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
    const size_t first = std::ranges::find_if_not(rows_, &SampleRow::is_empty) - rows_.begin();
    const auto is_substantial = [&](const SampleRow& row) { return IsSubstantial(row); };
    size_t top = std::ranges::find_if(rows_, is_substantial) - rows_.begin();
    if (!hints_.may_have_titles || top == rows_.size()) return {first, Judge(first)};
    while (const std::optional<size_t> better = BetterHeader(top)) top = *better;
    return {top, Judge(top)};
  }

 private:
  Certainty Judge(size_t row) const {
    return HasHintedNames(row) ? Certainty::kSure : JudgeHeader(rows_.subspan(row));
  }

  bool IsWhole(const SampleRow& row) const { return row.field_count == field_count_; }

  bool IsSubstantial(const SampleRow& row) const {
    // A fault in a header's quotes should be reported, and not skipped.
    if (row.is_malformed) return std::ranges::count(row.cell(0).text, '"') != 2;
    return Fullness(row) * 2 > fullest_ && (IsWhole(row) || !row.is_comment());
  }

  bool HasHintedNames(size_t row) const {
    std::set<std::string_view> found;
    for (const Cell& cell : rows_[row].cells) {
      if (hinted_.contains(cell.text)) found.insert(cell.text);
    }
    return !found.empty() && found.size() == hinted_.size();
  }

  // A later row of names, if all from `top` down to it can be taken for titles.
  std::optional<size_t> BetterHeader(size_t top) const {
    if (HasHintedNames(top)) return std::nullopt;
    const bool top_is_names = Judge(top) == Certainty::kSure;
    for (size_t i = top + 1; i + 1 < rows_.size() && i <= top + kMaxTitleRows; ++i) {
      const SampleRow& row = rows_[i];
      if (row.is_malformed || !IsWhole(row) || !IsSubstantial(row)) continue;
      const Rows above = rows_.subspan(top, i - top);
      const auto is_lesser = [&](const SampleRow& other) {
        return !IsWhole(other) || Fullness(other) < Fullness(row) ||
               (other.is_comment() && !row.is_comment());
      };
      const bool is_set_off = above.back().is_empty() && !rows_[i + 1].is_empty();
      const bool is_greatest = std::ranges::all_of(above, is_lesser);
      const bool follows_details =
          is_set_off && Fullness(row) == fullest_ && (!top_is_names || above.size() == 2);
      if (!is_greatest && !follows_details) continue;
      // A table of nothing but text needs clearer signs.
      const bool stands_out = is_greatest && is_set_off && !IsWhole(rows_[top]);
      if (Judge(i) <= (stands_out ? Certainty::kAssumed : Certainty::kSure)) return i;
    }
    return std::nullopt;
  }

  Rows rows_;
  size_t field_count_;
  const HeaderHints& hints_;
  std::set<std::string_view> hinted_;
  size_t fullest_ = 0;
};

bool IsRule(const Cell& cell) {
  return cell.kind == Kind::kEmpty || cell.text == "-" ||
         (cell.text.size() > 2 && cell.text.find_first_not_of("-=+:| ") == std::string_view::npos);
}

}  // namespace

Top FindTop(Rows rows, size_t field_count, const HeaderHints& hints) {
  return TopFinder(rows, field_count, hints).Find();
}

bool MayBeSubheader(Rows rows) {
  const SampleRow& row = rows[0];
  if (std::ranges::all_of(row.cells, IsRule)) return true;
  if (row.field_count == 1 || row.is_malformed) return false;
  if (std::ranges::any_of(row.cells, IsValue, &Cell::kind)) return false;
  for (size_t i = 0; i < row.cells.size(); ++i) {
    if (row.cells[i].kind == Kind::kText && ShareOfValues(rows.subspan(1), i) == 1) return true;
  }
  return false;
}

}  // namespace gpuagg::cli
