#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/cli/csv/tokenizer.h"

namespace gpuagg::cli {

struct DelimiterGuess {
  char delimiter = ',';
  // Another that the file could have had.
  std::optional<char> rival;
};

// Which of comma, tab, semicolon and pipe the file uses. The arguments are as for `SampleRows`.
absl::StatusOr<DelimiterGuess> GuessDelimiter(std::string_view start, bool is_last,
                                              Dialect dialect);

// As --delimiter takes it.
std::string DelimiterName(char delimiter);

}  // namespace gpuagg::cli
