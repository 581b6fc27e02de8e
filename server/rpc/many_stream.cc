#include "server/rpc/many_stream.h"

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <thread>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/core/status.h"
#include "server/result/accumulator.h"
#include "server/rpc/decoded_request.h"
#include "server/rpc/reply_parts.h"
#include "server/rpc/statement_planner.h"
#include "server/scheduler/query_run.h"

namespace gpuagg::engine {
namespace {

// What a request takes in the server, beyond its bytes.
constexpr size_t kBytesPerRequest = 2 * kKiB;
// One stream may hold this share of the queue.
constexpr size_t kStreamsPerQueue = 8;
// Messages are kept for reuse up to this many bytes in all.
constexpr size_t kSpareBytes = 32 * kMiB;

struct Request {
  explicit Request(Engine& engine) : run(engine.scheduler, engine.limits) {}

  uint64_t id = 0;
  std::optional<Clock::time_point> deadline;
  std::atomic<bool> is_cancelled = false;
  absl::Status refusal;
  DecodedRequest decoded;
  QueryRun run;

  const absl::Status& status() const { return refusal.ok() ? run.status() : refusal; }
};

// Requests of one message that travel to the device together.
struct SharedJob {
  Job job;
  std::vector<Request*> requests;
};

struct Message {
  v1::AggregateManyRequest wire;
  size_t admitted_bytes = 0;
  size_t peak_bytes = 0;
  size_t unanswered = 0;  // the writer's, once a request has been passed on
  std::deque<Request> requests;
  std::deque<SharedJob> jobs;
};

// A job that has run, or else a request that is done.
struct Event {
  Message* message;
  SharedJob* job;
  Request* request;
};

class Session {
 public:
  Session(Engine& engine, ManyStream& stream)
      : engine_(engine),
        stream_(stream),
        budget_(engine.limits.max_queued_bytes / kStreamsPerQueue),
        planner_(engine.plans, engine.limits) {}

  absl::Status Serve() {
    std::thread writer([this] { WriteReplies(); });
    absl::Status status = ReadMessages();
    {
      const absl::MutexLock lock(&mutex_);
      is_reading_ = false;
    }
    writer.join();
    return status;
  }

 private:
  absl::Status ReadMessages() {
    while (true) {
      std::unique_ptr<Message> message = TakeMessage();
      ASSIGN_OR_RETURN(const std::optional<size_t> bytes, stream_.Read(message->wire));
      if (!bytes) return absl::OkStatus();
      const size_t count = message->wire.requests_size();
      RETURN_IF_ERROR(
          PastLimit("requests in a message", count, engine_.limits.max_requests_per_message));
      for (const uint64_t id : message->wire.cancel_ids()) Cancel(id);
      if (count == 0) continue;
      message->admitted_bytes = *bytes + count * kBytesPerRequest;
      message->peak_bytes = std::max(message->peak_bytes, message->admitted_bytes);
      message->unanswered = count;
      budget_.Take(message->admitted_bytes);
      engine_.queue.Take(message->admitted_bytes);
      {
        const absl::MutexLock lock(&mutex_);
        ++open_messages_;
      }
      StartRequests(*message.release());
    }
  }

  std::unique_ptr<Message> TakeMessage() {
    const absl::MutexLock lock(&mutex_);
    if (spare_.empty()) return std::make_unique<Message>();
    std::unique_ptr<Message> message = std::move(spare_.back());
    spare_.pop_back();
    spare_bytes_ -= message->peak_bytes;
    return message;
  }

  // The message is the writer's as soon as its last request has been passed on.
  void StartRequests(Message& message) {
    const int count = message.wire.requests_size();
    while (std::cmp_less(message.requests.size(), count)) message.requests.emplace_back(engine_);
    size_t jobs = 0;
    SharedJob* open = nullptr;
    uint64_t calls = 0;
    for (int i = 0; i < count; ++i) {
      Request& request = message.requests[i];
      if (!Decode(message.wire.requests(i), request)) {
        Post({&message, nullptr, &request});
        continue;
      }
      calls += request.decoded.query().call_count;
      if (open != nullptr && engine_.scheduler.coalesces() && Join(request, *open)) continue;
      SharedJob& next = EmptyJob(message, jobs);
      if (!Join(request, next)) {
        FinishOnWorker(message, request);
        continue;
      }
      ++jobs;
      if (SharedJob* full = std::exchange(open, &next)) engine_.scheduler.Submit(full->job);
    }
    if (open != nullptr) engine_.scheduler.Submit(open->job);
    engine_.requests += count;
    engine_.calls += calls;
  }

  bool Decode(const v1::AggregateRequest& wire, Request& request) {
    request.id = wire.id();
    request.refusal = request.decoded.Decode(wire, planner_);
    if (!request.refusal.ok()) return false;
    Query& query = request.decoded.query();
    if (!query.interruption)
      query.interruption = [this, &request] { return InterruptionOf(request); };
    request.is_cancelled.store(false, std::memory_order_relaxed);
    request.deadline.reset();
    if (wire.timeout_milliseconds() > 0) {
      request.deadline = Clock::now() + std::chrono::milliseconds(wire.timeout_milliseconds());
    }
    request.run.Start(query);
    return true;
  }

