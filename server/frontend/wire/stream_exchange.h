#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <memory>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "server/base/byte_budget.h"
#include "server/frontend/wire/large_requests.h"
#include "server/frontend/wire/many_stream.h"
#include "server/frontend/wire/stream_message.h"

namespace gpuagg::engine {

// What the reader and the writer of an AggregateMany stream share: the room that its messages and
// jobs hold, and the events that tell the writer what to answer.
class StreamExchange {
 public:
  // Messages are kept for reuse up to this many bytes in all.
  static constexpr size_t kSpareBytes = 32 * kMiB;

  // A job that has run, a request that is done, or else only a reason to wake.
  struct Event {
    StreamMessage* message = nullptr;
    SharedJob* job = nullptr;
    StreamRequest* request = nullptr;
    bool is_large = false;  // from LargeRequests
  };

  StreamExchange(Engine& engine, ManyStream& stream);

  // For any thread.
  void Post(Event event);
  LargeRequests& large_requests() { return large_; }

  // For the reader. Admit() and Submit() wait for room.
  std::unique_ptr<StreamMessage> TakeMessage();
  absl::Status Admit(StreamMessage& message, size_t bytes);
  void Submit(SharedJob& shared);
  void EndReading();

  // For the writer. TakeEvents() waits, and returns false once there will be no more.
  bool TakeEvents(std::deque<Event>& events, bool expects_lone_answer);
  void NoteCollected(const SharedJob& shared) { window_.Give(shared.weight); }
  // Once all its requests have replies; and then once those have been written.
  void Retire(std::unique_ptr<StreamMessage> message);
  void NoteWritten(size_t retired_messages);

 private:
  absl::Status TakeRoom(StreamMessage& message, size_t bytes);
  void AwaitLoneAnswer();

  Engine& engine_;
  ManyStream& stream_;
  ByteBudget budget_;
  ByteBudget window_;
  LargeRequests large_;

  std::atomic<bool> has_events_ = false;  // a hint, for reading without the lock
  absl::Mutex mutex_;
  // Posting may not fail, and a deque grows by small allocations.
  std::deque<Event> events_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::unique_ptr<StreamMessage>> spare_ ABSL_GUARDED_BY(mutex_);
  size_t spare_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t open_messages_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_reading_ ABSL_GUARDED_BY(mutex_) = true;
};

}  // namespace gpuagg::engine
