#pragma once

#include "absl/status/status.h"
#include "gpuagg/v1/aggregator.pb.h"
#include "server/engine/engine.h"

namespace gpuagg::engine {

// Fails only if the request asks for measurements, and a device cannot take them.
absl::Status GetStatus(Engine& engine, const v1::GetStatusRequest& request,
                       v1::GetStatusReply& reply);

}  // namespace gpuagg::engine
