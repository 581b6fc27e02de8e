#pragma once

#include "absl/status/statusor.h"
#include "gpuagg/v1/aggregator.pb.h"
#include "server/engine/engine.h"

namespace gpuagg::engine {

// Fails only if it `measures_devices`, and a device cannot be measured.
absl::StatusOr<v1::GetStatusReply> StatusReplyOf(Engine& engine, bool measures_devices);

}  // namespace gpuagg::engine
