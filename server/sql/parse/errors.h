#pragma once

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "server/base/status.h"

namespace gpuagg::engine::sql {

// Within the planner, `at` is a byte offset into the SQL, as in the parse tree. PlanStatement turns
// it into a character position on the way out.
inline absl::Status At(int at, absl::Status status) {
  return WithSqlPosition(std::move(status), at + 1);
}

// PostgreSQL would refuse it too; the words are PostgreSQL's.
template <typename... Words>
absl::Status Invalid(int at, const Words&... words) {
  return At(at, absl::InvalidArgumentError(absl::StrCat(words...)));
}

template <typename... Words>
absl::Status Unsupported(int at, const Words&... what) {
  return At(at, absl::UnimplementedError(absl::StrCat(what..., " is not supported")));
}

template <typename... Words>
absl::Status OutOfRange(int at, const Words&... words) {
  return At(at, absl::OutOfRangeError(absl::StrCat(words...)));
}

template <typename... Words>
absl::Status PastLimit(int at, const Words&... words) {
  return At(at, absl::ResourceExhaustedError(absl::StrCat(words...)));
}

}  // namespace gpuagg::engine::sql
