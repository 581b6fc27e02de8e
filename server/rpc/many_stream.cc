#include "server/rpc/many_stream.h"

#include <thread>

#include "server/rpc/stream_exchange.h"
#include "server/rpc/stream_reader.h"
#include "server/rpc/stream_writer.h"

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
