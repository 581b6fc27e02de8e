#pragma once

#include "absl/strings/str_cat.h"
#include "server/base/status.h"

namespace gpuagg::engine::table {

// SQLSTATEs that only tables need, under PostgreSQL's names for them.
inline constexpr char kCheckViolation[] = "23514";
inline constexpr char kInvalidName[] = "42602";
inline constexpr char kNameTooLong[] = "42622";
inline constexpr char kInvalidTableDefinition[] = "42P16";
inline constexpr char kConfigurationLimitExceeded[] = "53400";

// INVALID_ARGUMENT with this SQLSTATE, and a message made of the words.
template <typename... Words>
absl::Status Invalid(absl::string_view state, const Words&... words) {
  return WithSqlState(absl::InvalidArgumentError(absl::StrCat(words...)), state);
}

}  // namespace gpuagg::engine::table
