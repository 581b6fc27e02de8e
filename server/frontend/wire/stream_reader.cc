#include "server/frontend/wire/stream_reader.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "server/base/out_of_memory.h"
#include "server/base/status.h"
#include "server/frontend/wire/stream_decoder.h"

namespace gpuagg::engine {
namespace {

template <typename T>
void MakeRoom(std::vector<T>& items, size_t more) {
  if (items.size() + more > items.capacity()) items.reserve(2 * items.size() + more);
}

class StreamReader {
 public:
  StreamReader(Engine& engine, ManyStream& stream, StreamExchange& exchange)
      : engine_(engine), stream_(stream), exchange_(exchange), decoder_(engine, stream) {}

  absl::Status Run() {
    while (true) {
      stream_.AwaitMessage();
      std::unique_ptr<StreamMessage> message = exchange_.TakeMessage();
      ASSIGN_OR_RETURN(const std::optional<size_t> bytes,
                       CatchOutOfMemory([&] { return stream_.Read(message->bytes); }));
      if (!bytes) return absl::OkStatus();
      message->read_at = Clock::now();
      RETURN_IF_ERROR(
          CatchOutOfMemory([&] { return wire_.Parse(message->bytes, engine_.limits); }));
      const size_t count = wire_.requests.size();
      // Any other request is a launch away from its answer.
      if (!wire_.cancel_ids.empty()) exchange_.large_requests().Cancel(wire_.cancel_ids);
      if (count == 0) continue;
      message->unanswered = count;
      RETURN_IF_ERROR(exchange_.Admit(*message, *bytes + count * kBytesPerRequest));
      StartRequests(*message.release());
    }
  }

 private:
  // The message is the writer's as soon as its last request has been passed on.
  void StartRequests(StreamMessage& message) {
    size_t kept = 0;
    size_t jobs = 0;
    SharedJob* open = nullptr;
    uint64_t calls = 0;
    size_t decoded_bytes = 0;
    absl::Status interruption;
    charged_plans_.clear();
    last_charged_plan_ = nullptr;
    for (const absl::string_view bytes : wire_.requests) {
      if (kept == message.requests.size()) message.requests.emplace_back(engine_, message);
      StreamRequest& request = message.requests[kept++];
      decoder_.Decode(bytes, request, interruption);
      ChargeDecoded(message, request, decoded_bytes);
      if (!request.refusal.ok()) {
        exchange_.Post({.message = &message, .request = &request});
        interruption = stream_.Interruption();
        continue;
      }
      calls += request.decoded.query().call_count;
      if (open == nullptr || !engine_.scheduler.coalesces() || !request.run.JoinJob(open->job)) {
        SharedJob& next = EmptyJob(message, jobs);
        if (!request.run.JoinJob(next.job)) {
          exchange_.large_requests().Add(request);
          interruption = stream_.Interruption();
          continue;
        }
        ++jobs;
        if (SharedJob* full = std::exchange(open, &next)) {
          exchange_.Submit(*full);
          interruption = stream_.Interruption();
        }
      }
      if (LeaveTicket(request, bytes, *open)) {
        --kept;
      } else {
        open->requests.push_back(&request);
      }
    }
    if (open != nullptr) exchange_.Submit(*open);
    engine_.requests += wire_.requests.size();
    engine_.calls += calls;
  }

  // A byte on the wire can be a row range, or a list's element. A request also keeps its plan in
  // memory, whether or not the cache still has it.
  void ChargeDecoded(StreamMessage& message, StreamRequest& request, size_t& total) {
    const PreparedPlan* plan = request.decoded.query().prepared.get();
    size_t bytes = request.decoded.bytes();
    if (request.refusal.ok() && plan == last_charged_plan_ && bytes == 0) return;
    if (request.refusal.ok() && charged_plans_.insert(plan).second) bytes += plan->bytes;
    if (request.refusal.ok() && !message.claim.CoverGroups(total + bytes)) {
      charged_plans_.erase(plan);
      last_charged_plan_ = nullptr;
      request.refusal =
          bytes > total ? message.claim.Refusal()
                        : Busy("the message's other requests hold too much of max_working_bytes");
    }
    if (!request.refusal.ok()) {
      request.decoded = {};
      return;
    }
    total += bytes;
    last_charged_plan_ = plan;
    message.peak_bytes = std::max(message.peak_bytes, message.admitted_bytes + total);
  }

  // Returns whether it could. If so, the request is free for reuse.
  static bool LeaveTicket(StreamRequest& request, absl::string_view bytes, SharedJob& shared) {
    const kernels::Task* task = request.run.SelfContainedTask();
    if (task == nullptr || !request.decoded.views_only_request()) return false;
    Query& query = request.decoded.query();
    const auto make_room = [&] {
      MakeRoom(shared.tickets, 1);
      MakeRoom(shared.parameters, query.parameters.size());
    };
    if (!CatchOutOfMemory(make_room).ok()) return false;
    shared.tickets.push_back({request.id, bytes, std::move(query.prepared), query.parameters.size(),
                              request.decoded.wants_lists(), query.wants_partial_states, *task});
    for (const ColumnView& parameter : query.parameters) shared.parameters.push_back(parameter);
    return true;
  }

  SharedJob& EmptyJob(StreamMessage& message, size_t index) {
    if (index == message.jobs.size()) {
      SharedJob& added = message.jobs.emplace_back();
      // A job can outlast the reader.
      added.job.on_done = [&exchange = exchange_, &message, &added] {
        exchange.Post({.message = &message, .job = &added});
      };
    }
    SharedJob& shared = message.jobs[index];
    shared.job.Clear();
    shared.requests.clear();
    shared.tickets.clear();
    shared.parameters.clear();
    return shared;
  }

  Engine& engine_;
  ManyStream& stream_;
  StreamExchange& exchange_;
  WireRequests wire_;
  StreamDecoder decoder_;
  absl::flat_hash_set<const PreparedPlan*> charged_plans_;  // of the current message
  const PreparedPlan* last_charged_plan_ = nullptr;         // saves most requests the look-up
};

}  // namespace

absl::Status ReadRequests(Engine& engine, ManyStream& stream, StreamExchange& exchange) {
  return StreamReader(engine, stream, exchange).Run();
}

}  // namespace gpuagg::engine
