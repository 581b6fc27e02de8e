#include "server/frontend/wire/stream_writer.h"

#include <deque>
#include <memory>
#include <utility>

#include "server/base/counters.h"
#include "server/exec/query_run.h"
#include "server/frontend/wire/reply_sender.h"
#include "server/frontend/wire/stream_decoder.h"
#include "server/result/accumulator.h"

namespace gpuagg::engine {
namespace {

class StreamWriter {
 public:
  StreamWriter(Engine& engine, ManyStream& stream, StreamExchange& exchange)
      : engine_(engine),
        exchange_(exchange),
        decoder_(engine, stream),
        ticket_run_(engine.executor),
        sender_(stream) {}

  void Run() {
    std::deque<StreamExchange::Event> events;
    while (exchange_.TakeEvents(events, /*expects_lone_answer=*/std::exchange(answered_, 0) == 1)) {
      size_t retired = 0;
      for (const StreamExchange::Event& event : events) {
        if (event.message == nullptr) continue;
        Handle(event);
        if (event.message->unanswered > 0) continue;
        exchange_.Retire(std::unique_ptr<StreamMessage>(event.message));
        ++retired;
      }
      sender_.Flush();
      exchange_.NoteWritten(retired);
    }
  }

 private:
  void Handle(const StreamExchange::Event& event) {
    event_time_ = Clock::now();
    if (event.job != nullptr) return Collect(*event.message, *event.job);
    Reply(*event.message, *event.request, /*frees=*/event.is_large);
    if (event.is_large) exchange_.large_requests().NoteSent(*event.request);
  }

  void Collect(StreamMessage& message, SharedJob& shared) {
    const Block& block = shared.job.block;
    // A short message can ask for any amount of work, so only so much of it is kept for reuse.
    message.collected_bytes += block.input_bytes() + block.output_bytes();
    const bool frees = message.collected_bytes > StreamExchange::kSpareBytes / 2;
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
      request->run.is_done() ? Reply(message, *request, frees)
                             : exchange_.large_requests().Add(*request);
    }
    ticket_query_.prepared.reset();
    if (frees) shared.job.block = {};
    exchange_.NoteCollected(shared);
  }

  // For a ticket whose states did not fit.
  void TryAgain(StreamMessage& message, const Ticket& ticket) {
    StreamRequest& request = message.second_tries.emplace_back(engine_, message);
    if (!decoder_.Decode(ticket.bytes, request)) return Reply(message, request, /*frees=*/false);
    request.run.answer().execution = ticket_run_.answer().execution;
    exchange_.large_requests().Add(request);
  }

  void Reply(StreamMessage& message, StreamRequest& request, bool frees) {
    Query& query = request.decoded.query();
    query.table.reset();
    Send(message, request.id, request.status(), request.run.answer(), query,
         request.decoded.wants_lists());
    query.prepared.reset();
    if (frees || request.run.is_large()) request.run.Recycle();
    if (request.run.is_large()) request.decoded = {};
  }

  void Send(StreamMessage& message, uint64_t id, absl::Status status, const Answer& answer,
            const Query& query, bool as_lists) {
    --message.unanswered;
    ++answered_;
    if (status.ok()) status = sender_.AddAnswer(id, answer, query.plan(), as_lists);
    Counters& counters = Counters::OfThisThread();
    counters.AddRequest(status, event_time_ - message.read_at);
    if (status.ok()) return counters.AddExecution(answer.execution);
    ++engine_.failed_requests;
    sender_.AddError(id, status);
  }

  Engine& engine_;
  StreamExchange& exchange_;
  Accumulator accumulator_;
  StreamDecoder decoder_;
  Query ticket_query_;
  QueryRun ticket_run_;
  ReplySender sender_;
  Clock::time_point event_time_;  // read once for all the requests of a job
  size_t answered_ = 0;           // since it last waited
};

}  // namespace

void WriteReplies(Engine& engine, ManyStream& stream, StreamExchange& exchange) {
  StreamWriter(engine, stream, exchange).Run();
}

}  // namespace gpuagg::engine
