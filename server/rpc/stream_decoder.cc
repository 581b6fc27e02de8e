#include "server/rpc/stream_decoder.h"

#include <chrono>

#include "server/core/status.h"
#include "server/rpc/stream_message.h"

namespace gpuagg::engine {

// Encoders write the id first, so even a request that does not parse is refused under its own.
bool StreamDecoder::Decode(absl::string_view bytes, StreamRequest& request) {
  request.refusal = wire_.Parse(bytes, limits_);
  request.id = wire_.id;
  if (request.refusal.ok()) request.refusal = request.decoded.Decode(wire_, planner_);
  const uint32_t timeout_milliseconds = wire_.timeout_milliseconds;
  if (wire_.list_bytes + wire_.row_starts.size() + wire_.row_counts.size() > kMiB) wire_ = {};
  if (!request.refusal.ok()) return false;
  Query& query = request.decoded.query();
  if (!query.interruption) {
    query.interruption = [&stream = stream_, &request] {
      RETURN_IF_ERROR(request.Interruption());
      return stream.Interruption();
    };
  }
  request.is_cancelled.store(false, std::memory_order_relaxed);
  request.deadline.reset();
  if (timeout_milliseconds > 0) {
    request.deadline = request.message.read_at + std::chrono::milliseconds(timeout_milliseconds);
    request.refusal = request.Interruption();
    if (!request.refusal.ok()) return false;
  }
  request.run.Start(query);
  return true;
}

}  // namespace gpuagg::engine
