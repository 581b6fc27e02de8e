#pragma once

#include <string>

#include "gpuagg/client.h"
#include "tests/support/server_process.h"

namespace gpuagg::test {

inline Client SharedClient() { return Client({.address = ServerProcess::Shared().address()}); }

// "1 a; 2 b" for two rows of two columns, or the error.
inline std::string Text(const absl::StatusOr<Result>& result) {
  if (!result.ok()) return result.status().ToString();
  std::string text;
  for (size_t row = 0; row < result->row_count(); ++row) {
    for (size_t i = 0; i < result->column_count(); ++i) {
      if (row > 0 || i > 0) text += i > 0 ? " " : "; ";
      text += result->column(i).ToString(row);
    }
  }
  return text;
}

}  // namespace gpuagg::test
