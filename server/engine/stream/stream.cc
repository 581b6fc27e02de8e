#include "server/engine/stream/stream.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/synchronization/notification.h"
#include "server/base/threads.h"
#include "server/scheduler/launch_budget.h"

namespace gpuagg::engine {
namespace {

// One stream may hold the queue's limit divided by this.
constexpr size_t kStreamsPerQueue = 8;
// Spare messages are freed after this long without work.
constexpr std::chrono::seconds kSpareTime{1};
// A stream may have the bytes of this many full jobs under way, which keeps every slot busy.
constexpr size_t kJobsPerWindow = 4;
// It may have this many times as much work, so that a few costly requests do not stop it reading
// cheap ones. That work cannot be cancelled.
constexpr size_t kWorkPerWindow = 8;

// What the job takes of a stream's window.
size_t WeightOf(const Job& job, Scheduler& scheduler) {
  const size_t full = scheduler.max_block_bytes() / kWorkPerWindow;
  const size_t weight_of_rows = job.rows * full / SmallCalls::MaxRowsPerJob(scheduler.devices());
  const uint64_t budget = LaunchBudget::OfFastest(scheduler.devices(), job.needs).total();
  const size_t weight_of_cost = std::min(job.cost, budget) * full / budget;
  return std::max(
      {job.block.input_bytes(), job.block.output_bytes(), weight_of_rows, weight_of_cost});
}

}  // namespace

Stream::Stream(Engine& engine, Transport& transport, const table::Owner& owner)
    : engine_(engine),
      transport_(transport),
      owner_(owner),
      queue_share_(engine.limits.max_queued_bytes / kStreamsPerQueue),
      window_(kJobsPerWindow * engine.scheduler.max_block_bytes()),
      large_requests_(
          engine.workers, engine.limits,
          [this](StreamRequest* done) {
            Post({.message = done != nullptr ? &done->message : nullptr,
                  .request = done,
                  .is_large = true});
          },
          [this](StreamRequest& request) {
            Post({.message = &request.message, .request = &request, .is_part = true});
          }) {}

absl::Status Stream::Run(StreamSink& sink) {
  transport_.idling.Start();
  absl::Notification is_written;
  RETURN_IF_ERROR(engine_.stream_writers.Run([&] {
    WriteAnswers(sink);
    is_written.Notify();
  }));
  absl::Status status = ReadRequests();
  {
    const absl::MutexLock lock(&mutex_);
    is_reading_ = false;
  }
  is_written.WaitForNotification();
  return status;
}

void Stream::Post(Event event) {
  const absl::MutexLock lock(&mutex_);
  events_.push_back(event);
  has_events_.store(true, std::memory_order_relaxed);
}

std::unique_ptr<StreamMessage> Stream::TakeSpareMessage() {
  const absl::MutexLock lock(&mutex_);
  if (spare_.empty()) return std::make_unique<StreamMessage>(engine_.working_memory);
  std::unique_ptr<StreamMessage> message = std::move(spare_.back());
  spare_.pop_back();
  spare_bytes_ -= message->peak_bytes;
  return message;
}

absl::Status Stream::Admit(StreamMessage& message, size_t bytes) {
  RETURN_IF_ERROR(engine_.sessions.BeginWork());
  {
    const absl::MutexLock lock(&mutex_);
    if (open_messages_++ == 0) transport_.idling.Stop();
  }
  absl::Status status = Reserve(message, bytes);
  if (!status.ok()) {
    engine_.sessions.EndWork();
    const absl::MutexLock lock(&mutex_);
    --open_messages_;
  }
  return status;
}

absl::Status Stream::Reserve(StreamMessage& message, size_t bytes) {
  message.admitted_bytes = bytes;
  message.peak_bytes = std::max(message.peak_bytes, bytes);
  const auto interruption = [this] { return transport_.Interruption(); };
  RequestQueue& queue = engine_.queue;
  const size_t held = message.bytes.size();
  RETURN_IF_ERROR(queue.TakeFrom(queue_share_, bytes, held, interruption));
  ASSIGN_OR_RETURN(message.reservation, queue_share_.held() == bytes
                                            ? queue.Take(bytes, held, interruption)
                                            : queue.TakeMore(bytes, held, interruption));
  return absl::OkStatus();
}

bool Stream::TrySubmit(SharedJob& shared) {
  shared.weight = WeightOf(shared.job, engine_.scheduler);
  if (!window_.TryTake(shared.weight)) return false;
  engine_.scheduler.Submit(shared.job);
  return true;
}

void Stream::Submit(SharedJob& shared) {
  shared.weight = WeightOf(shared.job, engine_.scheduler);
  window_.Take(shared.weight);
  engine_.scheduler.Submit(shared.job);
}

bool Stream::PollEvents(std::deque<Event>& events) {
  events.clear();
  if (!has_events_.load(std::memory_order_relaxed)) return false;
  const absl::MutexLock lock(&mutex_);
  events.swap(events_);
  has_events_.store(false, std::memory_order_relaxed);
  return true;
}

bool Stream::TakeEvents(std::deque<Event>& events, bool expects_lone_answer) {
  const auto should_wake = [this] {
    mutex_.AssertReaderHeld();
    return !events_.empty() || (!is_reading_ && open_messages_ == 0);
  };
  const std::optional<Clock::time_point> deadline = large_requests_.next_deadline();
  events.clear();
  if (deadline && Clock::now() >= *deadline) {
    large_requests_.Expire();
    return true;
  }
  if (expects_lone_answer) {
    // A client that waits for each answer sends the next request after one round trip, and that is
    // answered after one launch. Spin through both.
    const auto has_events = [this] { return has_events_.load(std::memory_order_relaxed); };
    SpinUntil(has_events);
    if (queue_share_.held() > 0) SpinUntil(has_events);
  }
  const absl::MutexLock lock(&mutex_);
  absl::Duration timeout = spare_.empty() ? absl::InfiniteDuration() : absl::FromChrono(kSpareTime);
  if (deadline) timeout = std::min(timeout, absl::FromChrono(*deadline - Clock::now()));
  const bool is_in_time = mutex_.AwaitWithTimeout(absl::Condition(&should_wake), timeout);
  if (!is_in_time && open_messages_ == 0) {
    spare_.clear();
    spare_bytes_ = 0;
  }
  events.swap(events_);
  has_events_.store(false, std::memory_order_relaxed);
  return !events.empty() || !is_in_time;
}

void Stream::Retire(std::unique_ptr<StreamMessage> message) {
  message->retries.clear();
  message->reservation = nullptr;
  message->claim.Release();
  queue_share_.Give(message->admitted_bytes);
  message->peak_bytes = std::max(message->peak_bytes, std::exchange(message->collected_bytes, 0));
  const absl::MutexLock lock(&mutex_);
  if (spare_bytes_ + message->peak_bytes > kSpareBytes) return;
  spare_bytes_ += message->peak_bytes;
  spare_.push_back(std::move(message));
}

void Stream::NoteFlushed(size_t retired_messages) {
  if (retired_messages == 0) return;
  engine_.sessions.EndWork(retired_messages);
  const absl::MutexLock lock(&mutex_);
  open_messages_ -= retired_messages;
  if (open_messages_ == 0) transport_.idling.Start();
}

}  // namespace gpuagg::engine
