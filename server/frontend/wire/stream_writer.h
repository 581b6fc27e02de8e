#pragma once

#include "server/frontend/wire/stream_exchange.h"

namespace gpuagg::engine {

// Finalises an AggregateMany stream's requests as they finish, and writes their replies. Returns
// once the reading has ended and all are answered.
void WriteReplies(Engine& engine, ManyStream& stream, StreamExchange& exchange);

}  // namespace gpuagg::engine
