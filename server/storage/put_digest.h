#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/strings/string_view.h"
#include "server/data/types.h"
#include "server/storage/run.h"

namespace gpuagg::engine::table {

// A hash of a put's rows, which tells a repeat from another put with the same id. It is a sum over
// the rows of a hash of a sum over the columns. So it does not depend on batches, dictionaries or
// the order of rows and columns, which a query that is run again may well change. It guards against
// mistakes, not against a caller who looks for a collision. Not thread-safe.
class RowsDigest {
 public:
  explicit RowsDigest(const Schema& schema);

  // Rows are added in groups: StartRows(), then AddValues() for all of each column, then EndRows().
  void StartRows(size_t count) { rows_.assign(count, 0); }
  // `first` counts from the start of the group. For text, `strings` are what the run's codes stand
  // for; they may only grow from one call to the next.
  void AddValues(size_t column, size_t first, const Run& run,
                 std::span<const absl::string_view> strings);
  void EndRows();

  uint64_t value() const { return sum_; }

 private:
  struct ColumnState {
    uint64_t seed;
    bool is_text;
    std::vector<uint64_t> string_hashes;  // by code
  };

  std::vector<ColumnState> columns_;
  std::vector<uint64_t> rows_;
  uint64_t sum_ = 0;
};

// XXH3, which is the same in every process and release.
uint64_t StableHash(absl::string_view bytes, uint64_t seed = 0);

}  // namespace gpuagg::engine::table
