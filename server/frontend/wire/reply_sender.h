#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "server/exec/query.h"
#include "server/frontend/wire/many_stream.h"
#include "server/plan/plan.h"

namespace gpuagg::engine {

// Gathers the replies of an AggregateMany into messages, and sends each when it is large enough.
// If the client has gone they are dropped, since the stream's reader finds out too.
class ReplySender {
 public:
  explicit ReplySender(ManyStream& stream) : stream_(stream) {}

  // Fails if there is no memory for a part. An error must then follow those that have been added.
  absl::Status AddAnswer(uint64_t id, const Answer& answer, const Plan& plan, bool as_lists);
  void AddError(uint64_t id, const absl::Status& error);
  void Flush();

 private:
  ManyStream& stream_;
  std::string message_;
  bool has_lost_client_ = false;
};

}  // namespace gpuagg::engine
