#pragma once

#include <cstddef>

#include "absl/status/status.h"
#include "gpuagg/v1/aggregator.pb.h"
#include "server/core/limits.h"
#include "server/core/plan.h"
#include "server/scheduler/query.h"

namespace gpuagg::engine {

void EncodeError(const absl::Status& status, v1::Error& error);

// For a v1::Column or a v1::Field.
template <typename Message>
void EncodeType(DataType type, Message& message) {
  message.set_type(static_cast<v1::Type>(type.id));
  message.set_precision(type.precision);
  message.set_scale(type.scale);
}

// Turns an answer into replies, taking its memory where it can.
class ReplyParts {
 public:
  // A message of such parts stays under the 4 MiB that gRPC clients take by default.
  static constexpr size_t kPartBytes = kMiB;

  ReplyParts(Answer& answer, const Plan& plan, bool as_lists, size_t part_bytes = kPartBytes)
      : answer_(answer), plan_(plan), as_lists_(as_lists), part_bytes_(part_bytes) {}

  // Fills an empty reply with the next part, and returns roughly its size. The last has no `more`.
  size_t Next(v1::AggregateReply& reply);

 private:
  size_t ItemCount() const;
  size_t BytesOf(size_t count) const;
  void MoveItems(size_t count, v1::AggregateReply& reply);

  Answer& answer_;
  const Plan& plan_;
  bool as_lists_;
  size_t part_bytes_;
  size_t next_ = 0;  // row, or partial state
};

}  // namespace gpuagg::engine
