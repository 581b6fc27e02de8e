#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gpuagg/column.h"

namespace gpuagg::test {

struct Row {
  int32_t id = 0;
  std::optional<int64_t> k;
  std::optional<int64_t> n;
  std::optional<double> f;
  std::optional<std::string> t;
};
using Rows = std::vector<Row>;

enum class Floats : uint8_t {
  kEveryday,
  kRareOutliers,  // one in a few hundred is far larger or smaller
  kWide,          // from 2^-400 to 2^400
  kNonFinite,     // one in a few hundred
};

struct Shape {
  size_t rows = 0;
  // The first rows have a key each, so there are exactly this many if there are enough rows.
  size_t keys = 5;
  size_t texts = 7;
  // Whether nine in ten of the other rows share one key.
  bool has_hot_key = false;
  bool has_nulls = true;
  Floats floats = Floats::kEveryday;
  uint64_t seed = 1;
};

Rows MakeRows(const Shape& shape);

// Rows as columns. Beside a row's own members, it has columns of the other types that follow from
// its id: b bool, s int2, r float4, m numeric(12,2), d date, ts timestamp and u, dictionary text.
class Table {
 public:
  explicit Table(std::span<const Row> rows);
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;

  size_t row_count() const { return views_[0].row_count(); }
  const std::vector<ColumnView>& columns() const { return views_; }
  std::vector<ColumnView> Slice(size_t first, size_t count) const;
  std::vector<Field> schema() const;

 private:
  std::vector<Column> columns_;
  std::vector<ColumnView> views_;
};

}  // namespace gpuagg::test
