#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "gpuagg/types.h"

namespace gpuagg::cli {

// A delimiter, quote or escape that the file does not have.
inline constexpr char kNoCharacter = '\n';

enum class DateOrder : uint8_t { kDayFirst, kMonthFirst, kYearFirst };

// What to do with rows of a doubtful kind.
enum class RowPolicy : uint8_t { kUnset, kSkip, kKeep };

struct DeclaredType {
  std::string column;
  Type type;
};

// What the user has said about the files, in place of guesses.
struct CsvOptions {
  // A name that iconv knows. Empty for UTF-8.
  std::string encoding;
  std::optional<char> delimiter;
  char quote = '"';
  char escape = kNoCharacter;
  std::optional<size_t> skipped_lines;
  std::optional<bool> has_header;
  // The SQL speaks of column1 or the like, as it would for a file with no header.
  bool uses_default_names = false;
  std::vector<std::string> names;
  std::optional<bool> trims;
  RowPolicy empty_rows = RowPolicy::kUnset;
  RowPolicy extra_rows = RowPolicy::kUnset;
  RowPolicy ragged_rows = RowPolicy::kUnset;

  std::vector<DeclaredType> types;
  // Fields that are NULL, besides the empty one. With "" among them, NA and the like are not.
  std::vector<std::string> null_markers;
  std::optional<char> decimal_mark;
  std::optional<DateOrder> date_order;
  // A year of two digits is one of the hundred that start here.
  std::optional<int> first_year;
};

}  // namespace gpuagg::cli
