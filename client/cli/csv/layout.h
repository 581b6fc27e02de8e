#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/csv/tokenizer.h"

namespace gpuagg::cli {

// How clearly a row is a header, the clearest first.
enum class HeaderEvidence : uint8_t {
  kClear,     // it has a word above numbers or dates
  kNone,      // it is text above text
  kLikeData,  // it holds numbers, dates, or text that recurs below
};

// Where the table is in a file, and how it is cut into fields.
struct Layout {
  Dialect dialect;
  size_t bytes_above = 0;  // before the header, or else before the first row
  bool has_title = false;
  bool has_header = true;
  HeaderEvidence evidence = HeaderEvidence::kClear;
  std::vector<bool> is_filled;      // for each field of the header, or else of the first row
  bool has_subheader = false;       // the row below the header holds units or the like
  bool is_padded = false;           // spaces line up the header, so they are no part of any value
  bool may_have_null_rows = false;  // `,,,` may be a row of NULLs, and not only spacing
  size_t column_count = 0;
  // Rows may have these numbers of fields too, if those past the last column are empty.
  size_t header_fields = 0;
  size_t usual_fields = 0;
};

// Infers a file's layout from `start`, which begins at line `first_line`. A row that holds all of
// `known_names` is the header. `first_file` is null for the first of the files.
absl::StatusOr<Layout> InferLayout(Buffered start, size_t first_line, const CsvOptions& options,
                                   std::span<const std::string> known_names,
                                   const Layout* first_file);

}  // namespace gpuagg::cli
