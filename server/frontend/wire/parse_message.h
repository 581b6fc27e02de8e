#pragma once

#include <cstddef>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "google/protobuf/message.h"
#include "server/base/limits.h"

namespace gpuagg::engine {

// What one message may take once it is parsed. Two bytes on the wire can be hundreds in memory.
inline size_t MaxParsedBytes(const Limits& limits) { return 4 * limits.max_message_bytes; }

// Merges a client's bytes into a generated message, and adds what they take there to
// `parsed_bytes`. If that would pass MaxParsedBytes(), it fails before it allocates.
absl::Status MergeMessage(absl::string_view bytes, const Limits& limits, size_t& parsed_bytes,
                          google::protobuf::Message& message);

// The same for a whole message.
absl::Status ParseMessage(absl::string_view bytes, const Limits& limits,
                          google::protobuf::Message& message);

absl::Status NotAValid(absl::string_view message_type);

}  // namespace gpuagg::engine
