#pragma once

#include <cstddef>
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
  bool has_title = false;
  bool has_header = true;
  Certainty header_certainty = Certainty::kSure;
  // Which fields of the header, or else of the first row, are not empty.
  std::vector<bool> is_filled;
  // The first row below the header holds units or the like.
  bool has_subheader = false;
  // Spaces line up the header, so they are no part of any value.
  bool is_padded = false;
  // A row of empty fields may be a row of NULLs, and not a spreadsheet's spacing.
  bool may_have_null_rows = false;
  size_t column_count = 0;
  // Rows may have these numbers of fields too, if those past the last column are empty.
  size_t header_fields = 0;
  size_t usual_fields = 0;
};

// From the start of a file, which holds a row that is not empty. The first two arguments are as for
// `Tokenizer::Read`, and `first_line` is the number of the line that they begin with.
// `first_file` is null for the first file itself.
absl::StatusOr<Layout> GuessLayout(std::string_view start, bool is_last, size_t first_line,
                                   const CsvOptions& options, HeaderHints hints,
                                   const Layout* first_file);

// Whether one record is a remark, and not data. `is_set_off` says that it follows an empty row, a
// total or another remark. A line feed follows the record in memory.
bool IsRemark(std::string_view record, const Layout& layout, bool is_set_off);

}  // namespace gpuagg::cli
