#pragma once

#include <string>

#include "absl/status/status.h"
#include "server/rpc/engine.h"
#include "server/rpc/stream.h"

namespace gpuagg::engine {

using ManyStream = Stream<std::string>;

// Serves AggregateMany until the client is done and all that it sent is answered. The caller's
// thread reads and encodes, while another finishes results and writes them.
absl::Status ServeMany(Engine& engine, ManyStream& stream);

}  // namespace gpuagg::engine
