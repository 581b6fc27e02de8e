#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"

// What the client attaches to an absl::Status. SqlState, SqlPosition and IsRetryable read it.
namespace gpuagg::internal {

// The SQLSTATEs of the client's own errors, where the status code alone would give another.
inline constexpr char kProtocolViolation[] = "08P01";
inline constexpr char kCharacterNotInRepertoire[] = "22021";
inline constexpr char kConfigFileError[] = "F0000";

// Ignores text that is not a SQLSTATE, such as the empty string from a server that sends none.
absl::Status WithSqlState(absl::Status error, std::string_view sql_state);
absl::Status WithSqlPosition(absl::Status error, uint32_t position);

// Facts about an error that decide whether its call is tried again.
enum class ErrorTag : uint8_t {
  kBusy,         // the server had no room for the request
  kUnreachable,  // no connection could be made
};
absl::Status WithTag(absl::Status error, ErrorTag tag);
bool HasTag(const absl::Status& error, ErrorTag tag);

// INTERNAL, for a reply that breaks the protocol.
absl::Status ProtocolViolation(const char* message);

}  // namespace gpuagg::internal
