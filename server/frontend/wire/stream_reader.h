#pragma once

#include "absl/status/status.h"
#include "server/frontend/wire/stream_exchange.h"

namespace gpuagg::engine {

// Reads an AggregateMany stream to its end. Each message's small requests are packed into jobs, and
// its large ones go to the workers.
absl::Status ReadRequests(Engine& engine, ManyStream& stream, StreamExchange& exchange);

}  // namespace gpuagg::engine
