#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/numeric/int128.h"
#include "absl/status/status.h"
#include "client/cli/bench/bench.h"
#include "gpuagg/column.h"
#include "gpuagg/result.h"

namespace gpuagg::cli {

// The inputs of many different small sums, one after another, and their answers.
class SumPool {
 public:
  static constexpr std::string_view kSql = "select sum(x) from t";

  static size_t RowsPerCall(const BenchOptions& options);

  // Makes the inputs of at least `fewest_calls` calls.
  SumPool(const BenchOptions& options, size_t fewest_calls);

  size_t rows_per_call() const { return rows_per_call_; }
  size_t size() const { return sums_.size(); }

  ColumnView Rows(size_t first_call, size_t calls) const {
    return ColumnView::Int8("x", {&values_[first_call * rows_per_call_], calls * rows_per_call_});
  }

  absl::Status Verify(size_t first_call, size_t calls, const Result& result) const;

 private:
  size_t rows_per_call_;
  std::vector<int64_t> values_;
  std::vector<absl::int128> sums_;
};

}  // namespace gpuagg::cli
