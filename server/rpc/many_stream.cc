#include "server/rpc/many_stream.h"

#include <atomic>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "server/core/status.h"
#include "server/core/tally.h"
#include "server/result/accumulator.h"
#include "server/rpc/decoded_request.h"
#include "server/rpc/reply_sender.h"
#include "server/rpc/request_view.h"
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

// All that is kept of a simple request while it is in a job. Thousands are in flight at once, and
// as Requests they would be far from fitting the cache.
struct Ticket {
  uint64_t id;
  absl::string_view bytes;
  std::optional<Clock::time_point> deadline;
  std::shared_ptr<const PreparedPlan> prepared;
  size_t parameter_count;
  bool wants_lists;
  bool wants_partial_states;
  kernels::Task task;
};

// Requests of one message that travel to the device together.
struct SharedJob {
  Job job;
  std::vector<Request*> requests;
  std::vector<Ticket> tickets;
  std::vector<ColumnView> parameters;  // of each ticket in turn
};

struct Message {
  std::string bytes;
  Clock::time_point read_at;
  size_t admitted_bytes = 0;
  size_t peak_bytes = 0;
  std::deque<Request> requests;
  std::deque<SharedJob> jobs;
  // The writer's, once a request has been passed on.
  size_t unanswered = 0;
  std::list<Request> second_tries;
};

// A job that has run, or else a request that is done.
struct Event {
  Message* message;
  SharedJob* job = nullptr;
  Request* request = nullptr;
};

// What one thread needs to turn bytes into Requests.
struct Decoder {
  explicit Decoder(Engine& engine) : planner(engine.plans, engine.limits) {}

  WireRequest wire;
  StatementPlanner planner;
};

