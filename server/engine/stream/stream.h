#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "server/base/byte_budget.h"
#include "server/engine/engine.h"
#include "server/engine/stream/large_requests.h"

// A *stream* has many requests under way at once, and answers each when it is done.
//
// Its *reader* (reader.cc) admits each *message* and starts the requests in it. It coalesces the
// small ones into *shared jobs*, which hold no thread while they run, and hands the others to
// LargeRequests. Whatever finishes posts an *event* to the *writer* (writer.cc), which finalises
// the answers and gives them to the sink. The stream's *window* bounds its jobs under way.
//
// Cheap requests do not wait for costly ones of the same stream. They have jobs and permits of
// their own, and their answers are sent between the parts of large ones. A large request that
// streams its result hands the parts to the writer through a PartQueue, while it still runs.

namespace gpuagg::engine {

// All that is kept of a simple request while it is in a shared job. Thousands are under way at
// once, and as StreamRequests they would be far from fitting the processor's cache.
struct CompactRequest {
  uint64_t id;
  absl::string_view bytes;
  std::shared_ptr<const PreparedPlan> prepared;
  size_t parameter_count;
  bool wants_lists;
  bool wants_partial_states;
  bool is_cheap;
  kernels::Task task;
};

// Requests of one message that run in one job.
struct SharedJob {
  Job job;
  size_t weight = 0;  // what it takes of the window
  std::vector<StreamRequest*> requests;
  std::vector<CompactRequest> compact_requests;
  std::vector<ColumnView> parameters;  // of each compact request in turn
};

// One message, from when it is read until all its requests are answered. It is then reused.
struct StreamMessage {
  explicit StreamMessage(WorkingMemory& memory) : claim(&memory) {}

  std::string bytes;
  Clock::time_point read_at;
  size_t admitted_bytes = 0;
  RequestQueue::Reservation reservation;
  size_t peak_bytes = 0;  // about what it keeps for reuse
  Claim claim;            // for what its requests take once decoded
  std::deque<StreamRequest> requests;
  std::deque<SharedJob> jobs;
  // Only the writer uses the rest, once a request has started.
  size_t unanswered = 0;
  size_t collected_bytes = 0;  // of its jobs' blocks
  std::list<StreamRequest> retries;
};

// Holds what the reader and the writer share.
class Stream {
 public:
  Stream(Engine& engine, Transport& transport, const table::Owner& owner);

  // Reads on this thread and writes on a pooled one, until all that the client sent is answered.
  absl::Status Run(StreamSink& sink);

 private:
  class Reader;
  class Writer;

  // Messages are kept for reuse up to this many bytes in all.
  static constexpr size_t kSpareBytes = 32 * kMiB;

  // A job that has run, or a request that is done. With no message, it only wakes the writer.
  struct Event {
    StreamMessage* message = nullptr;
    SharedJob* job = nullptr;
    StreamRequest* request = nullptr;
    bool is_large = false;  // from LargeRequests
    bool is_part = false;   // the request is not done, but has queued a part of its result
  };

  // These cannot be unwound, since jobs and workers point into the messages.
  absl::Status ReadRequests() noexcept;
  void WriteAnswers(StreamSink& sink) noexcept;

  // For any thread.
  void Post(Event event);

  // For the reader. Admit() waits for the queue, and Submit() for the window.
  std::unique_ptr<StreamMessage> TakeSpareMessage();
  absl::Status Admit(StreamMessage& message, size_t bytes);
  absl::Status Reserve(StreamMessage& message, size_t bytes);
  void Submit(SharedJob& shared);
  bool TrySubmit(SharedJob& shared);

  // For the writer. TakeEvents() waits, and returns false once there will be no more.
  bool TakeEvents(std::deque<Event>& events, bool expects_lone_answer);
  // Returns false, without waiting, if there are none.
  bool PollEvents(std::deque<Event>& events);
  // Frees the message's reservation. REQUIRES: all its requests have been given to the sink.
  void Retire(std::unique_ptr<StreamMessage> message);
  void NoteFlushed(size_t retired_messages);

  Engine& engine_;
  Transport& transport_;
  const table::Owner owner_;
  ByteBudget queue_share_;
  ByteBudget window_;
  LargeRequests large_requests_;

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
