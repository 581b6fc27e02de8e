#pragma once

#include <cstddef>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "google/protobuf/message.h"
#include "server/base/limits.h"

namespace gpuagg::engine {

// Two bytes on the wire can be hundreds in memory, so a parsed message has a limit of its own. A
// nested message and a string count as this much, and a number as 8 bytes.
inline constexpr size_t kBytesPerParsedMessage = 192;
inline constexpr size_t kBytesPerParsedString = 48;
inline size_t MaxParsedBytes(const Limits& limits) { return 4 * limits.max_message_bytes; }

// Parses a client's bytes into a generated message that has no repeated numbers. Past the limit, it
// fails before it allocates.
absl::Status ParseMessage(absl::string_view bytes, const Limits& limits,
                          google::protobuf::Message& message);

// The error for bytes that are not a message of this type.
absl::Status NotAValid(const google::protobuf::Descriptor& type);

}  // namespace gpuagg::engine
