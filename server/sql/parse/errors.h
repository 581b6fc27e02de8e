#pragma once

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "server/base/status.h"

// The planner's errors. Each has the SQLSTATE that PostgreSQL gives for it, and a position.

namespace gpuagg::engine::sql {

// Within the planner, `at` is a byte offset into the SQL, as in the parse tree. PlanStatement turns
// it into a character position on the way out.
inline absl::Status At(int at, absl::Status status) {
  return WithSqlPosition(std::move(status), at + 1);
}

// For SQL that PostgreSQL refuses too, in PostgreSQL's words.
template <typename... Words>
absl::Status Invalid(const char* state, int at, const Words&... words) {
  return At(at, WithSqlState(absl::InvalidArgumentError(absl::StrCat(words...)), state));
}

// For SQL that may be valid in PostgreSQL. Its SQLSTATE is always kFeatureNotSupported.
template <typename... Words>
absl::Status Unsupported(int at, const Words&... what) {
  return At(at, absl::UnimplementedError(absl::StrCat(what..., " is not supported")));
}

template <typename... Words>
absl::Status OutOfRange(const char* state, int at, const Words&... words) {
  return At(at, WithSqlState(absl::OutOfRangeError(absl::StrCat(words...)), state));
}

template <typename... Words>
absl::Status PastLimit(const char* state, int at, const Words&... words) {
  return At(at, WithSqlState(absl::ResourceExhaustedError(absl::StrCat(words...)), state));
}

}  // namespace gpuagg::engine::sql
