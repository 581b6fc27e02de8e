#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/cli/csv/tokenizer.h"

namespace gpuagg::cli {

// Tells the totals and subtotals of one file from its data. A row is a total if it has a plain
// label, such as "Total", before a number. It is also one if it is marked and one of its numbers is
// the sum of a run of rows. A mark is a word such as "total" inside a longer label, or a gap: an
// empty field in a column that the rows above all fill.
class Totals {
 public:
  // Adding up is slow, so without `sums_all` it stops if the first rows hold no total. After that,
  // a marked row is guessed to be a total if it could be one.
  Totals(size_t column_count, bool sums_all);

  // While this holds, `Take` must be given every row.
  bool is_summing() const { return sums_all_ || sums_.rows < kSummedRows; }
  bool has_guessed() const { return has_guessed_; }

  // Returns true if the record is a total, and otherwise adds it to the sums. `rest` is the text
  // after it, and `holds_end` says that the file ends where `rest` does.
  bool Take(const Tokenizer& record, std::string_view rest, bool holds_end, bool is_last_row);

 private:
  static constexpr size_t kSummedRows = 1000;

  // With a decimal point and with a decimal comma, since the mark is not known yet.
  using Number = std::array<double, 2>;

  struct Cell {
    std::string_view text;
    std::optional<Number> number;
  };
  struct Row {
    std::vector<Cell> cells;
    // The first column with a word such as "total".
    std::optional<size_t> word;
    bool has_plain_label = false;
  };
  struct Sums {
    void Add(const Row& row);

    std::vector<Number> numbers;
    size_t rows = 0;
  };
  struct Column {
    // Of the row above.
    std::string text;
    bool has_gap = false;
    bool has_negative = false;
  };

  void Read(const Tokenizer& record, Row& row) const;
  // These are about the current row.
  bool IsTotal(const Dialect& dialect, std::string_view rest, bool holds_end, bool is_last_row);
  // The columns whose numbers may be sums, if the row is marked.
  std::vector<size_t> Candidates() const;
  bool IsSum(const std::vector<size_t>& candidates, const Sums& from, const Sums& to) const;
  bool ReachesSum(const std::vector<size_t>& candidates, const Sums& part) const;

  bool sums_all_;
  std::vector<Column> columns_;
  Row row_;
  Sums sums_;
  // What `sums_` was at the start of the file, and at each of the latest totals.
  std::deque<Sums> starts_;
  bool are_totals_above_rows_ = false;
  bool has_guessed_ = false;
  bool has_word_in_data_ = false;
};

}  // namespace gpuagg::cli
