#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "client/cli/bench/star/sales.h"

namespace gpuagg::cli {

// A query without its literals. tests/bench/duckdb_star.py has the same ones.
struct StarShape {
  // What is summed: price * discount, revenue, or revenue - cost.
  enum class Measure : uint8_t { kRebate, kRevenue, kProfit };

  // The queries of a flight join the same tables and sum the same measure.
  struct Flight {
    // $0 stands for the keys, and $1 for the filters.
    const char* sql;
    Measure measure;
    // Whether the rows of a year are ordered by their sums, greatest first, before their keys.
    bool is_ranked = false;
  };

  // Keeps the rows that have any of `width` consecutive codes.
  struct Filter {
    const Attribute* attribute;
    int32_t width = 1;
  };

  // The flight's number and the query's, as in "2_3".
  const char* name;
  const Flight* flight;
  std::vector<Filter> filters;
  // None, or else the year and one or two more.
  std::vector<const Attribute*> keys;
};

absl::Span<const StarShape> StarShapes();

}  // namespace gpuagg::cli
