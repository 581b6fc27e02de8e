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
    std::deque<Event> events;
    while (stream_.TakeEvents(events, /*expects_lone_answer=*/std::exchange(answered_, 0) == 1)) {
      size_t retired = 0;
      for (const Event& event : events) {
        if (event.message == nullptr) continue;
        Handle(event);
        if (event.message->unanswered > 0) continue;
        stream_.Retire(std::unique_ptr<StreamMessage>(event.message));
        ++retired;
      }
      sink_.Flush();
      stream_.NoteFlushed(retired);
    }
  }

 private:
  void Handle(const Event& event) {
    event_time_ = Clock::now();
    if (event.job != nullptr) return Collect(*event.message, *event.job);
    Reply(*event.message, *event.request, /*frees=*/event.is_large);
    if (event.is_large) stream_.large_requests_.NoteSent(*event.request);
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
    request.run.answer().execution = compact_run_.answer().execution;
    stream_.large_requests_.Add(request);
  }

  // If `frees`, the request does not keep its memory for reuse.
  void Reply(StreamMessage& message, StreamRequest& request, bool frees) {
    Query& query = request.builder.query();
    query.table.reset();
    Send(message, request.id, request.status(), request.run.answer(), query,
         request.builder.wants_lists());
    query.prepared.reset();
    if (frees || request.run.is_large()) request.run.Recycle();
    if (request.run.is_large()) request.builder = {};
  }

  void Send(StreamMessage& message, uint64_t id, absl::Status status, const Answer& answer,
            const Query& query, bool as_lists) {
    --message.unanswered;
    ++answered_;
    if (status.ok()) status = sink_.AddAnswer(id, answer, query.plan(), as_lists);
    engine_.Account(status, event_time_ - message.read_at, answer.execution);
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
  Clock::time_point event_time_;  // read once for all the requests of a job
  size_t answered_ = 0;           // since the writer last waited
};

void Stream::WriteAnswers(StreamSink& sink) noexcept { Writer(*this, sink).Run(); }

}  // namespace gpuagg::engine
