#pragma once

#include <optional>
#include <string>
#include <vector>

#include "gpuagg/types.h"

namespace gpuagg::cli {

struct DeclaredType {
  std::string column;
  Type type;
};

// What the user has said about the files, in place of guesses.
struct CsvOptions {
  std::optional<char> delimiter;
  std::vector<DeclaredType> types;
  // Fields that are NULL, besides the empty one.
  std::vector<std::string> null_markers;
};

}  // namespace gpuagg::cli
