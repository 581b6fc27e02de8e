#pragma once

#include "absl/status/status.h"
#include "gpuagg/v1/aggregator.pb.h"
#include "server/engine/engine.h"
#include "server/frontend/wire/stream.h"

namespace gpuagg::engine {

using ScanStream = Stream<v1::AggregateScanRequest>;

// Serves AggregateScan on the caller's thread.
absl::Status ServeScan(Engine& engine, ScanStream& stream);

}  // namespace gpuagg::engine
