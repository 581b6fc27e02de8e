#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cpp/src/answer.h"
#include "gpuagg/result.h"
#include "gpuagg/table.h"

namespace gpuagg::internal {

absl::Status MalformedReply();

// One AggregateReply of an AggregateManyReply.
struct StreamedReply {
  uint64_t id = 0;
  std::string_view bytes;
};

// Splits an AggregateManyReply into `replies`, which it clears first. Returns false if the message
// is malformed.
bool SplitReplies(std::string_view message, std::vector<StreamedReply>& replies);

// Adds an AggregateReply to `answer` and says whether another part follows, or returns the
// request's error.
absl::StatusOr<bool> DecodePart(std::string_view reply, Answer& answer);

// Decodes an Error message. The status is never OK.
absl::Status DecodeError(std::string_view error);

absl::StatusOr<Description> DecodeDescription(std::string_view reply);

absl::StatusOr<Table> DecodeTable(std::string_view reply);
absl::StatusOr<std::vector<Table>> DecodeTables(std::string_view reply, bool needs_owner);

// Decodes a grpc.health.v1.HealthCheckResponse. OK means that the server is serving.
absl::Status DecodeHealth(std::string_view reply);

}  // namespace gpuagg::internal