  absl::Status InterruptionOf(const Request& request) const {
    if (request.is_cancelled) return absl::CancelledError("the request was cancelled");
    if (request.deadline && Clock::now() > *request.deadline) {
      return absl::DeadlineExceededError("the request ran past its timeout");
    }
    return stream_.Interruption();
  }

  // Only a request on a worker is worth stopping: any other is a launch away from its answer.
  void Cancel(uint64_t id) {
    const absl::MutexLock lock(&mutex_);
    const auto [first, end] = on_workers_.equal_range(id);
    for (auto entry = first; entry != end; ++entry) entry->second->is_cancelled = true;
  }

  static bool Join(Request& request, SharedJob& shared) {
    if (!request.run.JoinJob(shared.job)) return false;
    shared.requests.push_back(&request);
    return true;
  }

  SharedJob& EmptyJob(Message& message, size_t index) {
    if (index == message.jobs.size()) {
      SharedJob& added = message.jobs.emplace_back();
      added.job.on_done = [this, &message, &added] { Post({&message, &added, nullptr}); };
    }
    SharedJob& shared = message.jobs[index];
    shared.job.Clear();
    shared.requests.clear();
    return shared;
  }

  void FinishOnWorker(Message& message, Request& request) {
    const absl::MutexLock lock(&mutex_);
    engine_.workers.Run(
        [this, &message, &request, entry = on_workers_.emplace(request.id, &request)] {
          {
            Accumulator accumulator;
            request.run.Finish(accumulator);
          }
          const absl::MutexLock done_lock(&mutex_);
          on_workers_.erase(entry);
          events_.push_back({&message, nullptr, &request});
        });
  }

  void Post(Event event) {
    const absl::MutexLock lock(&mutex_);
    events_.push_back(event);
  }

  // Returns false once there will be no more.
  bool TakeEvents(std::vector<Event>& events) {
    const auto has_news = [this] {
      mutex_.AssertReaderHeld();
      return !events_.empty() || (!is_reading_ && open_messages_ == 0);
    };
    const absl::MutexLock lock(&mutex_, absl::Condition(&has_news));
    events.clear();
    events.swap(events_);
    return !events.empty();
  }

  void WriteReplies() {
    std::vector<Event> events;
    while (TakeEvents(events)) {
      for (const Event& event : events) {
        if (event.job != nullptr) {
          Collect(*event.message, *event.job);
        } else {
          Reply(*event.message, *event.request);
        }
        if (event.message->unanswered == 0) Retire(std::unique_ptr<Message>(event.message));
      }
      Flush();
    }
  }

  void Collect(Message& message, const SharedJob& shared) {
    for (Request* request : shared.requests) {
      request->run.Collect(shared.job, accumulator_);
      request->run.is_done() ? Reply(message, *request) : FinishOnWorker(message, *request);
    }
  }

  void Reply(Message& message, Request& request) {
    --message.unanswered;
    request.decoded.query().table.reset();
    if (!request.status().ok()) {
      v1::AggregateReply& reply = AddReply(request.id);
      EncodeError(request.status(), *reply.mutable_error());
      reply_bytes_ += reply.error().message().size();
      ++engine_.failed_requests;
      return;
    }
    ReplyParts parts(request.run.answer(), request.decoded.query().plan(),
                     request.decoded.wants_lists());
    size_t bytes = 0;
    for (bool more = true; more;) {
      v1::AggregateReply& reply = AddReply(request.id);
      const size_t part_bytes = parts.Next(reply);
      reply_bytes_ += part_bytes;
      bytes += part_bytes;
      more = reply.more();
    }
    if (bytes > ReplyParts::kPartBytes) Recycle(request.run.answer());
  }

  v1::AggregateReply& AddReply(uint64_t id) {
    if (reply_bytes_ >= ReplyParts::kPartBytes / 2) Flush();
    v1::AggregateReply& reply = *replies_.add_replies();
    reply.set_id(id);
    return reply;
  }

  // If the client has gone, the reader finds out too.
  void Flush() {
    if (!replies_.replies().empty()) stream_.Write(replies_);
    replies_.Clear();
    reply_bytes_ = 0;
  }

  void Retire(std::unique_ptr<Message> message) {
    engine_.queue.Give(message->admitted_bytes);
    budget_.Give(message->admitted_bytes);
    const absl::MutexLock lock(&mutex_);
    --open_messages_;
    if (spare_bytes_ + message->peak_bytes > kSpareBytes) return;
    spare_bytes_ += message->peak_bytes;
    spare_.push_back(std::move(message));
  }

  Engine& engine_;
  ManyStream& stream_;
  ByteBudget budget_;

  // The reader's.
  StatementPlanner planner_;

  // The writer's.
  Accumulator accumulator_;
  v1::AggregateManyReply replies_;
  size_t reply_bytes_ = 0;

  absl::Mutex mutex_;
  std::vector<Event> events_ ABSL_GUARDED_BY(mutex_);
  std::multimap<uint64_t, Request*> on_workers_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::unique_ptr<Message>> spare_ ABSL_GUARDED_BY(mutex_);
  size_t spare_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t open_messages_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_reading_ ABSL_GUARDED_BY(mutex_) = true;
};

}  // namespace

absl::Status ServeMany(Engine& engine, ManyStream& stream) {
  return Session(engine, stream).Serve();
}

}  // namespace gpuagg::engine
