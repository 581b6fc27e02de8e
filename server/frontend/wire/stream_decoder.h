#pragma once

#include "absl/strings/string_view.h"
#include "server/frontend/wire/many_stream.h"
#include "server/frontend/wire/request_view.h"
#include "server/frontend/wire/statement_planner.h"
#include "server/frontend/wire/stream_request.h"

namespace gpuagg::engine {

// Turns the bytes of a stream's requests into runs that have started. Not thread-safe.
class StreamDecoder {
 public:
  StreamDecoder(Engine& engine, const ManyStream& stream)
      : limits_(engine.limits),
        stream_(stream),
        planner_(engine.plans, engine.limits, stream.owner()) {}

  // Returns false, with the cause in `request.refusal`, if it cannot run. The bytes must outlive
  // it. An `interruption` is the stream's, and refuses the request before it is planned.
  bool Decode(absl::string_view bytes, StreamRequest& request,
              const absl::Status& interruption = absl::OkStatus());

 private:
  const Limits& limits_;
  const ManyStream& stream_;
  WireRequest wire_;
  StatementPlanner planner_;
};

}  // namespace gpuagg::engine
