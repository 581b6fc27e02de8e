#pragma once

#include <cstring>
#include <deque>
#include <optional>
#include <valarray>

#include "client/cli/csv/tokenizer.h"

namespace gpuagg::cli {

// Tells the totals and subtotals of one file from its data. A row is a total if it has a plain
// label, such as "Total", before a number. It is also one if it is marked and one of its numbers is
// the sum of a run of rows. A mark is a word such as "total" inside a longer label, or a gap: an
// empty field in a column that the rows above all fill.
class TotalFinder {
 public:
  // Adding up is slow, so without `sums_all` it stops if the first 1,000 rows hold no total. After
  // that, a marked row is presumed to be a total if it is large enough to be one.
  TotalFinder(size_t column_count, bool sums_all);

  // Returns true if the record is a total, and otherwise adds it to the sums. `rest` follows it.
  // REQUIRES: while `is_summing`, it is called for every row.
  bool IsTotal(const Tokenizer& record, Buffered rest);

  bool is_summing() const { return sums_all_ || RowsIn(sums_) < 1000; }
  bool has_presumed() const { return has_presumed_; }

 private:
  // Two numbers for each column, read with a decimal point and with a decimal comma since the mark
  // is not known yet, and then the number of rows.
  using Sums = std::valarray<double>;

  struct Row {
    std::vector<std::string_view> texts;
    std::vector<bool> is_number;
    Sums numbers;
    std::optional<size_t> word;  // the first column with a word such as "total"
    bool has_plain_label = false;
  };
  // What the data rows so far show of a column.
  struct Column {
    std::string last_label;
    bool has_gap = false;
    bool has_negative = false;
  };

  static double RowsIn(const Sums& sums) { return sums[sums.size() - 1]; }
  void Parse(const Tokenizer& record, Row& row) const;
  // The columns whose numbers may be sums. Empty if the current row is not marked.
  std::vector<size_t> Candidates() const;
  bool IsMarkedTotal(const Dialect& dialect, Buffered rest);

  bool sums_all_;
  std::vector<Column> columns_;
  Row row_;  // the current one
  Sums sums_;
  std::deque<Sums> starts_;  // `sums_` at the start of the file, and at each of the latest totals
  bool are_totals_above_rows_ = false;
  bool has_presumed_ = false;
  bool has_word_in_data_ = false;
};

// A quick test for "Total east" as a row's first value, or "Total" in its first four fields.
inline bool MayBeTotal(std::string_view label, std::span<const CsvField> fields) {
  const auto lower_case = [](const char* four_letters) {
    uint32_t word = 0;
    std::memcpy(&word, four_letters, sizeof word);
    return word | 0x20202020;
  };
  const auto has = [&](std::string_view text, bool at_end, auto... words) {
    return text.size() >= 5 &&
           ((lower_case(at_end ? text.end() - 4 : text.begin()) == lower_case(words)) || ...);
  };
  const auto ends = [&](size_t i) { return i < fields.size() && has(fields[i].raw, true, "otal"); };
  return label == "Sum" || has(label, false, "tota", "subt", "summ", "gesa") ||
         has(label, true, "otal", "tals", "tal:", "tal)") || ends(1) || ends(2) || ends(3);
}

}  // namespace gpuagg::cli