class Session {
 public:
  Session(Engine& engine, ManyStream& stream)
      : engine_(engine),
        stream_(stream),
        budget_(engine.limits.max_queued_bytes / kStreamsPerQueue),
        decoder_(engine),
        second_decoder_(engine),
        ticket_run_(engine.scheduler, engine.limits),
        sender_(stream) {}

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
      ASSIGN_OR_RETURN(const std::optional<size_t> bytes, stream_.Read(message->bytes));
      if (!bytes) return absl::OkStatus();
      message->read_at = Clock::now();
      RETURN_IF_ERROR(wire_.Parse(message->bytes));
      const size_t count = wire_.requests.size();
      RETURN_IF_ERROR(
          PastLimit("requests in a message", count, engine_.limits.max_requests_per_message));
      for (const uint64_t id : wire_.cancel_ids) Cancel(id);
      if (count == 0) continue;
      if (!engine_.gate.Enter()) return Gate::Refusal();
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
    size_t kept = 0;
    size_t jobs = 0;
    SharedJob* open = nullptr;
    uint64_t calls = 0;
    for (const absl::string_view bytes : wire_.requests) {
      if (kept == message.requests.size()) message.requests.emplace_back(engine_);
      Request& request = message.requests[kept++];
      if (!Decode(bytes, decoder_, request)) {
        Post({.message = &message, .request = &request});
        continue;
      }
      calls += request.decoded.query().call_count;
      if (open == nullptr || !engine_.scheduler.coalesces() || !request.run.JoinJob(open->job)) {
        SharedJob& next = EmptyJob(message, jobs);
        if (!request.run.JoinJob(next.job)) {
          FinishOnWorker(message, request);
          continue;
        }
        ++jobs;
        if (SharedJob* full = std::exchange(open, &next)) engine_.scheduler.Submit(full->job);
      }
      if (LeaveTicket(request, bytes, *open)) {
        --kept;
      } else {
        open->requests.push_back(&request);
      }
    }
    if (open != nullptr) engine_.scheduler.Submit(open->job);
    engine_.requests += wire_.requests.size();
    engine_.calls += calls;
  }

  // Encoders write the id first, so even a request that does not parse is refused under its own.
  bool Decode(absl::string_view bytes, Decoder& decoder, Request& request) {
    WireRequest& wire = decoder.wire;
    request.refusal = wire.Parse(bytes);
    request.id = wire.id;
    if (request.refusal.ok()) request.refusal = request.decoded.Decode(wire, decoder.planner);
    if (!request.refusal.ok()) return false;
    Query& query = request.decoded.query();
    if (!query.interruption)
      query.interruption = [this, &request] { return InterruptionOf(request); };
    request.is_cancelled.store(false, std::memory_order_relaxed);
    request.deadline.reset();
    if (wire.timeout_milliseconds > 0) {
      request.deadline = Clock::now() + std::chrono::milliseconds(wire.timeout_milliseconds);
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

  // Returns whether it could. If so, the request is free for reuse.
  static bool LeaveTicket(Request& request, absl::string_view bytes, SharedJob& shared) {
    const kernels::Task* task = request.run.SelfContainedTask();
    if (task == nullptr || !request.decoded.views_only_request()) return false;
    Query& query = request.decoded.query();
    shared.tickets.push_back({request.id, bytes, request.deadline, std::move(query.prepared),
                              query.parameters.size(), request.decoded.wants_lists(),
                              query.wants_partial_states, *task});
    for (const ColumnView& parameter : query.parameters) shared.parameters.push_back(parameter);
    return true;
  }

  SharedJob& EmptyJob(Message& message, size_t index) {
    if (index == message.jobs.size()) {
      SharedJob& added = message.jobs.emplace_back();
      added.job.on_done = [this, &message, &added] { Post({.message = &message, .job = &added}); };
    }
    SharedJob& shared = message.jobs[index];
    shared.job.Clear();
    shared.requests.clear();
    shared.tickets.clear();
    shared.parameters.clear();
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
          events_.push_back({.message = &message, .request = &request});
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
        event_time_ = Clock::now();
        if (event.job != nullptr) {
          Collect(*event.message, *event.job);
        } else {
          Reply(*event.message, *event.request);
        }
        if (event.message->unanswered == 0) Retire(std::unique_ptr<Message>(event.message));
      }
      sender_.Flush();
      if (retired_ > 0) engine_.gate.Leave(std::exchange(retired_, 0));
    }
  }

  void Collect(Message& message, SharedJob& shared) {
    auto parameter = shared.parameters.begin();
    for (Ticket& ticket : shared.tickets) {
      ticket_query_.prepared = std::move(ticket.prepared);
      ticket_query_.wants_partial_states = ticket.wants_partial_states;
      ticket_query_.parameters.resize(ticket.parameter_count);
      for (ColumnView& view : ticket_query_.parameters) view = *parameter++;
      ticket_run_.Adopt(ticket_query_, ticket.task);
      ticket_run_.Collect(shared.job, accumulator_);
      if (ticket_run_.is_done()) {
        Send(message, ticket.id, ticket_run_.status(), ticket_run_.answer(), ticket_query_,
             ticket.wants_lists);
      } else {
        TryAgain(message, ticket);
      }
    }
    for (Request* request : shared.requests) {
      request->run.Collect(shared.job, accumulator_);
      request->run.is_done() ? Reply(message, *request) : FinishOnWorker(message, *request);
    }
  }

  // For a ticket whose states did not fit.
  void TryAgain(Message& message, const Ticket& ticket) {
    Request& request = message.second_tries.emplace_back(engine_);
    if (!Decode(ticket.bytes, second_decoder_, request)) return Reply(message, request);
    request.deadline = ticket.deadline;
    request.run.answer().execution = ticket_run_.answer().execution;
    FinishOnWorker(message, request);
  }

  void Reply(Message& message, Request& request) {
    Query& query = request.decoded.query();
    query.table.reset();
    Send(message, request.id, request.status(), request.run.answer(), query,
         request.decoded.wants_lists());
  }

  void Send(Message& message, uint64_t id, const absl::Status& status, Answer& answer,
            const Query& query, bool as_lists) {
    --message.unanswered;
    Tally& tally = Tally::OfThisThread();
    tally.AddRequest(status, event_time_ - message.read_at);
    if (status.ok()) tally.AddExecution(answer.execution);
    if (status.ok()) return sender_.AddAnswer(id, answer, query.plan(), as_lists);
    ++engine_.failed_requests;
    sender_.AddError(id, status);
  }

  void Retire(std::unique_ptr<Message> message) {
    ++retired_;
    message->second_tries.clear();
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
  WireRequests wire_;
  Decoder decoder_;

  // The writer's.
  Accumulator accumulator_;
  Decoder second_decoder_;
  Query ticket_query_;
  QueryRun ticket_run_;
  ReplySender sender_;
  Clock::time_point event_time_;  // read once for all the requests of a job
  size_t retired_ = 0;            // messages whose last replies are still with the sender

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
