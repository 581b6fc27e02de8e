#pragma once

#include <cstddef>
#include <string>

#include "absl/numeric/int128.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "absl/types/span.h"
#include "client/cli/base/output.h"
#include "gpuagg/client.h"

// Checking what the server answers.
namespace gpuagg::cli {

// The exact quotient, rounded once. The divisor is from 1 to 2^64.
double RoundedQuotient(absl::uint128 dividend, absl::uint128 divisor);

// Checks that no call failed, and that the result has that many rows of these types.
absl::Status CheckShape(const Result& result, size_t row_count, absl::Span<const TypeId> types);

absl::Status WrongValue(const ColumnView& column, size_t row, const std::string& expected);

// A numeric is compared unscaled.
inline absl::Status CheckExact(const ColumnView& column, size_t row, absl::int128 expected) {
  if (!column.IsNull(row) && column.GetNumeric(row) == expected) return absl::OkStatus();
  return WrongValue(column, row, absl::StrFormat("%d, unscaled", expected));
}

inline absl::Status CheckFloat(const ColumnView& column, size_t row, double expected) {
  if (!column.IsNull(row) && column.GetFloat(row) == expected) return absl::OkStatus();
  return WrongValue(column, row, absl::StrFormat("%.17g", expected));
}

// Returns one row of the server's answer, by which another system can show that it has the same
// data: the row whose first value, as text, sorts first.
absl::StatusOr<std::string> Sample(Client& client, const Request& request);
absl::Status AddSample(Client& client, const Request& request, Record& record);

}  // namespace gpuagg::cli
