#include "server/rpc/many_stream.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <list>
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
#include "server/rpc/large_requests.h"
#include "server/rpc/reply_sender.h"
#include "server/rpc/request_view.h"
#include "server/rpc/statement_planner.h"
#include "server/rpc/stream_message.h"
#include "server/scheduler/query_run.h"
#include "server/scheduler/spin.h"

namespace gpuagg::engine {
namespace {

// One stream may hold this share of the queue.
constexpr size_t kStreamsPerQueue = 8;
// Messages are kept for reuse up to this many bytes in all, and this long without work.
constexpr size_t kSpareBytes = 32 * kMiB;
constexpr std::chrono::seconds kSpareTime{1};
// A stream may have the weight of this many full jobs under way. That keeps every slot busy, and is
// all that another client's job can find ahead of it.
constexpr size_t kJobsPerWindow = 4;

// A job that has run, a request that is done, or else only a reason to wake.
struct Event {
  StreamMessage* message = nullptr;
  SharedJob* job = nullptr;
  StreamRequest* request = nullptr;
  bool is_large = false;  // from LargeRequests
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
        window_(kJobsPerWindow * engine.scheduler.max_block_bytes()),
        large_(engine.workers,
               [this](StreamRequest* done) {
                 Post({.message = done != nullptr ? &done->message : nullptr,
                       .request = done,
                       .is_large = true});
               }),
        decoder_(engine),
        second_decoder_(engine),
        ticket_run_(engine.scheduler, engine.limits, &engine.working_memory),
        sender_(stream) {}

  absl::Status Serve() {
    stream_.SetIdle(true);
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
      stream_.AwaitMessage();
      std::unique_ptr<StreamMessage> message = TakeMessage();
      ASSIGN_OR_RETURN(const std::optional<size_t> bytes, stream_.Read(message->bytes));
      if (!bytes) return absl::OkStatus();
      message->read_at = Clock::now();
      RETURN_IF_ERROR(wire_.Parse(message->bytes, engine_.limits));
      const size_t count = wire_.requests.size();
      // Any other request is a launch away from its answer.
      if (!wire_.cancel_ids.empty()) large_.Cancel(wire_.cancel_ids);
      if (count == 0) continue;
      if (!engine_.gate.Enter()) return Gate::Refusal();
      message->unanswered = count;
      if (absl::Status admitted = Admit(*message, *bytes + count * kBytesPerRequest);
          !admitted.ok()) {
        engine_.gate.Leave();
        const absl::MutexLock lock(&mutex_);
        --open_messages_;
        return admitted;
      }
      StartRequests(*message.release());
    }
  }

  absl::Status Admit(StreamMessage& message, size_t bytes) {
    {
      const absl::MutexLock lock(&mutex_);
      if (open_messages_++ == 0) stream_.SetIdle(false);
    }
    message.admitted_bytes = bytes;
    message.peak_bytes = std::max(message.peak_bytes, bytes);
    const auto interruption = [this] { return stream_.Interruption(); };
    RETURN_IF_ERROR(budget_.Take(bytes, interruption));
    ASSIGN_OR_RETURN(message.room, budget_.held() == bytes
                                       ? engine_.queue.Take(bytes, interruption)
                                       : engine_.queue.TakeMore(bytes, interruption));
    return absl::OkStatus();
  }

  std::unique_ptr<StreamMessage> TakeMessage() {
    const absl::MutexLock lock(&mutex_);
    if (spare_.empty()) return std::make_unique<StreamMessage>(engine_.working_memory);
    std::unique_ptr<StreamMessage> message = std::move(spare_.back());
    spare_.pop_back();
    spare_bytes_ -= message->peak_bytes;
    return message;
  }

  // The message is the writer's as soon as its last request has been passed on.
  void StartRequests(StreamMessage& message) {
    size_t kept = 0;
    size_t jobs = 0;
    SharedJob* open = nullptr;
    uint64_t calls = 0;
    size_t decoded_bytes = 0;
    absl::Status interruption;
    for (const absl::string_view bytes : wire_.requests) {
      if (kept == message.requests.size()) message.requests.emplace_back(engine_, message);
      StreamRequest& request = message.requests[kept++];
      if (Decode(bytes, decoder_, request)) request.refusal = interruption;
      ChargeDecoded(message, request, decoded_bytes);
      if (!request.refusal.ok()) {
        Post({.message = &message, .request = &request});
        continue;
      }
      calls += request.decoded.query().call_count;
      if (open == nullptr || !engine_.scheduler.coalesces() || !request.run.JoinJob(open->job)) {
        SharedJob& next = EmptyJob(message, jobs);
        if (!request.run.JoinJob(next.job)) {
          large_.Add(request);
          continue;
        }
        ++jobs;
        if (SharedJob* full = std::exchange(open, &next)) {
          Submit(*full);
          interruption = stream_.Interruption();
        }
      }
      if (LeaveTicket(request, bytes, *open)) {
        --kept;
      } else {
        open->requests.push_back(&request);
      }
    }
    if (open != nullptr) Submit(*open);
    engine_.requests += wire_.requests.size();
    engine_.calls += calls;
  }

