#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "gpuagg/result.h"

namespace gpuagg::cli {

// The right answers to one query. There are several if its ORDER BY leaves ties.
class ExpectedRows {
 public:
  // NULL; an integer, a timestamp or an unscaled numeric; a float; or text.
  using Cell = std::variant<std::monostate, int64_t, double, std::string>;
  using Row = std::vector<Cell>;

  enum class Ties : uint8_t { kInAnyOrder, kByFirstColumn };

  ExpectedRows() = default;

  // Exactly these rows, in this order.
  explicit ExpectedRows(std::vector<Row> rows);

  // The answers to ORDER BY 2 DESC LIMIT `limit`. REQUIRES: `rows` has every row that could be in
  // one, no two have the same first column, and the first two columns have no NULL.
  static ExpectedRows Top(std::vector<Row> rows, size_t limit, Ties ties);

  // Fails with DATA_LOSS unless the result is a right answer, with columns of these types.
  absl::Status Check(const Result& result, absl::Span<const TypeId> types) const;

 private:
  // Some rows that tie, sorted by their first column.
  struct Run {
    uint32_t first;
    uint32_t end;
  };

  // Returns the row of `run` that has the result row's key, or a neighbour if none has.
  size_t Find(Run run, const ColumnView& keys, size_t result_row) const;
  const Cell& At(size_t row, size_t column) const { return cells_[row * width_ + column]; }

  size_t width_ = 0;
  std::vector<Cell> cells_;
  // For each row of an answer, the rows that may stand there.
  std::vector<Run> runs_;
};

}  // namespace gpuagg::cli
