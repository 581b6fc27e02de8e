#include "client/cli/bench/answers.h"

#include <bit>
#include <cmath>
#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

int BitWidth(absl::uint128 value) {
  const uint64_t high = absl::Uint128High64(value);
  return high != 0 ? 128 - std::countl_zero(high)
                   : 64 - std::countl_zero(absl::Uint128Low64(value));
}

}  // namespace

double RoundedQuotient(absl::uint128 dividend, absl::uint128 divisor) {
  // A few bits more than a double holds, the last of them set if anything is left over.
  const int shift = 56 + BitWidth(divisor) - BitWidth(dividend);
  shift >= 0 ? dividend <<= shift : divisor <<= -shift;
  const absl::uint128 quotient = dividend / divisor;
  const uint64_t inexact = quotient * divisor != dividend ? 1 : 0;
  return std::ldexp(static_cast<double>(absl::Uint128Low64(quotient) | inexact), -shift);
}

absl::Status CheckShape(const Result& result, size_t row_count, absl::Span<const TypeId> types) {
  if (result.failed_call_count() > 0) {
    for (size_t i = 0; i < result.call_count(); ++i) RETURN_IF_ERROR(result.call(i).status());
  }
  if (result.row_count() != row_count || result.column_count() != types.size()) {
    return absl::DataLossError(
        absl::StrFormat("wrong answer: %d rows of %d columns in place of %d of %d",
                        result.row_count(), result.column_count(), row_count, types.size()));
  }
  for (size_t i = 0; i < types.size(); ++i) {
    if (const Type type = result.column(i).type(); type.id != types[i]) {
      return absl::DataLossError(
          absl::StrCat("wrong answer: column ", i + 1, " is ", TypeName(type)));
    }
  }
  return absl::OkStatus();
}

absl::Status WrongValue(const ColumnView& column, size_t row, const std::string& expected) {
  return absl::DataLossError(absl::StrFormat("wrong answer: row %d of \"%s\" is %s in place of %s",
                                             row, column.name(), column.ToString(row), expected));
}

absl::StatusOr<std::string> Sample(Client& client, const Request& request) {
  ASSIGN_OR_RETURN(const Result result, client.Aggregate(request));
  std::string sample;
  if (result.row_count() > 0) {
    const ColumnView keys = result.column(0);
    std::pair<std::string, size_t> least = {keys.ToString(0), 0};
    for (size_t row = 1; row < keys.row_count(); ++row) {
      least = std::min(least, {keys.ToString(row), row});
    }
    for (size_t i = 0; i < result.column_count(); ++i) {
      absl::StrAppend(&sample, i > 0 ? " " : "", result.column(i).ToString(least.second));
    }
  }
  return sample;
}

absl::Status AddSample(Client& client, const Request& request, Record& record) {
  ASSIGN_OR_RETURN(const std::string sample, Sample(client, request));
  record.AddText("sample", sample);
  return absl::OkStatus();
}

}  // namespace gpuagg::cli
