#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "server/engine/stream/stream.h"
#include "server/scheduler/launch_budget.h"

namespace gpuagg::engine {
namespace {

template <typename T>
void ReserveMore(std::vector<T>& items, size_t more) {
  if (items.size() + more > items.capacity()) items.reserve(2 * items.size() + more);
}

}  // namespace

class Stream::Reader {
 public:
  explicit Reader(Stream& stream)
      : stream_(stream),
        engine_(stream.engine_),
        transport_(stream.transport_),
        planner_(engine_.plans, stream.owner_) {}

  absl::Status Run() {
    while (true) {
      // Waiting here is not a stall, and holds no spare message.
      transport_.AwaitMessage();
      std::unique_ptr<StreamMessage> message = stream_.TakeSpareMessage();
      ASSIGN_OR_RETURN(const bool has_message, transport_.Read(message->bytes));
      if (!has_message) return absl::OkStatus();
      message->read_at = Clock::now();
      RETURN_IF_ERROR(CatchOutOfMemory([&] { return transport_.Decode(message->bytes, many_); }));
      const size_t count = many_.requests.size();
      // A request in a shared job is not cancelled, since it is one launch away from its answer.
      if (!many_.cancel_ids.empty()) stream_.large_requests_.Cancel(many_.cancel_ids);
      if (count == 0) continue;
      message->unanswered = count;
      RETURN_IF_ERROR(stream_.Admit(*message, message->bytes.size() + count * kBytesPerRequest));
      StartRequests(*message.release());
    }
  }

 private:
  // The writer owns the message from when its last request has been started.
  void StartRequests(StreamMessage& message) {
    size_t kept = 0;
    size_t jobs = 0;
    Scheduler& scheduler = engine_.scheduler;
    const uint64_t cheap_cost = LaunchBudget::OfFastest(scheduler.devices(), {}).cheap_request();
    uint64_t calls = 0;
    size_t decoded_bytes = 0;
    absl::Status interruption;
    charged_plans_.clear();
    last_charged_plan_ = nullptr;
    for (const absl::string_view bytes : many_.requests) {
      if (kept == message.requests.size()) {
        message.requests.emplace_back(engine_.executor, transport_, message);
      }
      StreamRequest& request = message.requests[kept++];
      request.Start(transport_, bytes, message.read_at, planner_, interruption);
      ChargeDecoded(message, request, decoded_bytes);
      if (!request.refusal.ok()) {
        stream_.Post({.message = &message, .request = &request});
        interruption = transport_.Interruption();
        continue;
      }
      calls += request.builder.query().call_count;
      request.is_cheap = request.run.CostsAtMost(cheap_cost);
      SharedJob*& open = request.is_cheap ? open_cheap_ : open_costly_;
      if (open == nullptr || !scheduler.coalesces() || !request.run.JoinJob(open->job)) {
        SharedJob& next = EmptyJob(message, jobs);
        if (!request.run.JoinJob(next.job)) {
          stream_.large_requests_.Add(request);
          interruption = transport_.Interruption();
          continue;
        }
        ++jobs;
        // Cheap requests have a share of their own, so as not to queue behind the costly ones.
        next.job.client = request.is_cheap ? static_cast<const void*>(&stream_) : &transport_;
        if (open != nullptr) {
          Submit(open);
          interruption = transport_.Interruption();
        }
        open = &next;
      }
      if (Compact(request, bytes, *open)) {
        --kept;
      } else {
        open->requests.push_back(&request);
      }
    }
    Submit(open_cheap_);
    Submit(open_costly_);
    engine_.requests += many_.requests.size();
    engine_.calls += calls;
  }

  // Submits the job, if there is one. Cheap requests do not wait while a costly job finds room.
  void Submit(SharedJob*& open) {
    if (open == nullptr) return;
    SharedJob& shared = *std::exchange(open, nullptr);
    if (stream_.TrySubmit(shared)) return;
    Submit(open_cheap_);
    stream_.Submit(shared);
  }

  // Charges the working memory for what the request holds, or refuses the request. One encoded byte
  // can become a row range or a list's element, and a plan in use outlives its place in the cache.
  void ChargeDecoded(StreamMessage& message, StreamRequest& request, size_t& total) {
    const PreparedPlan* plan = request.builder.query().prepared.get();
    size_t bytes = request.builder.bytes();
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
      request.builder = {};
      return;
    }
    total += bytes;
    last_charged_plan_ = plan;
    message.peak_bytes = std::max(message.peak_bytes, message.admitted_bytes + total);
  }

  // Adds the request to the job as a CompactRequest, if it can. The request is then free for reuse.
  static bool Compact(StreamRequest& request, absl::string_view bytes, SharedJob& shared) {
    const kernels::Task* task = request.run.SelfContainedTask();
    if (task == nullptr || !request.builder.views_only_request()) return false;
    Query& query = request.builder.query();
    const std::span<const ColumnView> parameters = request.builder.given_parameters();
    const auto reserve = [&] {
      ReserveMore(shared.compact_requests, 1);
      ReserveMore(shared.parameters, parameters.size());
    };
    if (!CatchOutOfMemory(reserve).ok()) return false;
    shared.compact_requests.push_back({request.id, bytes, std::move(query.prepared),
                                       parameters.size(), request.builder.wants_lists(),
                                       query.wants_partial_states, request.is_cheap, *task});
    for (const ColumnView& parameter : parameters) shared.parameters.push_back(parameter);
    return true;
  }

  SharedJob& EmptyJob(StreamMessage& message, size_t index) {
    if (index == message.jobs.size()) {
      SharedJob& added = message.jobs.emplace_back();
      // A job can outlast the reader.
      added.job.on_done = [&stream = stream_, &message, &added] {
        stream.Post({.message = &message, .job = &added});
      };
    }
    SharedJob& shared = message.jobs[index];
    shared.job.Clear();
    shared.requests.clear();
    shared.compact_requests.clear();
    shared.parameters.clear();
    return shared;
  }

  Stream& stream_;
  Engine& engine_;
  Transport& transport_;
  ManyMessage many_;
  RequestPlanner planner_;
  // The jobs that the current message's further requests may join.
  SharedJob* open_cheap_ = nullptr;
  SharedJob* open_costly_ = nullptr;
  absl::flat_hash_set<const PreparedPlan*> charged_plans_;  // of the current message
  const PreparedPlan* last_charged_plan_ = nullptr;         // saves most requests the look-up
};

absl::Status Stream::ReadRequests() noexcept { return Reader(*this).Run(); }

}  // namespace gpuagg::engine
