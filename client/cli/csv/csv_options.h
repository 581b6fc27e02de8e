#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "gpuagg/types.h"

namespace gpuagg::cli {

// Stands for a delimiter, quote or escape that the file does not have.
inline constexpr char kNoCharacter = '\n';

enum class DateOrder : uint8_t { kDayFirst, kMonthFirst, kYearFirst };

// What to do with a kind of row that may not be data.
enum class RowPolicy : uint8_t { kUnset, kSkip, kKeep };

struct DeclaredType {
  std::string column;
  Type type;
  EnumType enum_type = {};
};

// The flags about CSV files. What they leave unset is inferred.
struct CsvOptions {
  std::string encoding;  // a name that iconv knows, or empty for UTF-8
  std::optional<char> delimiter;
  char quote = '"';
  char escape = kNoCharacter;
  std::optional<size_t> skipped_lines;
  std::optional<bool> has_header;
  std::vector<std::string> names;
  std::optional<bool> trims;
  RowPolicy empty_rows = RowPolicy::kUnset;
  RowPolicy extra_rows = RowPolicy::kUnset;
  RowPolicy ragged_rows = RowPolicy::kUnset;

  std::vector<DeclaredType> types;
  std::vector<std::string> null_markers;  // with "" among them, NA and the like are not NULL
  std::optional<char> decimal_mark;
  std::optional<DateOrder> date_order;
  std::optional<int> first_year;  // a year of two digits is one of the hundred that start here

  // These two come from the SQL.
  bool uses_default_names = false;  // it names column1 or the like, as for a file with no header
  bool may_sort = true;             // it may compare values by their order
};

}  // namespace gpuagg::cli
