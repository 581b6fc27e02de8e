#include "server/engine/stream/part_queue.h"

#include <utility>

#include "absl/time/clock.h"
#include "server/base/limits.h"
#include "server/base/status.h"
#include "server/result/memory.h"

namespace gpuagg::engine {
namespace {

// Enough to keep the writer busy while the worker waits for a launch.
constexpr size_t kBytesAhead = 32 * kMiB;
constexpr absl::Duration kPatience = absl::Milliseconds(500);
// How soon a worker that waits notices a cancellation or a timeout.
constexpr absl::Duration kPollTime = absl::Milliseconds(10);

}  // namespace

absl::Status PartQueue::Push(ResultPart& part) {
  const size_t added = BytesOf(part);
  const result::ResultRoom room(max_bytes_, &claim_);
  while (true) {
    {
      const absl::MutexLock lock(&mutex_);
      RETURN_IF_ERROR(status_);
      const bool may_go_on = bytes_ < kBytesAhead || waited_ > kPatience;
      if (may_go_on && room.Fits(bytes_ + added)) {
        parts_.push_back(std::exchange(part, {}));
        bytes_ += added;
        return absl::OkStatus();
      }
      if (bytes_ == 0) return room.Refusal(added);
      const absl::Time start = absl::Now();
      part_sent_.WaitWithTimeout(&mutex_, kPollTime);
      waited_ += absl::Now() - start;
    }
    RETURN_IF_ERROR(interruption_());
  }
}

void PartQueue::Pop(absl::FunctionRef<absl::Status(const Answer& rows)> send) {
  Answer rows;
  absl::Status status;
  {
    const absl::MutexLock lock(&mutex_);
    rows.columns = std::move(parts_.front());
    parts_.pop_front();
    status = status_;
  }
  if (status.ok()) status = send(rows);
  const size_t bytes = BytesOf(rows.columns);
  RecycleColumns(rows.columns);
  const absl::MutexLock lock(&mutex_);
  status_ = std::move(status);
  bytes_ -= bytes;
  part_sent_.Signal();
}

absl::Status PartQueue::status() const {
  const absl::MutexLock lock(&mutex_);
  return status_;
}

}  // namespace gpuagg::engine
