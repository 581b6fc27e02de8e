#include "server/frontend/wire/stream_decoder.h"

#include <chrono>

#include "server/base/out_of_memory.h"
#include "server/base/request_scope.h"
#include "server/base/status.h"
#include "server/frontend/wire/stream_message.h"

namespace gpuagg::engine {

// Encoders write the id first, so even a request that does not parse is refused under its own.
bool StreamDecoder::Decode(absl::string_view bytes, StreamRequest& request,
                           const absl::Status& interruption) {
  request.is_cancelled.store(false, std::memory_order_relaxed);
  request.deadline.reset();
  Query& query = request.decoded.query();
  if (!query.interruption) {
    query.client = &stream_;
    query.interruption = [&stream = stream_, &request] {
      RETURN_IF_ERROR(request.Interruption());
      return stream.Interruption();
    };
  }
  const RequestScope scope(&query.interruption, &request.run.claim());
  request.refusal = CatchOutOfMemory([&] {
    RETURN_IF_ERROR(wire_.Parse(bytes, limits_));
    RETURN_IF_ERROR(interruption);
    if (wire_.timeout_milliseconds > 0) {
      request.deadline =
          request.message.read_at + std::chrono::milliseconds(wire_.timeout_milliseconds);
      RETURN_IF_ERROR(request.Interruption());
    }
    return request.decoded.Decode(wire_, planner_);
  });
  request.id = wire_.id;
  if (wire_.list_bytes + wire_.row_starts.size() + wire_.row_counts.size() > kMiB) wire_ = {};
  if (!request.refusal.ok()) return false;
  request.run.Start(query);
  return true;
}

}  // namespace gpuagg::engine
