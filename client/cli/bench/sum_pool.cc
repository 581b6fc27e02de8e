#include "client/cli/bench/sum_pool.h"

#include <algorithm>
#include <random>

#include "absl/strings/str_format.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

constexpr size_t kDefaultRowsPerCall = 16;
constexpr size_t kPoolRows = size_t{1} << 18;

}  // namespace

size_t SumPool::RowsPerCall(const BenchOptions& options) {
  return options.rows != 0 ? options.rows : kDefaultRowsPerCall;
}

SumPool::SumPool(const BenchOptions& options, size_t fewest_calls)
    : rows_per_call_(RowsPerCall(options)),
      sums_(std::max(fewest_calls, kPoolRows / rows_per_call_)) {
  std::mt19937_64 random(options.seed);
  values_.reserve(sums_.size() * rows_per_call_);
  for (absl::int128& sum : sums_) {
    sum = 0;
    // Any int8 at all, so most sums need more than 64 bits.
    for (size_t row = 0; row < rows_per_call_; ++row) {
      sum += values_.emplace_back(static_cast<int64_t>(random()));
    }
  }
}

absl::Status SumPool::Verify(size_t first_call, size_t calls, const Result& result) const {
  if (result.row_count() != calls || result.column_count() != 1) {
    for (size_t i = 0; i < result.call_count(); ++i) RETURN_IF_ERROR(result.call(i).status());
    return absl::DataLossError(absl::StrFormat("wrong answer: %d rows of %d columns for %d sums",
                                               result.row_count(), result.column_count(), calls));
  }
  const ColumnView column = result.column(0);
  for (size_t i = 0; i < calls; ++i) {
    if (column.IsNull(i) || column.GetNumeric(i) != sums_[first_call + i]) {
      return absl::DataLossError(absl::StrFormat("wrong answer: %s for a sum that is %d",
                                                 column.ToString(i), sums_[first_call + i]));
    }
  }
  return absl::OkStatus();
}

}  // namespace gpuagg::cli
