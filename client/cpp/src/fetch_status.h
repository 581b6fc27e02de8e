#pragma once

#include "absl/status/statusor.h"
#include "client/cpp/src/transport.h"
#include "gpuagg/server_status.h"

namespace gpuagg::internal {

absl::StatusOr<ServerStatus> FetchStatus(UnaryChannel& channel, bool measures);

}  // namespace gpuagg::internal
