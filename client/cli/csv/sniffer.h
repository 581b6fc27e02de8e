#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

// What the start of a file tells about its form.
namespace gpuagg::cli {

// Names the kinds of file that are often mistaken for CSV in UTF-8.
absl::Status RefuseOtherFormats(std::string_view start);

// Which of comma, tab, semicolon and pipe the file uses. The arguments are as for
// `Tokenizer::Read`.
absl::StatusOr<char> GuessDelimiter(std::string_view start, bool is_last);

}  // namespace gpuagg::cli
