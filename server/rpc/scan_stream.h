#pragma once

#include "absl/status/status.h"
#include "gpuagg/v1/aggregator.pb.h"
#include "server/rpc/engine.h"
#include "server/rpc/stream.h"

namespace gpuagg::engine {

using ScanStream = Stream<v1::AggregateScanRequest>;

// Serves AggregateScan on the caller's thread.
absl::Status ServeScan(Engine& engine, ScanStream& stream);

}  // namespace gpuagg::engine
