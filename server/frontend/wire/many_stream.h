#pragma once

#include <string>

#include "absl/status/status.h"
#include "server/engine/engine.h"
#include "server/frontend/wire/stream.h"

namespace gpuagg::engine {

using ManyStream = Stream<std::string>;

// Serves AggregateMany until the client is done and all that it sent is answered. The caller's
// thread is its reader, and another its writer.
absl::Status ServeMany(Engine& engine, ManyStream& stream);

}  // namespace gpuagg::engine
