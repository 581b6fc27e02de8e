#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cli/csv/tokenizer.h"

namespace gpuagg::cli {

// Which of comma, tab, semicolon and pipe the file uses. It is an error if two fit. The arguments
// are as for `SampleRows`.
absl::StatusOr<char> GuessDelimiter(std::string_view start, bool is_last, Dialect dialect);

// As --delimiter takes it.
std::string DelimiterName(char delimiter);

}  // namespace gpuagg::cli
