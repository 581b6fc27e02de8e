#pragma once

#include <cstddef>
#include <string>

#include "absl/status/status.h"
#include "gpuagg/v1/aggregator.pb.h"
#include "proto/wire.h"
#include "server/base/limits.h"
#include "server/exec/query.h"
#include "server/plan/plan.h"

namespace gpuagg::engine {

void EncodeError(const absl::Status& status, v1::Error& error);

// Cuts an answer into *parts*, and serializes each as an AggregateReply without its id.
class ReplyParts {
 public:
  // A message of such parts stays under the 4 MiB that gRPC clients take by default.
  static constexpr size_t kPartBytes = kMiB;

  ReplyParts(const Answer& answer, const Plan& plan, bool as_lists, size_t part_bytes = kPartBytes)
      : answer_(answer), plan_(plan), as_lists_(as_lists), part_bytes_(part_bytes) {}

  // For some rows of a streamed result, which other parts will follow. Their buffers are aligned
  // within the string that they are appended to.
  static ReplyParts OfStreamedRows(const Answer& rows, const Plan& plan, bool as_lists) {
    ReplyParts parts(rows, plan, as_lists, kStreamedPartBytes);
    parts.is_streamed_ = true;
    return parts;
  }

  // Appends the next part, and returns whether another is left.
  bool AppendNext(std::string& reply);

 private:
  static constexpr size_t kStreamedPartBytes = 3 * kMiB;

  // These take the answer's next `count` items.
  size_t BytesOf(size_t count) const;
  void WriteItems(size_t count, wire::WireWriter& writer) const;

  const Answer& answer_;
  const Plan& plan_;
  bool as_lists_;
  size_t part_bytes_;
  bool is_streamed_ = false;
  size_t next_ = 0;  // item
  size_t next_error_ = 0;
};

}  // namespace gpuagg::engine
