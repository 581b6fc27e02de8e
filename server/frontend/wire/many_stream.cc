#include "server/frontend/wire/many_stream.h"

#include <thread>

#include "server/frontend/wire/stream_exchange.h"
#include "server/frontend/wire/stream_reader.h"
#include "server/frontend/wire/stream_writer.h"

namespace gpuagg::engine {

absl::Status ServeMany(Engine& engine, ManyStream& stream) {
  StreamExchange exchange(engine, stream);
  stream.SetIdle(true);
  std::thread writer([&] { WriteReplies(engine, stream, exchange); });
  absl::Status status = ReadRequests(engine, stream, exchange);
  exchange.EndReading();
  writer.join();
  return status;
}

}  // namespace gpuagg::engine
