#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/csv/csv_options.h"
#include "client/cli/csv/header.h"
#include "client/cli/csv/tokenizer.h"

namespace gpuagg::cli {

// Where the table is in a file, and how it is cut.
struct Layout {
  Dialect dialect;
  // From the start of the text that was given, to the header or else the first row.
  size_t title_bytes = 0;
  bool has_header = true;
  // The first row below the header holds units or the like.
  bool has_subheader = false;
  // Spaces line up the header, so they are no part of any value.
  bool is_padded = false;
  // Nothing in the file tells the header from data.
  bool is_header_assumed = false;
  // A row of empty fields is a row of NULLs, and not a spreadsheet's spacing.
  bool has_null_rows = false;
  size_t column_count = 0;
  // Rows may have these numbers of fields too, if those past the last column are empty.
  size_t header_fields = 0;
  size_t usual_fields = 0;
  // Guesses that the user should hear of.
  std::vector<std::string> notes;
};

// From the start of a file, which holds a row that is not empty. The first two arguments are as for
// `Tokenizer::Read`, and `first_line` is the number of the line that they begin with.
absl::StatusOr<Layout> GuessLayout(std::string_view start, bool is_last, size_t first_line,
                                   const CsvOptions& options, HeaderHints hints);

// Whether one record is a label such as "Total", and numbers. A line feed follows it in memory.
bool IsTotal(std::string_view record, const Layout& layout);

// Whether one record has nothing but numbers, and none in its first field. Likewise.
bool IsUnlabelledTotal(std::string_view record, const Layout& layout);

// Whether the last lines of a file are totals or remarks, and not rows. They are followed in memory
// by a line feed.
bool IsFooter(std::string_view end, const Layout& layout, bool follows_empty_row);

}  // namespace gpuagg::cli
