#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "server/data/column_stats.h"

namespace gpuagg::engine {

// The exponents that the digits of a float sum cover: see StateField.
struct ExponentRange {
  int low_exponent = 0;
  int digits = 0;

  bool operator==(const ExponentRange&) const = default;
};

// A group table is drained before it has taken more rows than this, so that no digit can overflow.
inline constexpr uint64_t kMaxRowsPerTable = uint64_t{1} << 30;

// What is known of the rows that a program will read. The default holds for any rows. More
// knowledge gives fewer checks, narrower states and denser keys.
struct ScanStats {
  std::vector<ColumnStats> columns;  // as Plan::columns, or empty
  uint64_t rows = kMaxRowsPerTable;
  ValueRange positions{.least = 0};
  int64_t text_count = std::numeric_limits<int32_t>::max();
  std::vector<std::optional<ExponentRange>> exponents;  // as Stage::states, or empty
  // Whether several calls read the same rows. The work that uses no constant is then done first,
  // and once for all. REQUIRES: none of the calls' constants is an error.
  bool shares_rows = false;
};

}  // namespace gpuagg::engine
