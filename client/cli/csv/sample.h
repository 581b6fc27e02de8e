#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/csv/tokenizer.h"

namespace gpuagg::cli {

// A field, classified as far as is needed to tell names from data.
struct Cell {
  enum Kind : uint8_t { kEmpty, kMissing, kWord, kNumber, kDateOrBool };

  explicit Cell(std::string_view raw = "");
  bool is_value() const { return kind >= kNumber; }

  std::string_view text;  // without surrounding spaces
  Kind kind = kEmpty;
};

// One of the first records of a file.
struct SampleRow {
  bool is_empty() const { return filled == 0; }
  bool is_comment() const { return cell(0).text.starts_with('#'); }
  Cell cell(size_t index) const { return index < cells.size() ? cells[index] : Cell(); }

  const char* start = nullptr;
  size_t field_count = 0;
  std::vector<Cell> cells;    // up to the last one that is not empty
  size_t filled = 0;          // cells that are not empty
  bool is_padded = false;     // spaces surround a field that is not quoted
  bool is_malformed = false;  // its quotes are wrong, so it is one line and one cell
};

// The first 200 records of a file, cut at one delimiter.
struct Sample {
  Sample(Buffered start, Dialect dialect);

  char delimiter;
  std::vector<SampleRow> rows;  // a run of empty rows is kept as one
  size_t usual_fields = 1;      // the commonest number of fields above 1, if any row has more
  size_t usual_rows = 0;        // the rows that have that many
  bool is_table = false;        // false if only a few values happen to hold the delimiter
};

// Picks among comma, tab, semicolon and pipe. It is an error if two fit equally well.
absl::StatusOr<char> InferDelimiter(Buffered start, Dialect dialect);

// Spells a delimiter as --delimiter takes it.
std::string DelimiterName(char delimiter);

}  // namespace gpuagg::cli