  // A byte on the wire can be a row range, or a list's element.
  static void ChargeDecoded(StreamMessage& message, StreamRequest& request, size_t& total) {
    const size_t bytes = request.decoded.bytes();
    if (bytes == 0) return;
    if (request.refusal.ok() && !message.claim.CoverGroups(total + bytes)) {
      request.refusal = message.claim.Refusal();
    }
    if (!request.refusal.ok()) {
      request.decoded = {};
      return;
    }
    total += bytes;
    message.peak_bytes = std::max(message.peak_bytes, message.admitted_bytes + total);
  }

  void Submit(SharedJob& shared) {
    Scheduler& scheduler = engine_.scheduler;
    const Job& job = shared.job;
    const size_t weight_of_rows =
        job.rows * scheduler.max_block_bytes() / SmallCalls::MaxRowsPerJob(scheduler.fleet());
    shared.weight = std::max({job.block.input_bytes(), job.block.output_bytes(), weight_of_rows});
    window_.Take(shared.weight);
    scheduler.Submit(shared.job);
  }

  // Encoders write the id first, so even a request that does not parse is refused under its own.
  bool Decode(absl::string_view bytes, Decoder& decoder, StreamRequest& request) {
    WireRequest& wire = decoder.wire;
    request.refusal = wire.Parse(bytes, engine_.limits);
    request.id = wire.id;
    if (request.refusal.ok()) request.refusal = request.decoded.Decode(wire, decoder.planner);
    const uint32_t timeout_milliseconds = wire.timeout_milliseconds;
    if (wire.list_bytes + wire.row_starts.size() + wire.row_counts.size() > kMiB) wire = {};
    if (!request.refusal.ok()) return false;
    Query& query = request.decoded.query();
    if (!query.interruption) {
      query.interruption = [this, &request] {
        RETURN_IF_ERROR(request.Interruption());
        return stream_.Interruption();
      };
    }
    request.is_cancelled.store(false, std::memory_order_relaxed);
    request.deadline.reset();
    if (timeout_milliseconds > 0) {
      request.deadline = request.message.read_at + std::chrono::milliseconds(timeout_milliseconds);
      request.refusal = request.Interruption();
      if (!request.refusal.ok()) return false;
    }
    request.run.Start(query);
    return true;
  }

  // Returns whether it could. If so, the request is free for reuse.
  static bool LeaveTicket(StreamRequest& request, absl::string_view bytes, SharedJob& shared) {
    const kernels::Task* task = request.run.SelfContainedTask();
    if (task == nullptr || !request.decoded.views_only_request()) return false;
    Query& query = request.decoded.query();
    shared.tickets.push_back({request.id, bytes, std::move(query.prepared), query.parameters.size(),
                              request.decoded.wants_lists(), query.wants_partial_states, *task});
    for (const ColumnView& parameter : query.parameters) shared.parameters.push_back(parameter);
    return true;
  }

