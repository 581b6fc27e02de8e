#include <utility>

#include "server/engine/stream/stream.h"

namespace gpuagg::engine {

class Stream::Writer {
 public:
  Writer(Stream& stream, StreamSink& sink)
      : stream_(stream),
        engine_(stream.engine_),
        sink_(sink),
        planner_(engine_.plans, stream.owner_),
        compact_run_(engine_.executor) {}

  void Run() {
    while (stream_.TakeEvents(events_, /*expects_lone_answer=*/std::exchange(answered_, 0) == 1)) {
      HandleSmallEvents();
      while (!large_answers_.empty()) {
        const Event event = large_answers_.front();
        large_answers_.pop_front();
        SendLargeAnswer(event);
      }
    }
  }

 private:
  void SendLargeAnswer(const Event& event) {
    sink_.between_parts = [this] {
      // An answer that is sent from here may have parts too.
      if (std::exchange(is_between_parts_, true)) return;
      if (stream_.PollEvents(events_)) HandleSmallEvents();
      is_between_parts_ = false;
    };
    HandleAndRetire(event);
    sink_.between_parts = nullptr;
    // Large answers may follow one another for a long time.
    stream_.large_requests_.Expire();
    stream_.PollEvents(events_);
    HandleSmallEvents();
  }

  // Handles events_, except that it sets large answers aside, and sends the answers.
  void HandleSmallEvents() {
    for (const Event& event : events_) {
      if (event.message == nullptr) continue;
      // The end of a streamed result must keep its place behind the parts.
      const bool is_large =
          event.is_part ||
          (event.is_large && (event.request->parts != nullptr || event.request->run.is_large()));
      is_large ? large_answers_.push_back(event) : HandleAndRetire(event);
    }
    sink_.Flush();
    stream_.NoteFlushed(std::exchange(retired_, 0));
  }

  void HandleAndRetire(const Event& event) {
    Handle(event);
    if (event.message->unanswered > 0) return;
    stream_.Retire(std::unique_ptr<StreamMessage>(event.message));
    ++retired_;
  }

  void Handle(const Event& event) {
    event_time_ = Clock::now();
    if (event.job != nullptr) return Collect(*event.message, *event.job);
    if (event.is_part) return SendPart(*event.request);
    Reply(*event.message, *event.request, /*frees=*/event.is_large);
    if (event.is_large) stream_.large_requests_.NoteSent(*event.request);
  }

  // The request may still be running on a worker.
  void SendPart(StreamRequest& request) {
    request.parts->Pop([&](const Answer& rows) {
      RETURN_IF_ERROR(request.Interruption());
      return sink_.AddRows(request.id, rows, request.builder.query().plan(),
                           request.builder.wants_lists());
    });
  }

  void Collect(StreamMessage& message, SharedJob& shared) {
    const Block& block = shared.job.block;
    // A short message can ask for any amount of work, so only so much of it is kept for reuse.
    message.collected_bytes += block.input_bytes() + block.output_bytes();
    const bool frees = message.collected_bytes > kSpareBytes / 2;
    auto parameter = shared.parameters.begin();
    for (CompactRequest& compact : shared.compact_requests) {
      compact_query_.prepared = std::move(compact.prepared);
      compact_query_.wants_partial_states = compact.wants_partial_states;
      compact_query_.parameters.resize(compact.parameter_count);
      for (ColumnView& view : compact_query_.parameters) view = *parameter++;
      compact_run_.Adopt(compact_query_, compact.task);
      compact_run_.Collect(shared.job, accumulator_);
      if (compact_run_.is_done()) {
        Send(message, compact.id, compact_run_.status(), compact_run_.answer(), compact_query_,
             compact.wants_lists);
        if (compact_run_.is_large()) compact_run_.Recycle();
      } else {
        TryAgain(message, compact);
      }
    }
    for (StreamRequest* request : shared.requests) {
      request->run.Collect(shared.job, accumulator_);
      request->run.is_done() ? Reply(message, *request, frees)
                             : stream_.large_requests_.Add(*request);
    }
    compact_query_.prepared.reset();
    if (frees) shared.job.block = {};
    stream_.window_.Give(shared.weight);
  }

  // Runs a compact request again as a large one, since its groups did not fit the job.
  void TryAgain(StreamMessage& message, const CompactRequest& compact) {
    StreamRequest& request =
        message.retries.emplace_back(engine_.executor, stream_.transport_, message);
    request.Start(stream_.transport_, compact.bytes, message.read_at, planner_);
    if (!request.refusal.ok()) return Reply(message, request, /*frees=*/false);
    request.is_cheap = compact.is_cheap;
    request.run.answer().execution = compact_run_.answer().execution;
    stream_.large_requests_.Add(request);
  }

  // If `frees`, the request does not keep its memory for reuse.
  void Reply(StreamMessage& message, StreamRequest& request, bool frees) {
    Query& query = request.builder.query();
    query.ReleaseTables();
    if (request.parts != nullptr)
      request.refusal.Update(std::exchange(request.parts, {})->status());
    Send(message, request.id, request.status(), request.run.answer(), query,
         request.builder.wants_lists());
    query.prepared.reset();
    if (frees || request.run.is_large()) request.run.Recycle();
    if (request.run.is_large()) request.builder = {};
  }

  void Send(StreamMessage& message, uint64_t id, absl::Status status, const Answer& answer,
            const Query& query, bool as_lists) {
    const Clock::duration time = event_time_ - message.read_at;
    if (status.ok()) status = sink_.AddAnswer(id, answer, query.plan(), as_lists);
    // Only now, since an answer that is sent between this one's parts must not retire the message.
    --message.unanswered;
    ++answered_;
    engine_.Account(status, time, answer.execution);
    if (!status.ok()) sink_.AddError(id, status);
  }

  Stream& stream_;
  Engine& engine_;
  StreamSink& sink_;
  Accumulator accumulator_;
  RequestPlanner planner_;
  // Each compact request in turn is finalised as this query.
  Query compact_query_;
  QueryRun compact_run_;
  std::deque<Event> events_;
  std::deque<Event> large_answers_;  // in the order in which they are to be sent
  bool is_between_parts_ = false;
  size_t retired_ = 0;            // messages, since the last flush
  Clock::time_point event_time_;  // read once for all the requests of a job
  size_t answered_ = 0;           // since the writer last waited
};

void Stream::WriteAnswers(StreamSink& sink) noexcept { Writer(*this, sink).Run(); }

}  // namespace gpuagg::engine