  SharedJob& EmptyJob(StreamMessage& message, size_t index) {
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

  void Post(Event event) {
    const absl::MutexLock lock(&mutex_);
    events_.push_back(event);
    has_events_.store(true, std::memory_order_relaxed);
  }

  // Returns false once there will be no more.
  bool TakeEvents(std::vector<Event>& events) {
    const auto has_news = [this] {
      mutex_.AssertReaderHeld();
      return !events_.empty() || (!is_reading_ && open_messages_ == 0);
    };
    const std::optional<Clock::time_point> deadline = large_.next_deadline();
    events.clear();
    if (deadline && Clock::now() >= *deadline) {
      large_.Expire();
      return true;
    }
    if (std::exchange(answered_, 0) == 1) AwaitLoneAnswer();
    const absl::MutexLock lock(&mutex_);
    absl::Duration patience =
        spare_.empty() ? absl::InfiniteDuration() : absl::FromChrono(kSpareTime);
    if (deadline) patience = std::min(patience, absl::FromChrono(*deadline - Clock::now()));
    const bool is_in_time = mutex_.AwaitWithTimeout(absl::Condition(&has_news), patience);
    if (!is_in_time && open_messages_ == 0) {
      spare_.clear();
      spare_bytes_ = 0;
    }
    events.swap(events_);
    has_events_.store(false, std::memory_order_relaxed);
    return !events.empty() || !is_in_time;
  }

  // A client that waits for each answer sends the next request after one round trip, and that is
  // answered after one launch.
  void AwaitLoneAnswer() {
    const auto has_events = [this] { return has_events_.load(std::memory_order_relaxed); };
    SpinUntil(has_events);
    if (budget_.held() > 0) SpinUntil(has_events);
  }

  void WriteReplies() {
    std::vector<Event> events;
    while (TakeEvents(events)) {
      for (const Event& event : events) {
        if (event.message == nullptr) continue;
        event_time_ = Clock::now();
        if (event.job != nullptr) {
          Collect(*event.message, *event.job);
        } else {
          Reply(*event.message, *event.request, /*frees=*/event.is_large);
          if (event.is_large) large_.NoteSent(*event.request);
        }
        if (event.message->unanswered == 0) Retire(std::unique_ptr<StreamMessage>(event.message));
      }
      sender_.Flush();
      if (retired_ == 0) continue;
      engine_.gate.Leave(retired_);
      const absl::MutexLock lock(&mutex_);
      open_messages_ -= std::exchange(retired_, 0);
      if (open_messages_ == 0) stream_.SetIdle(true);
    }
  }

  void Collect(StreamMessage& message, SharedJob& shared) {
    const Block& block = shared.job.block;
    // A short message can ask for any amount of work, so only so much of it is kept for reuse.
    message.collected_bytes += block.input_bytes() + block.output_bytes();
    const bool frees = message.collected_bytes > kSpareBytes / 2;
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
        if (ticket_run_.is_large()) ticket_run_.Recycle();
      } else {
        TryAgain(message, ticket);
      }
    }
    for (StreamRequest* request : shared.requests) {
      request->run.Collect(shared.job, accumulator_);
      request->run.is_done() ? Reply(message, *request, frees) : large_.Add(*request);
    }
    if (frees) shared.job.block = {};
    window_.Give(shared.weight);
  }

  // For a ticket whose states did not fit.
  void TryAgain(StreamMessage& message, const Ticket& ticket) {
    StreamRequest& request = message.second_tries.emplace_back(engine_, message);
    if (!Decode(ticket.bytes, second_decoder_, request))
      return Reply(message, request, /*frees=*/false);
    request.run.answer().execution = ticket_run_.answer().execution;
    large_.Add(request);
  }

  void Reply(StreamMessage& message, StreamRequest& request, bool frees) {
    Query& query = request.decoded.query();
    query.table.reset();
    Send(message, request.id, request.status(), request.run.answer(), query,
         request.decoded.wants_lists());
    if (frees || request.run.is_large()) request.run.Recycle();
  }

  void Send(StreamMessage& message, uint64_t id, const absl::Status& status, const Answer& answer,
            const Query& query, bool as_lists) {
    --message.unanswered;
    ++answered_;
    Tally& tally = Tally::OfThisThread();
    tally.AddRequest(status, event_time_ - message.read_at);
    if (status.ok()) tally.AddExecution(answer.execution);
    if (status.ok()) return sender_.AddAnswer(id, answer, query.plan(), as_lists);
    ++engine_.failed_requests;
    sender_.AddError(id, status);
  }

  void Retire(std::unique_ptr<StreamMessage> message) {
    ++retired_;
    message->second_tries.clear();
    message->room = nullptr;
    message->claim.Release();
    budget_.Give(message->admitted_bytes);
    message->peak_bytes = std::max(message->peak_bytes, std::exchange(message->collected_bytes, 0));
    const absl::MutexLock lock(&mutex_);
    if (spare_bytes_ + message->peak_bytes > kSpareBytes) return;
    spare_bytes_ += message->peak_bytes;
    spare_.push_back(std::move(message));
  }

  Engine& engine_;
  ManyStream& stream_;
  ByteBudget budget_;
  ByteBudget window_;
  LargeRequests large_;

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
  size_t answered_ = 0;           // since it last waited
  size_t retired_ = 0;            // messages whose last replies are still with the sender

  std::atomic<bool> has_events_ = false;  // a hint, for reading without the lock
  absl::Mutex mutex_;
  std::vector<Event> events_ ABSL_GUARDED_BY(mutex_);
  std::vector<std::unique_ptr<StreamMessage>> spare_ ABSL_GUARDED_BY(mutex_);
  size_t spare_bytes_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t open_messages_ ABSL_GUARDED_BY(mutex_) = 0;
  bool is_reading_ ABSL_GUARDED_BY(mutex_) = true;
};

}  // namespace

absl::Status ServeMany(Engine& engine, ManyStream& stream) {
  return Session(engine, stream).Serve();
}

}  // namespace gpuagg::engine
